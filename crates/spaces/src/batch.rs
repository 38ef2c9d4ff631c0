use std::ops::Range;

use ndarray::{ArrayViewD, ShapeBuilder};
use serde::{Deserialize, Serialize};

use crate::{Element, Error, Layout, Planes, Result, Value, ValueMut, check_memory};

/// Rows of values from one space, each plane contiguous.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Batch {
    layout: Layout,
    rows: usize,
    planes: Planes<Vec<f32>, Vec<u8>, Vec<i64>>,
}

#[derive(Deserialize)]
struct Unchecked {
    layout: Layout,
    rows: usize,
    planes: Planes<Vec<f32>, Vec<u8>, Vec<i64>>,
}

impl TryFrom<Unchecked> for Batch {
    type Error = Error;

    fn try_from(Unchecked { layout, rows, planes }: Unchecked) -> Result<Self> {
        let widths = layout.widths();
        let fits = |width: usize, len| width.checked_mul(rows) == Some(len);
        if fits(widths.floats, planes.floats.len())
            && fits(widths.bytes, planes.bytes.len())
            && fits(widths.ints, planes.ints.len())
        {
            return Ok(Self { layout, rows, planes });
        }
        let reason = format!("the data are not {rows} rows of {}", layout.space());
        Err(Error::Mismatch { path: String::new(), reason })
    }
}

#[inline]
fn span(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

impl Batch {
    /// Rows of zeros.
    pub fn new(layout: &Layout, rows: usize) -> Self {
        let widths = layout.widths();
        let planes = Planes {
            floats: vec![0.0; rows * widths.floats],
            bytes: vec![0; rows * widths.bytes],
            ints: vec![0; rows * widths.ints],
        };
        Self { layout: layout.clone(), rows, planes }
    }

    /// Rows of zeros, or an error if they would not fit in memory.
    pub fn try_new(layout: &Layout, rows: usize) -> Result<Self> {
        let bytes = rows as u128 * layout.widths().size_in_bytes() as u128;
        check_memory(bytes, &format!("a batch of {rows} rows"))?;
        Ok(Self::new(layout, rows))
    }

    /// The layout of each row.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Drops rows from the end or adds rows of zeros, keeping the memory.
    pub fn resize(&mut self, rows: usize) {
        let widths = self.layout.widths();
        self.planes.floats.resize(rows * widths.floats, 0.0);
        self.planes.bytes.resize(rows * widths.bytes, 0);
        self.planes.ints.resize(rows * widths.ints, 0);
        self.rows = rows;
    }

    /// One row. Panics if there is no such row.
    #[inline]
    pub fn row(&self, index: usize) -> Value<'_> {
        Value {
            layout: &self.layout,
            node: self.layout.root(),
            row: self.planes_of(index..index + 1),
        }
    }

    /// One row, to write to. Panics if there is no such row.
    #[inline]
    pub fn row_mut(&mut self, index: usize) -> ValueMut<'_> {
        let rows = index..index + 1;
        let widths = self.layout.widths();
        let row = Planes {
            floats: &mut self.planes.floats[span(&rows, widths.floats)],
            bytes: &mut self.planes.bytes[span(&rows, widths.bytes)],
            ints: &mut self.planes.ints[span(&rows, widths.ints)],
        };
        ValueMut { layout: &self.layout, node: self.layout.root(), row }
    }

    /// The flat planes of all rows.
    #[inline]
    pub fn planes(&self) -> Planes<&[f32], &[u8], &[i64]> {
        self.planes_of(0..self.rows)
    }

    /// The flat planes of some rows. Panics if there are no such rows.
    #[inline]
    pub fn planes_of(&self, rows: Range<usize>) -> Planes<&[f32], &[u8], &[i64]> {
        let widths = self.layout.widths();
        Planes {
            floats: &self.planes.floats[span(&rows, widths.floats)],
            bytes: &self.planes.bytes[span(&rows, widths.bytes)],
            ints: &self.planes.ints[span(&rows, widths.ints)],
        }
    }

    /// The flat planes of all rows, to write to.
    #[inline]
    pub fn planes_mut(&mut self) -> Planes<&mut [f32], &mut [u8], &mut [i64]> {
        let Planes { floats, bytes, ints } = &mut self.planes;
        Planes { floats, bytes, ints }
    }

    /// Copies rows of `source` here, from row `first` on.
    ///
    /// Panics if the batches differ in width, or if either lacks the rows.
    #[inline]
    pub fn copy_rows(&mut self, first: usize, source: &Batch, rows: Range<usize>) {
        // An empty plane would still cost a call to `memcpy`.
        fn copy<T: Copy>(to: &mut [T], from: &[T]) {
            if !(to.is_empty() && from.is_empty()) {
                to.copy_from_slice(from);
            }
        }
        let place = first..first + rows.len();
        let widths = self.layout.widths();
        let from = source.planes_of(rows);
        copy(&mut self.planes.floats[span(&place, widths.floats)], from.floats);
        copy(&mut self.planes.bytes[span(&place, widths.bytes)], from.bytes);
        copy(&mut self.planes.ints[span(&place, widths.ints)], from.ints);
    }

    /// Copies row `from` of `source` to row `to`. Panics like [`copy_rows`](Self::copy_rows).
    #[inline]
    pub fn copy_row(&mut self, to: usize, source: &Batch, from: usize) {
        self.copy_rows(to, source, from..from + 1);
    }

    /// The array that `keys` lead to, with the batch axis first. No keys mean the whole space.
    pub fn array<T: Element>(&self, keys: &[&str]) -> Result<ArrayViewD<'_, T>> {
        let node = keys.iter().try_fold(self.layout.root(), |node, key| node.field(key))?;
        let leaf = self.layout.leaf_at(node, T::PLANE)?;
        let shape = [&[self.rows], &leaf.shape[..]].concat();
        let mut strides: Vec<usize> =
            (1..=shape.len()).map(|i| shape[i..].iter().product()).collect();
        strides[0] = *self.layout.widths().get_mut(T::PLANE);
        let view = match self.rows {
            0 => ArrayViewD::from_shape(shape, &[]),
            _ => ArrayViewD::from_shape(
                shape.strides(strides),
                &T::pick(self.planes())[leaf.range.start..],
            ),
        };
        Ok(view.expect("every row holds the leaf"))
    }
}
