use ndarray::ArrayViewD;

use crate::layout::Node;
use crate::planes::{Slices, SlicesMut};
use crate::{Element, Error, Layout, Leaf, Plane, Planes, Result};

/// One observation or action, or one field of it, borrowed from a [`Batch`](crate::Batch).
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) node: &'a Node,
    /// The whole row, even when `node` is one field of it.
    pub(crate) row: Slices<'a>,
}

impl<'a> Value<'a> {
    /// Views one row of each plane as a value.
    pub fn new(layout: &'a Layout, row: Planes<&'a [f32], &'a [u8], &'a [i64]>) -> Result<Self> {
        let given =
            Planes { floats: row.floats.len(), bytes: row.bytes.len(), ints: row.ints.len() };
        if given != layout.widths() {
            let Planes { floats, bytes, ints } = given;
            let space = layout.space();
            let reason = format!("{floats} f32, {bytes} u8 and {ints} i64 do not make a {space}");
            return Err(Error::Mismatch { path: String::new(), reason });
        }
        Ok(Self { layout, node: layout.root(), row })
    }

    /// The layout of the whole value that this is, or is a field of.
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The flat planes of the whole value that this is, or is a field of.
    #[inline]
    pub fn planes(&self) -> Planes<&'a [f32], &'a [u8], &'a [i64]> {
        self.row
    }

    /// A field of a Dict by its key, or of a Tuple by `"0"`, `"1"` and so on.
    pub fn field(self, key: &str) -> Result<Self> {
        Ok(Self { node: self.node.field(key)?, ..self })
    }

    /// The elements in row-major order.
    #[inline]
    pub fn get<T: Element>(self) -> Result<&'a [T]> {
        let leaf = self.layout.leaf_at(self.node, T::PLANE)?;
        Ok(&T::pick(self.row)[leaf.range.clone()])
    }

    /// The elements of an `f32` box.
    #[inline]
    pub fn floats(self) -> Result<&'a [f32]> {
        self.get()
    }

    /// The choice of a Discrete, with its start included.
    #[inline]
    pub fn discrete(self) -> Result<i64> {
        match self.get()? {
            &[choice] => Ok(choice),
            many => Err(Error::Mismatch {
                path: self.node.path.clone(),
                reason: format!("there are {} integers, not one", many.len()),
            }),
        }
    }

    /// The elements in the space's own shape.
    pub fn array<T: Element>(self) -> Result<ArrayViewD<'a, T>> {
        let shape = &self.layout.leaf_at(self.node, T::PLANE)?.shape;
        Ok(ArrayViewD::from_shape(&shape[..], self.get()?).expect("a leaf's range fits its shape"))
    }

    /// The value as one vector of reals, with choices one-hot.
    pub fn flatten(self) -> Result<Vec<f32>> {
        let mut features = Vec::new();
        for leaf in self.leaves() {
            let start = features.len();
            features.resize(start + leaf.features, 0.0);
            self.flatten_leaf(leaf, &mut features[start..])?;
        }
        Ok(features)
    }

    #[inline]
    pub(crate) fn flatten_leaf(&self, leaf: &Leaf, out: &mut [f32]) -> Result<()> {
        if leaf.plane == Plane::Floats {
            out.copy_from_slice(&self.row.floats[leaf.range.clone()]);
        } else if leaf.choices(0).is_none() {
            self.check_bits(leaf)?;
            out.iter_mut().enumerate().for_each(|(i, x)| *x = self.element(leaf, i) as f32);
        } else {
            self.check_leaf(leaf)?;
            out.fill(0.0);
            let mut offset = 0;
            let choices = (0..).map_while(|index| leaf.choices(index));
            for (choice, (start, count)) in self.row.ints[leaf.range.clone()].iter().zip(choices) {
                out[offset + (choice - start) as usize] = 1.0;
                offset += count;
            }
        }
        Ok(())
    }

    /// The element at a row-major index of one of the layout's leaves, whatever its type.
    #[inline]
    pub fn element(&self, leaf: &Leaf, index: usize) -> f64 {
        let position = leaf.range.start + index;
        match leaf.plane {
            Plane::Floats => self.row.floats[position].into(),
            Plane::Bytes => self.row.bytes[position].into(),
            Plane::Ints => self.row.ints[position] as f64,
        }
    }

    #[inline]
    pub(crate) fn leaves(&self) -> &'a [Leaf] {
        &self.layout.leaves()[self.node.leaves.clone()]
    }
}

/// The place for one observation or action, or for one field of it.
#[derive(Debug)]
pub struct ValueMut<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) node: &'a Node,
    pub(crate) row: SlicesMut<'a>,
}

impl<'a> ValueMut<'a> {
    /// The layout of the whole value that this is, or is a field of.
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// A shorter borrow, to hand to a function and keep this one.
    #[inline]
    pub fn reborrow(&mut self) -> ValueMut<'_> {
        let Planes { floats, bytes, ints } = &mut self.row;
        ValueMut { layout: self.layout, node: self.node, row: Planes { floats, bytes, ints } }
    }

    /// What has been written so far.
    #[inline]
    pub fn view(&self) -> Value<'_> {
        let Planes { floats, bytes, ints } = &self.row;
        Value { layout: self.layout, node: self.node, row: Planes { floats, bytes, ints } }
    }

    /// The flat planes of the whole value that this is, or is a field of.
    #[inline]
    pub fn into_planes(self) -> Planes<&'a mut [f32], &'a mut [u8], &'a mut [i64]> {
        self.row
    }

    /// A field of a Dict by its key, or of a Tuple by `"0"`, `"1"` and so on.
    pub fn field(&mut self, key: &str) -> Result<ValueMut<'_>> {
        let node = self.node.field(key)?;
        Ok(ValueMut { node, ..self.reborrow() })
    }

    /// The elements in row-major order.
    #[inline]
    pub fn get_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        let range = self.layout.leaf_at(self.node, T::PLANE)?.range.clone();
        Ok(&mut T::pick_mut(self.reborrow().row)[range])
    }

    /// Writes every element, in row-major order.
    #[inline]
    pub fn set<T: Element>(&mut self, elements: &[T]) -> Result<()> {
        let node = self.node;
        let place = self.get_mut()?;
        if place.len() != elements.len() {
            let reason = format!("{} numbers given for a space of {}", elements.len(), place.len());
            return Err(Error::Mismatch { path: node.path.clone(), reason });
        }
        place.copy_from_slice(elements);
        Ok(())
    }

    /// Writes a Discrete.
    #[inline]
    pub fn set_discrete(&mut self, choice: i64) -> Result<()> {
        self.set(&[choice])
    }

    /// Writes the element at a row-major index of one of the layout's leaves, whatever its type.
    /// Integers are rounded to the nearest.
    #[inline]
    pub fn set_element(&mut self, leaf: &Leaf, index: usize, value: f64) {
        let position = leaf.range.start + index;
        match leaf.plane {
            Plane::Floats => self.row.floats[position] = value as f32,
            Plane::Bytes => self.row.bytes[position] = value.round() as u8,
            Plane::Ints => self.row.ints[position] = value.round() as i64,
        }
    }

    /// Copies a value, or a field, whose arrays have the same types and sizes.
    #[inline]
    pub fn copy_from(&mut self, source: Value<'_>) -> Result<()> {
        let from = source.leaves();
        let to = self.leaves();
        let alike = |(a, b): (&Leaf, &Leaf)| a.plane == b.plane && a.range.len() == b.range.len();
        if from.len() != to.len() || !from.iter().zip(to).all(alike) {
            let reason =
                format!("cannot copy from {} to {}", source.layout.space(), self.layout.space());
            return Err(Error::Mismatch { path: self.node.path.clone(), reason });
        }
        for (from, to) in from.iter().zip(to) {
            let plane = to.plane;
            let from = from.range.clone();
            let to = to.range.clone();
            match plane {
                Plane::Floats => self.row.floats[to].copy_from_slice(&source.row.floats[from]),
                Plane::Bytes => self.row.bytes[to].copy_from_slice(&source.row.bytes[from]),
                Plane::Ints => self.row.ints[to].copy_from_slice(&source.row.ints[from]),
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn leaves(&self) -> &'a [Leaf] {
        &self.layout.leaves()[self.node.leaves.clone()]
    }
}
