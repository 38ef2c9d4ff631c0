use std::ops::Range;

use crate::product::{Axis, Left, Listed, Onto, multiply_any};
use crate::vector::{add_short, sized, with_simd};
use crate::{Dense, Grid, Window, add};

/// The shape of a convolution, which takes one image at a time. With one row, it is 1-D.
///
/// It is a [`Dense`] layer on each patch, ordered by row, column and channel, and has that layer's
/// parameters. Its output has the channels last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// The size of the input.
    pub input: Grid,
    /// Whether the input has the channels first.
    pub channels_first: bool,
    /// The channels of the output. A multiple of 16 wastes no work.
    pub filters: usize,
    /// Its patches. The padding is zeros.
    pub window: Window,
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
    of_padded: Vec<f32>,
    patches: Vec<f32>,
    spare: Vec<f32>,
}

impl Conv {
    /// The size of the output.
    pub fn output(self) -> Grid {
        Grid { channels: self.filters, ..self.window.over(self.input) }
    }

    /// The layer that each patch goes through.
    pub fn dense(self) -> Dense {
        let inputs = self.window.area().saturating_mul(self.input.channels);
        Dense { inputs, outputs: self.filters }
    }

    /// Computes the output `y` of the image `x`.
    pub fn forward(self, parameters: &[f32], x: &[f32], y: &mut [f32], scratch: &mut ConvScratch) {
        let (weights, bias) = parameters.split_at(self.dense().weights());
        let (patches, spare) = self.patches(x, scratch);
        multiply_any(patches, weights, self.filters, Onto::Bias(bias), y, spare);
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
        let (patches, spare) = self.patches(x, scratch);
        multiply_any(patches.transposed(), dy, self.filters, Onto::Itself, weights, spare);
        let ones = Left::ones(dy.len() / self.filters);
        multiply_any(ones, dy, self.filters, Onto::Itself, bias, spare);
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
        assert!(dx.len() == self.input.elements() && dy.len() == self.output().elements());
        self.prepare(scratch);
        if !self.is_padded() {
            return self.add_patches(by_filter, dy, dx, scratch);
        }
        let mut of_padded = std::mem::take(&mut scratch.of_padded);
        of_padded.clear();
        of_padded.resize(scratch.padded.len(), 0.0);
        self.add_patches(by_filter, dy, &mut of_padded, scratch);
        self.lines().for_each(|(own, padded)| add(&mut dx[own], &of_padded[padded]));
        scratch.of_padded = of_padded;
    }

    /// Adds the gradient of each patch to that of the padded input.
    fn add_patches(self, by_filter: &[f32], dy: &[f32], dx: &mut [f32], scratch: &mut ConvScratch) {
        let ConvScratch { corners, elements, patches, spare, .. } = scratch;
        let patch = self.dense().inputs;
        // How many of a patch's elements follow each other in the input too.
        let run = match (self.channels_first, self.window.dilation[1]) {
            (true, _) => 1,
            (false, 1) => self.window.kernel[1] * self.input.channels,
            (false, _) => self.input.channels,
        };
        // A few places at a time, so that their patches stay in the cache.
        const PLACES: usize = 48;
        for (group, dy) in dy.chunks(PLACES * self.filters).enumerate() {
            let patches = sized(patches, dy.len() / self.filters * patch);
            multiply_any(Left::of(dy, self.filters), by_filter, patch, Onto::Zero, patches, spare);
            with_simd!(simd => for (place, own) in (group * PLACES..).zip(patches.chunks_exact(patch)) {
                let corner = corners.offset(place);
                for (index, part) in own.chunks_exact(run).enumerate() {
                    add_short(simd, &mut dx[corner + elements.offset(index * run)..][..run], part);
                }
            });
        }
    }

    /// The matrix with a row for each patch of `x`, and the working memory of a product.
    fn patches<'a>(
        self,
        x: &'a [f32],
        scratch: &'a mut ConvScratch,
    ) -> (Left<'a, &'a Listed>, &'a mut Vec<f32>) {
        assert_eq!(x.len(), self.input.elements());
        self.prepare(scratch);
        let ConvScratch { corners, elements, padded, spare, .. } = scratch;
        if !self.is_padded() {
            return (Left::listed(x, corners, elements), spare);
        }
        self.lines().for_each(|(own, place)| padded[place].copy_from_slice(&x[own]));
        (Left::listed(padded, corners, elements), spare)
    }

    fn is_padded(self) -> bool {
        self.window.padding != [0; 2]
    }

    /// Where each row of the input lies in it, and in the padded input.
    fn lines(self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let [row, column, _] = self.strides();
        let [above, beside] = self.window.padding;
        let len = self.input.width * column;
        (0..self.input.elements() / len).map(move |line| {
            // With the channels first, each has its own rows of zeros above and below.
            let zeros = (2 * (line / self.input.height) + 1) * above;
            let start = (line + zeros) * row + beside * column;
            (line * len..(line + 1) * len, start..start + len)
        })
    }

    /// The distances between rows, columns and channels in the padded input.
    fn strides(self) -> [usize; 3] {
        let Grid { height, width, channels } = self.window.padded(self.input);
        if self.channels_first {
            [width, 1, height * width]
        } else {
            [width * channels, channels, 1]
        }
    }

    fn prepare(self, scratch: &mut ConvScratch) {
        if scratch.conv == Some(self) {
            return;
        }
        let [row, column, channel] = self.strides();
        let Window { kernel, stride, dilation, .. } = self.window;
        let output = self.output();
        let places = |[height, width]: [usize; 2], [down, across]: [usize; 2]| {
            let of_row = move |y| (0..width).map(move |x| y * down * row + x * across * column);
            (0..height).flat_map(of_row)
        };
        let channels = |place| (0..self.input.channels).map(move |c| place + c * channel);
        let padded = if self.is_padded() { self.window.padded(self.input).elements() } else { 0 };
        *scratch = ConvScratch {
            conv: Some(self),
            corners: Listed::new(places([output.height, output.width], stride)),
            elements: Listed::new(places(kernel, dilation).flat_map(channels)),
            padded: vec![0.0; padded],
            ..ConvScratch::default()
        };
    }
}
