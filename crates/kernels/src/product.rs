//! Matrix products. In each, an element of the result is summed in an order that depends only on
//! the inner size, never on how many rows there are.

use fearless_simd::prelude::*;

use crate::vector::{LANES, Vector, load_padded, with_simd};

/// The left factor of a product: a matrix with any strides, so that a transpose costs nothing.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    data: &'a [f32],
    rows: usize,
    depth: usize,
    row_stride: usize,
    depth_stride: usize,
}

impl<'a> Left<'a> {
    /// A row-major matrix with `columns` columns.
    pub fn of(data: &'a [f32], columns: usize) -> Self {
        assert_eq!(data.len() % columns, 0);
        Self {
            data,
            rows: data.len() / columns,
            depth: columns,
            row_stride: columns,
            depth_stride: 1,
        }
    }

    /// One row of ones, whose product with a matrix is that matrix's column sums.
    pub fn ones(depth: usize) -> Self {
        Self { data: &[1.0], rows: 1, depth, row_stride: 0, depth_stride: 0 }
    }

    pub fn transposed(self) -> Self {
        let Self { data, rows, depth, row_stride, depth_stride } = self;
        Self { data, rows: depth, depth: rows, row_stride: depth_stride, depth_stride: row_stride }
    }
}

/// `out = left · right + bias`, where `right` and `out` are row-major with `columns` columns.
pub(crate) fn multiply(
    left: Left,
    right: &[f32],
    columns: usize,
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    assert_eq!(Some(right.len()), left.depth.checked_mul(columns));
    assert_eq!(Some(out.len()), left.rows.checked_mul(columns));
    assert!(bias.is_none_or(|bias| bias.len() == columns));
    let mut product = Product { left, right, columns, bias, out };
    if columns < LANES {
        return product.element_by_element();
    }
    with_simd!(simd => product.by_panels(simd));
}

/// Only [`multiply`] builds one, after checking that the slices have the sizes given.
struct Product<'a> {
    left: Left<'a>,
    right: &'a [f32],
    columns: usize,
    bias: Option<&'a [f32]>,
    out: &'a mut [f32],
}

impl Product<'_> {
    fn element_by_element(&mut self) {
        let Left { data, row_stride, depth_stride, .. } = self.left;
        for (row, out) in self.out.chunks_exact_mut(self.columns).enumerate() {
            for (column, out) in out.iter_mut().enumerate() {
                let mut sum = self.bias.map_or(0.0, |bias| bias[column]);
                for (k, right) in self.right.chunks_exact(self.columns).enumerate() {
                    sum += data[row * row_stride + k * depth_stride] * right[column];
                }
                *out = sum;
            }
        }
    }

    #[inline(always)]
    fn by_panels<S: Simd>(&mut self, simd: S) {
        // Six rows of four vectors fill AVX-512's registers; six rows of one fill the others'.
        let widest = if S::f32s::LEN == LANES || self.left.rows == 1 { 4 } else { 1 };
        let mut first = 0;
        while first < self.columns {
            let vectors = (self.columns - first).div_ceil(LANES).min(widest);
            match vectors {
                1 => self.panel::<S, 1>(simd, first),
                2 => self.panel::<S, 2>(simd, first),
                3 => self.panel::<S, 3>(simd, first),
                _ => self.panel::<S, 4>(simd, first),
            }
            first += vectors * LANES;
        }
    }

    /// Computes `V` vectors of columns, from `first` on, in every row.
    #[inline(always)]
    fn panel<S: Simd, const V: usize>(&mut self, simd: S, first: usize) {
        // A ragged edge is covered by a vector that overlaps the one before it.
        let starts: [usize; V] =
            std::array::from_fn(|v| (first + v * LANES).min(self.columns - LANES));
        let mut row = 0;
        while row < self.left.rows {
            row += match self.left.rows - row {
                6.. => self.tile::<S, 6, V>(simd, row, starts),
                4.. => self.tile::<S, 4, V>(simd, row, starts),
                2.. => self.tile::<S, 2, V>(simd, row, starts),
                _ => self.tile::<S, 1, V>(simd, row, starts),
            };
        }
    }

    /// Computes `R` rows of a panel in registers, and returns `R`.
    #[inline(always)]
    #[allow(unsafe_code, reason = "bounds checks in the inner loop would halve its speed")]
    fn tile<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
        top: usize,
        starts: [usize; V],
    ) -> usize {
        let Left { data, rows, depth, row_stride, depth_stride } = self.left;
        assert!(top + R <= rows && starts.iter().all(|start| start + LANES <= self.columns));

        let mut line = [Vector::splat(simd, 0.0); V];
        if let Some(bias) = self.bias {
            for v in 0..V {
                line[v] = Vector::from_slice(simd, &bias[starts[v]..][..LANES]);
            }
        }
        let mut sums = [line; R];
        for k in 0..depth {
            for v in 0..V {
                let start = k * self.columns + starts[v];
                // SAFETY: `right` has `depth` rows of `columns`, and the vector ends within row k.
                line[v] = Vector::from_slice(simd, unsafe {
                    self.right.get_unchecked(start..start + LANES)
                });
            }
            for (r, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `Left`'s constructors make every row below `rows` and every k below
                // `depth` an index of `data`.
                let factor =
                    unsafe { *data.get_unchecked((top + r) * row_stride + k * depth_stride) };
                for v in 0..V {
                    sums[v] = line[v].mul_add(factor, sums[v]);
                }
            }
        }
        for (r, sums) in sums.iter().enumerate() {
            for v in 0..V {
                let start = (top + r) * self.columns + starts[v];
                // SAFETY: `out` has `rows` rows of `columns`, and the vector ends within its row.
                sums[v].store_slice(unsafe { self.out.get_unchecked_mut(start..start + LANES) });
            }
        }
        R
    }
}

/// `out = left · rightᵀ + bias` for row-major factors of `depth` columns, as dot products.
/// This suits a result too narrow to fill a vector.
pub(crate) fn multiply_by_transpose(
    left: &[f32],
    right: &[f32],
    depth: usize,
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    let columns = right.len() / depth;
    assert!(right.len() == columns * depth && left.len() * columns == out.len() * depth);
    with_simd!(simd => {
        for (row, out) in left.chunks_exact(depth).zip(out.chunks_exact_mut(columns)) {
            for (column, (line, out)) in right.chunks_exact(depth).zip(out).enumerate() {
                *out = dot(simd, row, line) + bias.map_or(0.0, |bias| bias[column]);
            }
        }
    });
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sum = Vector::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum = load_padded(simd, a).mul_add(load_padded(simd, b), sum);
    }
    a_tail.iter().zip(b_tail).fold(sum.reduce_sum(), |sum, (a, b)| sum + a * b)
}
