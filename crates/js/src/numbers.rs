//! Values as JavaScript's numbers: one array after another, in the order of a layout's leaves.

use tolman_spaces::{Error, Plane, Result, Space, ValueMut};

/// Fills `value` from the first of `numbers`, and refuses any that its type cannot hold.
pub fn read(mut numbers: &[f64], mut value: ValueMut<'_>) -> Result<()> {
    for leaf in value.layout().leaves() {
        let own;
        (own, numbers) = numbers.split_at(leaf.range.len());
        let planes = value.reborrow().into_planes();
        let range = leaf.range.clone();
        let (misfit, allowed) = match leaf.plane {
            Plane::Floats => (
                convert(own, &mut planes.floats[range], |x| {
                    Some(x as f32).filter(|x| x.is_finite())
                }),
                "a finite 32-bit number",
            ),
            Plane::Bytes => (
                convert(own, &mut planes.bytes[range], |x| {
                    Some(x as u8).filter(|&n| n as f64 == x)
                }),
                match leaf.space {
                    Space::MultiBinary { .. } => "0 or 1",
                    _ => "a whole number from 0 to 255",
                },
            ),
            Plane::Ints => (
                convert(own, &mut planes.ints[range], |x| {
                    Some(x as i64).filter(|&n| n as f64 == x)
                }),
                "a whole number",
            ),
        };
        if let Some(index) = misfit {
            let path = leaf.path.clone();
            return Err(Error::Outside { path, index, value: own[index], allowed: allowed.into() });
        }
    }
    Ok(())
}

/// Stops at the first number that does not convert, and returns its index.
fn convert<T>(from: &[f64], to: &mut [T], narrow: impl Fn(f64) -> Option<T>) -> Option<usize> {
    from.iter().zip(to).position(|(&number, to)| narrow(number).map(|new| *to = new).is_none())
}

/// Puts `elements` at the start of `numbers`, and returns how many they are.
pub fn write(elements: impl Iterator<Item = f64>, numbers: &mut [f64]) -> usize {
    let mut count = 0;
    for element in elements {
        numbers[count] = element;
        count += 1;
    }
    count
}
