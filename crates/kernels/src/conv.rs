use serde::{Deserialize, Serialize};

use crate::Dense;
use crate::product::{Left, Listed, Onto, multiply};
use crate::vector::{sized, with_simd, zip_lanes};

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

    /// The places of a square window that moves over it. There are none if it does not fit.
    pub(crate) fn windows(self, size: usize, stride: usize, padding: usize) -> Self {
        let count = |side: usize| (side + 2 * padding + stride).saturating_sub(size) / stride;
        Self { height: count(self.height), width: count(self.width), ..self }
    }
}

/// The shape of a convolution with a square kernel, which takes one image at a time.
///
/// It is a [`Dense`] layer on each patch, ordered by row, column and channel, and has that layer's
/// parameters. Its output has the channels last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// The size of the input.
    pub input: Grid,
    /// Whether the input has the channels first. It can then get no gradient.
    pub channels_first: bool,
    /// The channels of the output. Training needs a multiple of 16.
    pub filters: usize,
    /// The side of a patch.
    pub kernel: usize,
    /// The distance between patches.
    pub stride: usize,
    /// The zeros around the input, on each side.
    pub padding: usize,
}

/// A convolution's working memory, which is worth keeping between calls.
#[derive(Clone, Debug, Default)]
pub struct ConvScratch {
    /// What the offsets were worked out for.
    conv: Option<Conv>,
    /// Where each patch begins in the padded input.
    corners: Listed,
    /// Where each of a patch's elements lies from there.
    elements: Listed,
    padded: Vec<f32>,
    patches: Vec<f32>,
}

impl Conv {
    /// The size of the output.
    pub fn output(self) -> Grid {
        Grid {
            channels: self.filters,
            ..self.input.windows(self.kernel, self.stride, self.padding)
        }
    }

    /// The layer that each patch goes through.
    pub fn dense(self) -> Dense {
        Dense { inputs: self.kernel * self.kernel * self.input.channels, outputs: self.filters }
    }

    /// Computes the output `y` of the image `x`.
    pub fn forward(self, parameters: &[f32], x: &[f32], y: &mut [f32], scratch: &mut ConvScratch) {
        let (weights, bias) = parameters.split_at(self.dense().weights());
        multiply(self.patches(x, scratch), weights, self.filters, Onto::Bias(bias), y);
    }

    /// Adds to the gradient of the parameters, from `x` and the gradient of `y`.
    pub fn add_parameter_gradient(
        self,
        x: &[f32],
        dy: &[f32],
        gradient: &mut [f32],
        scratch: &mut ConvScratch,
    ) {
        let (weights, bias) = gradient.split_at_mut(self.dense().weights());
        multiply(self.patches(x, scratch).transposed(), dy, self.filters, Onto::Itself, weights);
        multiply(Left::ones(dy.len() / self.filters), dy, self.filters, Onto::Itself, bias);
    }

    /// Adds to the gradient of `x`, from that of `y`. `by_filter` is the transposed weights, which
    /// one batch of images shares.
    pub fn add_input_gradient(
        self,
        by_filter: &[f32],
        dy: &[f32],
        dx: &mut [f32],
        scratch: &mut ConvScratch,
    ) {
        assert!(!self.channels_first && dx.len() == self.input.elements());
        let Self { input, kernel, stride, padding, .. } = self;
        let places = self.output().width;
        let patch = self.dense().inputs;
        let line = kernel * input.channels;
        // A few rows of places at a time, so that their patches stay in the cache.
        let rows_at_once = 48usize.div_ceil(places);
        for (group, dy) in dy.chunks(rows_at_once * places * self.filters).enumerate() {
            let patches = sized(&mut scratch.patches, dy.len() / self.filters * patch);
            multiply(Left::of(dy, self.filters), by_filter, patch, Onto::Zero, patches);
            with_simd!(simd => for (index, patch) in patches.chunks_exact(patch).enumerate() {
                let top = (group * rows_at_once + index / places) * stride;
                let left = index % places * stride;
                let first = left.max(padding);
                let end = (left + kernel).min(input.width + padding);
                let len = (end - first) * input.channels;
                for row in top.max(padding)..(top + kernel).min(input.height + padding) {
                    let from = &patch[(row - top) * line + (first - left) * input.channels..][..len];
                    let at = ((row - padding) * input.width + first - padding) * input.channels;
                    zip_lanes(simd, [&mut dx[at..at + len]], [from], #[inline(always)] |[a], [b]| [a + b]);
                }
            });
        }
    }

    /// The matrix with a row for each patch of `x`.
    fn patches<'a>(self, x: &'a [f32], scratch: &'a mut ConvScratch) -> Left<'a, &'a Listed> {
        assert_eq!(x.len(), self.input.elements());
        if scratch.conv != Some(self) {
            *scratch = self.new_scratch();
        }
        let ConvScratch { corners, elements, padded, .. } = scratch;
        if self.padding == 0 {
            return Left::listed(x, corners, elements);
        }
        let [row, column, _] = self.strides();
        let lines = x.chunks_exact(self.input.width * column);
        for (index, line) in lines.enumerate() {
            // With the channels first, each has its own rows of zeros above and below.
            let above = (2 * (index / self.input.height) + 1) * self.padding;
            padded[(index + above) * row + self.padding * column..][..line.len()]
                .copy_from_slice(line);
        }
        Left::listed(padded, corners, elements)
    }

    fn padded(self) -> Grid {
        let Grid { height, width, channels } = self.input;
        Grid { height: height + 2 * self.padding, width: width + 2 * self.padding, channels }
    }

    /// The distances between rows, columns and channels in the padded input.
    fn strides(self) -> [usize; 3] {
        let Grid { height, width, channels } = self.padded();
        if self.channels_first {
            [width, 1, height * width]
        } else {
            [width * channels, channels, 1]
        }
    }

    fn new_scratch(self) -> ConvScratch {
        let [row, column, channel] = self.strides();
        let output = self.output();
        let places = |height, width| {
            (0..height).flat_map(move |y| (0..width).map(move |x| y * row + x * column))
        };
        let channels = |place| (0..self.input.channels).map(move |c| place + c * channel);
        ConvScratch {
            conv: Some(self),
            corners: Listed::new(places(output.height, output.width).map(|at| at * self.stride)),
            elements: Listed::new(places(self.kernel, self.kernel).flat_map(channels)),
            padded: vec![0.0; if self.padding > 0 { self.padded().elements() } else { 0 }],
            patches: Vec::new(),
        }
    }
}
