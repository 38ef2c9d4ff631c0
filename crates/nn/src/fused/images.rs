use std::cell::RefCell;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::Tensor;
use tolman_kernels::{Activation, add, bytes_to_floats, transpose};
use tolman_policy::{CnnSpec, CnnStep, Convolver};

use super::graph::{Input, record};
use super::lease::{Lease, fit};
use crate::Pixels;

thread_local! {
    static SPARE_MAPS: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// [`Pixels`] in host memory.
struct Images {
    packed: FlexTensor,
    row_bytes: usize,
    len: usize,
}

impl Images {
    fn of(pixels: &Pixels) -> Self {
        let packed = pixels.packed.clone().try_into_primitive::<Flex>().expect("a CPU tensor");
        Self {
            packed: packed.to_contiguous(),
            row_bytes: 4 * pixels.packed.dims()[1],
            len: pixels.len(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let bytes: &[u8] = bytemuck::cast_slice(self.packed.storage::<i32>());
        bytes.chunks_exact(self.row_bytes).map(|row| &row[..self.len])
    }
}

pub(crate) fn unpack(pixels: &Pixels) -> Tensor<2> {
    let mut numbers = vec![0.0; pixels.rows() * pixels.len()];
    for (row, image) in numbers.chunks_exact_mut(pixels.len()).zip(Images::of(pixels).iter()) {
        bytes_to_floats(image, pixels.divisor(), row);
    }
    crate::matrix(numbers, pixels.len(), &pixels.packed.device())
}

/// Each image passes through every step before the next begins, so its maps stay in the cache.
pub(crate) fn convolutions(spec: &CnnSpec, parameters: Tensor<1>, pixels: &Pixels) -> Tensor<2> {
    let (parameters, images) = (Input::new(parameters), Images::of(pixels));
    let (mut convolver, mut lease) = (Convolver::new(spec, pixels.scaled), Lease::new(&SPARE_MAPS));
    let (shape, len) = ([pixels.rows(), spec.dense().inputs()], convolver.maps_len());
    // Only a gradient needs the maps of every image.
    let kept = if parameters.is_tracked() { pixels.rows() } else { 1 };
    let (maps, mut output) =
        (fit(&mut lease.0, kept * len), Vec::with_capacity(shape[0] * shape[1]));
    for (row, image) in images.iter().enumerate() {
        let maps = &mut maps[row % kept * len..][..len];
        output.extend_from_slice(convolver.forward(&parameters.values, image, maps));
    }

    let weights = parameters.values.clone();
    record(vec![parameters], output, shape, move |gradient| {
        let (lease, mut backward) = (lease, Backward::new(convolver, &weights));
        let rows = lease.0.chunks_exact(len).zip(gradient.chunks_exact(shape[1]));
        images.iter().zip(rows).for_each(|(image, (maps, dy))| backward.add(image, maps, dy));
        vec![backward.of_parameters]
    })
}

struct Backward {
    convolver: Convolver,
    /// The parameters, with each convolution's weights transposed.
    transposed: Vec<f32>,
    of_parameters: Vec<f32>,
    of_maps: Vec<f32>,
}

impl Backward {
    fn new(convolver: Convolver, parameters: &[f32]) -> Self {
        let (mut transposed, mut start) = (parameters.to_vec(), 0);
        for step in &convolver.steps {
            if let CnnStep::Conv { conv, .. } = step {
                let weights = start..start + conv.dense().weights();
                transpose(&parameters[weights.clone()], conv.filters, &mut transposed[weights]);
            }
            start += step.parameters();
        }
        let (of_parameters, of_maps) = (vec![0.0; start], vec![0.0; convolver.maps_len()]);
        Self { convolver, transposed, of_parameters, of_maps }
    }

    /// Adds one image's share of the gradient, from that of its last map.
    fn add(&mut self, pixels: &[u8], maps: &[f32], gradient: &[f32]) {
        self.convolver.load(pixels);
        let Convolver { steps, bounds, scratch, image, .. } = &mut self.convolver;
        let (inner, last) = self.of_maps.split_at_mut(bounds[steps.len() - 1]);
        inner.fill(0.0);
        last.copy_from_slice(gradient);

        let mut end = self.of_parameters.len();
        for (index, step) in steps.iter().enumerate().rev() {
            // The image, which is map 0, lies elsewhere and gets no gradient.
            let place = |number: usize| bounds[number.saturating_sub(1)]..bounds[number];
            let (x, y) = (
                if index == 0 { &image[..] } else { &maps[place(index)] },
                &maps[place(index + 1)],
            );
            let (earlier, dy) = self.of_maps[..bounds[index + 1]].split_at_mut(bounds[index]);
            let own = end - step.parameters()..end;
            end = own.start;
            match *step {
                CnnStep::Relu | CnnStep::Conv { relu: true, .. } => {
                    Activation::Relu.backward(y, dy)
                }
                CnnStep::Add(skipped) => add(&mut earlier[place(skipped)], dy),
                _ => {}
            }
            let dx = &mut earlier[place(index)];
            match *step {
                CnnStep::Conv { conv, .. } => {
                    let scratch = &mut scratch[index];
                    conv.add_parameter_gradient(
                        x,
                        dy,
                        &mut self.of_parameters[own.clone()],
                        scratch,
                    );
                    if index > 0 {
                        let by_filter = &self.transposed[own][..conv.dense().weights()];
                        conv.add_input_gradient(by_filter, dy, dx, scratch);
                    }
                }
                CnnStep::Pool(pool) => pool.add_input_gradient(x, y, dy, dx),
                CnnStep::Relu | CnnStep::Add(_) => add(dx, dy),
            }
        }
    }
}
