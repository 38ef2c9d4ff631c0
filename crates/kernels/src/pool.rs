use fearless_simd::prelude::*;

use crate::Grid;
use crate::vector::{Vector, with_simd, zip_lanes};

/// The greatest value in each 3×3 window of a map with the channels last, which halves its sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaxPool {
    /// The size of the input.
    pub input: Grid,
}

impl MaxPool {
    /// The side of a window.
    pub const KERNEL: usize = 3;
    /// The distance between windows.
    pub const STRIDE: usize = 2;
    /// How far windows reach past the input's edges.
    pub const PADDING: usize = 1;

    /// The size of the output.
    pub fn output(self) -> Grid {
        self.input.windows(Self::KERNEL, Self::STRIDE, Self::PADDING)
    }

    /// Computes the output `y` of the map `x`.
    pub fn forward(self, x: &[f32], y: &mut [f32]) {
        let channels = self.input.channels;
        assert!(x.len() == self.input.elements() && y.len() == self.output().elements());
        y.fill(f32::NEG_INFINITY);
        with_simd!(simd => for (place, y) in y.chunks_exact_mut(channels).enumerate() {
            for at in self.window(place) {
                zip_lanes(simd, [&mut *y], [&x[at..at + channels]], #[inline(always)] |[y], [x]| {
                    // NaN wins, as it does in sums.
                    [y.simd_eq(y).select(x.simd_le(y).select(y, x), y)]
                });
            }
        });
    }

    /// Adds the gradient `dy`, which is used up, to that of the first greatest value of each window.
    pub fn add_input_gradient(self, x: &[f32], y: &[f32], dy: &mut [f32], dx: &mut [f32]) {
        let channels = self.input.channels;
        assert!(x.len() == dx.len() && y.len() == dy.len() && y.len() == self.output().elements());
        let outputs = y.chunks_exact(channels).zip(dy.chunks_exact_mut(channels));
        with_simd!(simd => for (place, (y, dy)) in outputs.enumerate() {
            for at in self.window(place) {
                let x = &x[at..at + channels];
                let dx = &mut dx[at..at + channels];
                zip_lanes(simd, [dx, &mut *dy], [x, y], #[inline(always)] |[dx, dy], [x, y]| {
                    let taken = x.simd_eq(y).select(dy, Vector::splat(simd, 0.0));
                    [dx + taken, dy - taken]
                });
            }
        });
    }

    /// Where the channels of each input in the window of an output begin.
    #[inline(always)]
    fn window(self, place: usize) -> impl Iterator<Item = usize> {
        let Grid { height, width, channels } = self.input;
        let places = self.output().width;
        let span = |index: usize, side: usize| {
            let start = index * Self::STRIDE;
            start.saturating_sub(Self::PADDING)..side.min(start + Self::KERNEL - Self::PADDING)
        };
        span(place / places, height).flat_map(move |row| {
            span(place % places, width).map(move |column| (row * width + column) * channels)
        })
    }
}
