//! Moving numbers between the host and tensors.

use std::ops::Deref;

use burn::backend::flex::FlexTensor;
use burn::backend::{DispatchDevice, Flex};
use burn::tensor::{Device, Int, Tensor, TensorData};

use crate::gpu::read_back;

/// A matrix of row-major values.
pub fn matrix(values: Vec<f32>, columns: usize, device: &Device) -> Tensor<2> {
    let shape = [values.len() / columns, columns];
    tensor(TensorData::new(values, shape), device)
}

fn tensor<const D: usize>(data: TensorData, device: &Device) -> Tensor<D> {
    match device.as_dispatch() {
        // The usual way looks up the device's settings, under a lock.
        DispatchDevice::Flex(_) => Tensor::from_primitive::<Flex>(FlexTensor::from_data(data)),
        _ => Tensor::from_data(data, device),
    }
}

/// A matrix of one column.
pub fn column(values: Vec<f32>, device: &Device) -> Tensor<2> {
    matrix(values, 1, device)
}

pub(crate) fn vector(values: Vec<f32>, device: &Device) -> Tensor<1> {
    let shape = [values.len()];
    tensor(TensorData::new(values, shape), device)
}

/// A tensor's values in row-major order. On the CPU they are not copied.
pub fn read<const D: usize>(tensor: &Tensor<D>) -> impl Deref<Target = [f32]> + use<D> {
    Host::of(tensor)
}

/// Appends the values of some tensors, for all of which a GPU is waited on only once.
pub fn read_into<const D: usize>(
    values: &mut Vec<f32>,
    tensors: impl IntoIterator<Item = Tensor<D>>,
) {
    let mut waiting = Vec::new();
    for tensor in tensors {
        let start = values.len();
        if is_cpu(&tensor.device()) {
            values.extend_from_slice(&Host::of(&tensor));
        } else {
            values.resize(start + tensor.shape().num_elements(), 0.0);
            waiting.push((start..values.len(), tensor.flatten(0, D - 1)));
        }
    }
    if !waiting.is_empty() {
        let (places, tensors): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        for (place, data) in places.into_iter().zip(read_back(tensors)) {
            values[place].copy_from_slice(&Host::from_data(data));
        }
    }
}

/// A tensor's first value.
pub fn scalar<const D: usize>(tensor: &Tensor<D>) -> f32 {
    Host::of(tensor)[0]
}

pub(crate) fn indices(rows: &[usize], device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(
        TensorData::new(rows.iter().map(|&row| row as i32).collect(), [rows.len()]),
        device,
    )
}

/// Some rows of a matrix. Gradients pass through.
pub fn select_rows(matrix: Tensor<2>, rows: &[usize]) -> Tensor<2> {
    if rows.iter().copied().eq(0..matrix.dims()[0]) {
        return matrix;
    }
    let rows = indices(rows, &matrix.device());
    matrix.select(0, rows)
}

/// Copies some rows of a row-major matrix that is `width` wide.
pub fn gather(all: &[f32], width: usize, rows: impl ExactSizeIterator<Item = usize>) -> Vec<f32> {
    // A call to `memcpy` would take longer than a narrow row's copy.
    fn narrow<const WIDTH: usize>(all: &[f32], rows: impl Iterator<Item = usize>) -> Vec<f32> {
        let all = all.as_chunks::<WIDTH>().0;
        rows.map(|row| all[row]).collect::<Vec<_>>().into_flattened()
    }
    match width {
        1 => narrow::<1>(all, rows),
        2 => narrow::<2>(all, rows),
        3 => narrow::<3>(all, rows),
        4 => narrow::<4>(all, rows),
        _ => {
            let mut some = Vec::with_capacity(rows.len() * width);
            rows.for_each(|row| some.extend_from_slice(&all[row * width..][..width]));
            some
        }
    }
}

/// Whether tensors on a device can be read without waiting.
pub fn is_cpu(device: &Device) -> bool {
    matches!(device.clone().without_autodiff().as_dispatch(), DispatchDevice::Flex(_))
}

/// A contiguous tensor in host memory, readable as a slice.
#[derive(Clone, Debug)]
pub(crate) struct Host(FlexTensor);

impl Host {
    pub fn of<const D: usize>(tensor: &Tensor<D>) -> Self {
        match tensor.clone().without_autodiff().try_into_primitive::<Flex>() {
            Ok(primitive) => Self::from(primitive),
            Err(_) => Self::from_data(read_back([tensor.clone().flatten(0, D - 1)]).remove(0)),
        }
    }

    fn from_data(data: TensorData) -> Self {
        Self(FlexTensor::from_data(data))
    }

    /// Takes an untracked tensor that is on the CPU.
    pub fn take<const D: usize>(tensor: Tensor<D>) -> Self {
        tensor.without_autodiff().try_into_primitive::<Flex>().expect("a CPU tensor").into()
    }

    /// It is copied first only if something else still holds it.
    pub fn as_mut_slice(&mut self) -> &mut [f32] {
        self.0.storage_mut()
    }

    pub fn into_tensor(self) -> Tensor<1> {
        Tensor::from_primitive::<Flex>(self.0)
    }
}

impl From<FlexTensor> for Host {
    fn from(primitive: FlexTensor) -> Self {
        let is_whole = primitive.is_contiguous()
            && primitive.storage::<f32>().len() == primitive.layout().num_elements();
        // `to_contiguous` would clone even one that is.
        Self(if is_whole { primitive } else { primitive.to_contiguous() })
    }
}

impl Deref for Host {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.storage()
    }
}
