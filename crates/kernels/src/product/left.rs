//! The left factor of a product, which need not lie in rows.

use std::ops::Range;
use std::{iter, mem};

use crate::sized;

/// Where the rows, or the columns, of a [`Left`] lie in its data.
pub(crate) trait Axis: Copy {
    fn len(self) -> usize;

    /// The offset of an index, which must be less than the length.
    fn offset(self, index: usize) -> usize;

    /// Every offset, in order.
    fn offsets(self) -> impl Iterator<Item = usize>;
}

/// Evenly spaced offsets from 0.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    len: usize,
    stride: usize,
}

impl Axis for Strided {
    #[inline(always)]
    fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn offset(self, index: usize) -> usize {
        index * self.stride
    }

    #[inline(always)]
    fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.len).map(move |index| self.offset(index))
    }
}

/// Any offsets, followed by a spare one.
#[derive(Clone, Debug)]
pub(crate) struct Listed(Vec<usize>);

impl Listed {
    pub fn new(offsets: impl Iterator<Item = usize>) -> Self {
        Self(offsets.chain([0]).collect())
    }
}

impl Default for Listed {
    fn default() -> Self {
        Self::new(iter::empty())
    }
}

impl Axis for &Listed {
    #[inline(always)]
    fn len(self) -> usize {
        self.0.len() - 1
    }

    #[inline(always)]
    fn offset(self, index: usize) -> usize {
        self.0[index]
    }

    /// Each is read one step ahead. To hide that read's latency, the compiler would otherwise load
    /// all of a tile's factors at once, and push its sums out of the registers.
    #[inline(always)]
    fn offsets(self) -> impl Iterator<Item = usize> {
        let mut next = self.0[0];
        self.0[1..].iter().map(move |&ahead| mem::replace(&mut next, ahead))
    }
}

/// A matrix whose element lies at the sum of its row's and its column's offset. A transpose then
/// costs nothing, and neither do the patches of an image.
///
/// Every such sum is an index of `data`, which unsafe code relies on.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a, A> {
    data: &'a [f32],
    rows: A,
    depth: A,
}

impl<'a> Left<'a, Strided> {
    /// A row-major matrix with `columns` columns.
    #[inline]
    pub fn of(data: &'a [f32], columns: usize) -> Self {
        assert_eq!(data.len() % columns, 0);
        let rows = Strided { len: data.len() / columns, stride: columns };
        Self { data, rows, depth: Strided { len: columns, stride: 1 } }
    }

    /// One row of ones, whose product with a matrix is that matrix's column sums.
    #[inline]
    pub fn ones(depth: usize) -> Self {
        let repeated = |len| Strided { len, stride: 0 };
        Self { data: &[1.0], rows: repeated(1), depth: repeated(depth) }
    }

    /// Some of its rows and columns. There must be at least one row.
    pub fn within(self, rows: Range<usize>, depth: Range<usize>) -> Self {
        assert!(rows.end <= self.rows.len && depth.end <= self.depth.len);
        Self {
            data: &self.data[self.rows.offset(rows.start) + self.depth.offset(depth.start)..],
            rows: Strided { len: rows.len(), ..self.rows },
            depth: Strided { len: depth.len(), ..self.depth },
        }
    }

    /// The same matrix, copied if it is a transpose whose columns would share few sets of a cache.
    pub fn packed(self, scratch: &'a mut Vec<f32>) -> Self {
        if self.rows.stride != 1 || !self.depth.stride.is_multiple_of(512) {
            return self;
        }
        let copy = sized(scratch, self.rows.len * self.depth.len);
        for (column, start) in copy.chunks_exact_mut(self.rows.len).zip(self.depth.offsets()) {
            column.copy_from_slice(&self.data[start..][..column.len()]);
        }
        Self::of(copy, self.rows.len).transposed()
    }
}

impl<'a> Left<'a, &'a Listed> {
    /// A matrix whose offsets are listed.
    pub fn listed(data: &'a [f32], rows: &'a Listed, depth: &'a Listed) -> Self {
        let farthest = |axis: &Listed| axis.offsets().max().unwrap_or(0);
        assert!(farthest(rows).saturating_add(farthest(depth)) < data.len());
        Self { data, rows, depth }
    }
}

impl<'a, A: Axis> Left<'a, A> {
    #[inline]
    pub fn transposed(self) -> Self {
        Self { rows: self.depth, depth: self.rows, ..self }
    }

    #[inline(always)]
    pub fn data(self) -> &'a [f32] {
        self.data
    }

    #[inline(always)]
    pub fn rows(self) -> A {
        self.rows
    }

    /// The columns, over which a product sums.
    #[inline(always)]
    pub fn depth(self) -> A {
        self.depth
    }
}
