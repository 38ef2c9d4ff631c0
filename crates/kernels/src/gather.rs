use serde::{Deserialize, Serialize};

use crate::vector::{add_short, with_simd};

/// Which of its input's numbers an output takes, in order. That covers slices, transposes,
/// repeats and any other rearrangement.
///
/// They are kept as lines of one pattern, which is small to save and fast to copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Saved")]
pub struct Places {
    /// Where each line begins.
    starts: Vec<usize>,
    /// Where each number of a line lies from there.
    offsets: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    starts: Vec<usize>,
    offsets: Option<Vec<usize>>,
}

impl From<Saved> for Places {
    fn from(Saved { starts, offsets }: Saved) -> Self {
        match offsets {
            Some(offsets) => Self { starts, offsets },
            None => Self::new(&starts),
        }
    }
}

impl Places {
    /// From the place of each of the output's numbers.
    pub fn new(places: &[usize]) -> Self {
        let in_lines = |len: usize| {
            let least = places[..len].iter().min()?;
            let offsets: Vec<_> = places[..len].iter().map(|place| place - least).collect();
            let start = |line: &[usize]| {
                let start = line[0].checked_sub(offsets[0])?;
                let is_alike =
                    |(place, &offset): (&usize, &usize)| place.checked_sub(start) == Some(offset);
                line.iter().zip(&offsets).all(is_alike).then_some(start)
            };
            let starts = places.chunks_exact(len).map(start).collect::<Option<_>>()?;
            Some(Self { starts, offsets })
        };
        let lengths = (1..=places.len()).filter(|&len| places.len().is_multiple_of(len));
        let cost = |own: &Self| {
            let is_fast = own.is_contiguous() && own.offsets.len() >= 8;
            (!is_fast, own.starts.len() + own.offsets.len())
        };
        let best = lengths.filter_map(in_lines).min_by_key(cost);
        best.unwrap_or(Self { starts: Vec::new(), offsets: Vec::new() })
    }

    /// Those of an array whose axes have these sizes and strides, and which begins at `first`.
    pub fn strided(first: usize, axes: &[(usize, usize)]) -> Self {
        let places = axes.iter().fold(vec![first], |places, &(size, stride)| {
            places.iter().flat_map(|place| (0..size).map(move |i| place + i * stride)).collect()
        });
        Self::new(&places)
    }

    /// Where each line begins, and where each of its numbers lies from there.
    pub fn lines(&self) -> [&[usize]; 2] {
        [&self.starts, &self.offsets]
    }

    /// The place of each of the output's numbers.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.starts.iter().flat_map(|start| self.offsets.iter().map(move |offset| start + offset))
    }

    /// Whether they take `outputs` numbers, all of them among `inputs`.
    pub fn fit(&self, inputs: usize, outputs: usize) -> bool {
        let [start, offset] = self.lines().map(|all| all.iter().copied().max().unwrap_or(0));
        self.starts.len().checked_mul(self.offsets.len()) == Some(outputs)
            && start.saturating_add(offset) < inputs
    }

    fn is_contiguous(&self) -> bool {
        self.offsets.iter().copied().eq(0..self.offsets.len())
    }

    /// Fills each row of `y` from that of `x`, whose rows are `width` wide.
    pub fn gather(&self, x: &[f32], width: usize, y: &mut [f32]) {
        let len = self.offsets.len();
        let is_run = self.is_contiguous() && len > 1;
        for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(self.starts.len() * len)) {
            for (&start, line) in self.starts.iter().zip(y.chunks_exact_mut(len)) {
                let x = &x[start..];
                match is_run {
                    true => line.copy_from_slice(&x[..len]),
                    false => line.iter_mut().zip(&self.offsets).for_each(|(y, &at)| *y = x[at]),
                }
            }
        }
    }

    /// Adds each number of `dy` to the place in `dx` that it came from.
    pub fn scatter(&self, dy: &[f32], width: usize, dx: &mut [f32]) {
        let len = self.offsets.len();
        let is_run = self.is_contiguous();
        let rows = dx.chunks_exact_mut(width).zip(dy.chunks_exact(self.starts.len() * len));
        with_simd!(simd => for (dx, dy) in rows {
            for (&start, line) in self.starts.iter().zip(dy.chunks_exact(len)) {
                let dx = &mut dx[start..];
                match is_run {
                    true => add_short(simd, &mut dx[..len], line),
                    false => line.iter().zip(&self.offsets).for_each(|(dy, &at)| dx[at] += dy),
                }
            }
        });
    }
}
