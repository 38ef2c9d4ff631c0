//! Grids of numbers, and the windows that move over them.

use serde::{Deserialize, Serialize};

/// The size of an image or of a map of features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grid {
    /// The number of rows.
    pub height: usize,
    /// The number of columns.
    pub width: usize,
    /// The numbers at each place.
    pub channels: usize,
}

impl Grid {
    /// How many numbers it holds, or `usize::MAX` if that is more.
    #[inline]
    pub fn elements(self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.channels)
    }
}

/// What a convolution or a pooling reads at each place. Each pair is for rows and then columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// How many places it reads.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// How far windows reach past the input's edges.
    pub padding: [usize; 2],
    /// The distance between the places that one window reads.
    pub dilation: [usize; 2],
}

impl Window {
    /// One that is alike for rows and columns, and has no gaps.
    pub const fn square(kernel: usize, stride: usize, padding: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], padding: [padding; 2], dilation: [1; 2] }
    }

    /// One that covers a whole grid.
    pub fn covering(grid: Grid) -> Self {
        Self { kernel: [grid.height, grid.width], ..Self::square(1, 1, 0) }
    }

    /// How many places it reads.
    #[inline]
    pub fn area(self) -> usize {
        self.kernel[0].saturating_mul(self.kernel[1])
    }

    /// A grid with the padding around it.
    pub fn padded(self, grid: Grid) -> Grid {
        let [above, beside] = self.padding;
        Grid { height: grid.height + 2 * above, width: grid.width + 2 * beside, ..grid }
    }

    /// Its places on a grid. There are none if it does not fit.
    #[inline]
    pub fn over(self, grid: Grid) -> Grid {
        let count = |axis: usize, side: usize| {
            let span = (self.kernel[axis] - 1) * self.dilation[axis] + 1;
            (side + self.stride[axis]).saturating_sub(span) / self.stride[axis]
        };
        let padded = self.padded(grid);
        Grid { height: count(0, padded.height), width: count(1, padded.width), ..grid }
    }
}
