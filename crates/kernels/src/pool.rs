use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::vector::{Vector, with_simd, zip_lanes};
use crate::{Grid, Window};

/// What a pooling keeps of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PoolKind {
    /// The greatest value. Padding never wins.
    Max,
    /// The mean, in which padding counts as zeros.
    Mean,
}

/// The shape of a pooling of each channel of one map, which has the channels last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// What it keeps.
    pub kind: PoolKind,
    /// The size of the input.
    pub input: Grid,
    /// Its windows, whose dilation must be 1.
    pub window: Window,
}

impl Pool {
    /// The size of the output.
    #[inline]
    pub fn output(self) -> Grid {
        self.window.over(self.input)
    }

    /// Computes the output `y` of the map `x`.
    pub fn forward(self, x: &[f32], y: &mut [f32]) {
        let channels = self.input.channels;
        let share = (self.window.area() as f32).recip();
        assert!(x.len() == self.input.elements() && y.len() == self.output().elements());
        y.fill(if self.kind == PoolKind::Max { f32::NEG_INFINITY } else { 0.0 });
        with_simd!(simd => for (window, y) in self.windows().zip(y.chunks_exact_mut(channels)) {
            for at in window {
                zip_lanes(simd, [&mut *y], [&x[at..at + channels]], #[inline(always)] |[y], [x]| {
                    [match self.kind {
                        // NaN wins, as it does in sums.
                        PoolKind::Max => y.simd_eq(y).select(x.simd_le(y).select(y, x), y),
                        PoolKind::Mean => x.mul_add(share, y),
                    }]
                });
            }
        });
    }

    /// Adds the gradient `dy`, which is used up, to that of `x`. Of equal greatest values in a
    /// window, the first gets it.
    pub fn add_input_gradient(self, x: &[f32], y: &[f32], dy: &mut [f32], dx: &mut [f32]) {
        let channels = self.input.channels;
        let share = (self.window.area() as f32).recip();
        assert!(x.len() == dx.len() && y.len() == dy.len() && y.len() == self.output().elements());
        let outputs = y.chunks_exact(channels).zip(dy.chunks_exact_mut(channels));
        with_simd!(simd => for (window, (y, dy)) in self.windows().zip(outputs) {
            for at in window {
                let x = &x[at..at + channels];
                let dx = &mut dx[at..at + channels];
                zip_lanes(simd, [dx, &mut *dy], [x, y], #[inline(always)] |[dx, dy], [x, y]| {
                    if self.kind == PoolKind::Mean {
                        return [dy.mul_add(share, dx), dy];
                    }
                    let taken = x.simd_eq(y).select(dy, Vector::splat(simd, 0.0));
                    [dx + taken, dy - taken]
                });
            }
        });
    }

    /// Writes how the output `y` changes as `x` changes by `dx`.
    pub fn change(self, x: &[f32], y: &[f32], dx: &[f32], dy: &mut [f32]) {
        if self.kind == PoolKind::Mean {
            return self.forward(dx, dy);
        }
        let channels = self.input.channels;
        for (place, window) in self.windows().enumerate() {
            for (channel, own) in (place * channels..).take(channels).enumerate() {
                let first = window.clone().find(|at| x[at + channel] == y[own]);
                dy[own] = first.map_or(f32::NAN, |at| dx[at + channel]);
            }
        }
    }

    /// For each output, where the channels of each input in its window begin.
    #[inline(always)]
    fn windows(self) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
        let Grid { height, width, channels } = self.input;
        let Window { kernel, stride, padding, .. } = self.window;
        let output = self.output();
        let span = move |axis: usize, index: usize, side: usize| {
            let start = index * stride[axis];
            start.saturating_sub(padding[axis])..side.min(start + kernel[axis] - padding[axis])
        };
        (0..output.height * output.width).map(move |place| {
            let columns = span(1, place % output.width, width);
            span(0, place / output.width, height).flat_map(move |row| {
                columns.clone().map(move |column| (row * width + column) * channels)
            })
        })
    }
}
