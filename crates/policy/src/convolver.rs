use crate::{CnnSpec, CnnStep};
use tolman_kernels::{Activation, ConvScratch, add, bytes_to_floats};

/// A [`CnnSpec`]'s steps at work on one image after another.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Convolver {
    /// The operations.
    pub steps: Vec<CnnStep>,
    /// Where each step's output begins among an image's maps, and where the last one ends.
    pub bounds: Vec<usize>,
    /// Each step's working memory.
    pub scratch: Vec<ConvScratch>,
    /// The latest image, as numbers.
    pub image: Vec<f32>,
    divisor: f32,
}

impl Convolver {
    /// Pixels are divided by 255 if `scale_images` is set.
    pub fn new(spec: &CnnSpec, scale_images: bool) -> Self {
        let (steps, mut bounds, mut len) = (spec.steps(), vec![0], 0);
        for step in &steps {
            len = match step {
                CnnStep::Conv { conv, .. } => conv.output().elements(),
                CnnStep::Pool(pool) => pool.output().elements(),
                CnnStep::Relu | CnnStep::Add(_) => len,
            };
            bounds.push(bounds[bounds.len() - 1] + len);
        }
        Self {
            scratch: vec![ConvScratch::default(); steps.len()],
            image: vec![0.0; spec.pixels()],
            divisor: if scale_images { 255.0 } else { 1.0 },
            steps,
            bounds,
        }
    }

    /// How many numbers all of an image's maps have.
    pub fn maps_len(&self) -> usize {
        self.bounds[self.steps.len()]
    }

    /// Takes an image with the channels first.
    pub fn load(&mut self, pixels: &[u8]) {
        bytes_to_floats(pixels, self.divisor, &mut self.image);
    }

    /// Fills `maps` from an image, and returns the last. Panics on slices of the wrong length.
    pub fn forward<'a>(
        &mut self,
        mut parameters: &[f32],
        pixels: &[u8],
        maps: &'a mut [f32],
    ) -> &'a [f32] {
        self.load(pixels);
        let Self { steps, bounds, scratch, image, .. } = self;
        for (index, (step, scratch)) in steps.iter().zip(scratch).enumerate() {
            let (earlier, y) = maps[..bounds[index + 1]].split_at_mut(bounds[index]);
            let map = |number: usize| match number {
                0 => &image[..],
                _ => &earlier[bounds[number - 1]..bounds[number]],
            };
            let own = parameters.split_off(..step.parameters()).expect("they are all there");
            match *step {
                CnnStep::Conv { conv, .. } => conv.forward(own, map(index), y, scratch),
                CnnStep::Pool(pool) => pool.forward(map(index), y),
                CnnStep::Relu | CnnStep::Add(_) => y.copy_from_slice(map(index)),
            }
            match *step {
                CnnStep::Relu | CnnStep::Conv { relu: true, .. } => Activation::Relu.apply(y),
                CnnStep::Add(skipped) => add(y, map(skipped)),
                _ => {}
            }
        }
        &maps[bounds[steps.len() - 1]..]
    }
}
