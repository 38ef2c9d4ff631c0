//! Observations in host memory.

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::Tensor;
use tolman_kernels::bytes_to_floats;
use tolman_policy::Field;

use crate::host::Host;
use crate::observations::Place;
use crate::{Pixels, matrix};

/// What keeps a [`Field`] alive until the backward pass.
pub(super) enum HostField {
    Columns { all: Host, first: usize, stride: usize },
    Image { packed: FlexTensor, stride: usize, divisor: f32 },
}

impl HostField {
    pub fn of(place: Place<'_>) -> Self {
        match place {
            Place::Columns(all, first) => {
                Self::Columns { all: Host::of(all), first, stride: all.dims()[1] }
            }
            Place::Image(pixels) => Self::Image {
                packed: words(pixels),
                stride: stride(pixels),
                divisor: pixels.divisor(),
            },
        }
    }

    pub fn field(&self) -> Field<'_> {
        match self {
            Self::Columns { all, first, stride } => Field::Floats(&all[*first..], *stride),
            Self::Image { packed, stride, divisor } => {
                Field::Pixels(bytes(packed), *stride, *divisor)
            }
        }
    }
}

fn words(pixels: &Pixels) -> FlexTensor {
    pixels.packed.clone().try_into_primitive::<Flex>().expect("a CPU tensor").to_contiguous()
}

fn bytes(words: &FlexTensor) -> &[u8] {
    bytemuck::cast_slice(words.storage::<i32>())
}

fn stride(pixels: &Pixels) -> usize {
    4 * pixels.packed.dims()[1]
}

pub(crate) fn unpack(pixels: &Pixels) -> Tensor<2> {
    let mut numbers = vec![0.0; pixels.rows() * pixels.len()];
    let words = words(pixels);
    for (row, image) in
        numbers.chunks_exact_mut(pixels.len()).zip(bytes(&words).chunks_exact(stride(pixels)))
    {
        bytes_to_floats(&image[..row.len()], pixels.divisor(), row);
    }
    matrix(numbers, pixels.len(), &pixels.packed.device())
}
