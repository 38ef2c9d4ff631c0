use serde::{Deserialize, Serialize};

use crate::vector::{add_short, with_simd};

/// The shape of a table that has a row of learned numbers for each index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embedding {
    /// How many rows it has.
    pub count: usize,
    /// The width of each.
    pub width: usize,
}

impl Embedding {
    /// Where the row lies that a number names, if it is a whole one and there is such a row.
    #[inline]
    pub fn row(self, index: f32) -> Option<std::ops::Range<usize>> {
        let row = index as usize;
        (row as f32 == index && row < self.count).then(|| row * self.width..(row + 1) * self.width)
    }

    /// Writes the row of each index. One that names no row gets NaN.
    pub fn forward(self, table: &[f32], indices: &[f32], y: &mut [f32]) {
        assert_eq!(y.len(), indices.len() * self.width);
        for (&index, y) in indices.iter().zip(y.chunks_exact_mut(self.width)) {
            match self.row(index) {
                Some(row) => y.copy_from_slice(&table[row]),
                None => y.fill(f32::NAN),
            }
        }
    }

    /// Adds to the gradient of the table, from that of `y`.
    pub fn add_parameter_gradient(self, indices: &[f32], dy: &[f32], gradient: &mut [f32]) {
        with_simd!(simd => for (&index, dy) in indices.iter().zip(dy.chunks_exact(self.width)) {
            if let Some(row) = self.row(index) {
                add_short(simd, &mut gradient[row], dy);
            }
        });
    }
}
