//! Prepared observations on a device.

use std::ops::Range;

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use tolman_policy::fields;
use tolman_spaces::{Batch, Layout, Leaf, Plane};

use crate::host::indices;
use crate::{gather, matrix, ops};

/// Images of one size, a row each. They stay bytes, packed four to an integer because wgpu's
/// shaders have no smaller type.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Pixels {
    pub(crate) packed: Tensor<2, Int>,
    pub(crate) shape: [usize; 3],
    /// Whether networks see them divided by 255.
    pub(crate) scaled: bool,
}

impl Pixels {
    /// Sends images of these channels, height and width to a device. Panics on one of another size.
    pub fn new<'a>(
        images: impl ExactSizeIterator<Item = &'a [u8]>,
        shape: [usize; 3],
        scaled: bool,
        device: &Device,
    ) -> Self {
        let (rows, len) = (images.len(), shape.iter().product::<usize>());
        let mut words = vec![0i32; rows * len.div_ceil(4)];
        for (row, image) in words.chunks_exact_mut(len.div_ceil(4)).zip(images) {
            bytemuck::cast_slice_mut(row)[..len].copy_from_slice(image);
        }
        let data = TensorData::new(words, [rows, len.div_ceil(4)]);
        Self { packed: Tensor::from_data(data, (device, DType::I32)), shape, scaled }
    }

    pub(crate) fn rows(&self) -> usize {
        self.packed.dims()[0]
    }

    /// How many bytes an image has.
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn divisor(&self) -> f32 {
        if self.scaled { 255.0 } else { 1.0 }
    }
}

/// Rows of prepared observations, as networks take them. An action mask is left out.
#[derive(Clone, Debug)]
pub struct Observations {
    layout: Layout,
    /// Every field that is no image.
    floats: Option<Tensor<2>>,
    images: Vec<Pixels>,
}

/// One field of [`Observations`].
pub(crate) enum Field<'a> {
    /// Some columns of a matrix.
    Numbers(&'a Tensor<2>, Range<usize>),
    Image(&'a Pixels),
}

impl Field<'_> {
    pub fn numbers(self) -> Tensor<2> {
        match self {
            Self::Numbers(all, columns) => all.clone().narrow(1, columns.start, columns.len()),
            Self::Image(pixels) => ops::unpack(pixels),
        }
    }
}

impl Observations {
    /// Sends a batch, which must have a row, to a device. Networks will see pixels divided by 255
    /// if `scale_images` is set.
    pub fn new(prepared: &Batch, scale_images: bool, device: &Device) -> Self {
        let floats = prepared.planes().floats.to_vec();
        Self::with_floats(floats, prepared, 0..prepared.rows(), scale_images, device)
    }

    /// The same for some of its rows.
    pub fn of_rows(
        prepared: &Batch,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        scale_images: bool,
        device: &Device,
    ) -> Self {
        let (all, width) = (prepared.planes().floats, prepared.layout().widths().floats);
        Self::with_floats(gather(all, width, rows.clone()), prepared, rows, scale_images, device)
    }

    fn with_floats(
        floats: Vec<f32>,
        prepared: &Batch,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        scale_images: bool,
        device: &Device,
    ) -> Self {
        let (layout, width) = (prepared.layout(), prepared.layout().widths().floats);
        let image = |leaf: &Leaf| {
            let images =
                rows.clone().map(|row| &prepared.row(row).planes().bytes[leaf.range.clone()]);
            Pixels::new(images, image_shape(leaf), scale_images, device)
        };
        Self {
            floats: (width > 0).then(|| matrix(floats, width, device)),
            images: fields(layout).filter(|leaf| leaf.plane == Plane::Bytes).map(image).collect(),
            layout: layout.clone(),
        }
    }

    /// Some of its rows, picked on the device.
    #[doc(hidden)]
    pub fn select(&self, rows: &[usize]) -> Self {
        let pick = |pixels: &Pixels| {
            let rows = indices(rows, &pixels.packed.device());
            Pixels { packed: pixels.packed.clone().select(0, rows), ..*pixels }
        };
        Self {
            layout: self.layout.clone(),
            floats: self.floats.clone().map(|floats| crate::select_rows(floats, rows)),
            images: self.images.iter().map(pick).collect(),
        }
    }

    /// Every field's numbers, side by side.
    pub fn flat(&self) -> Tensor<2> {
        match &self.floats {
            Some(floats) if self.images.is_empty() => floats.clone(),
            _ => join(self.fields().map(|(_, field)| field.numbers())),
        }
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&Leaf, Field<'_>)> {
        let mut images = self.images.iter();
        fields(&self.layout).map(move |leaf| match (leaf.plane, &self.floats) {
            (Plane::Floats, Some(floats)) => (leaf, Field::Numbers(floats, leaf.range.clone())),
            _ => (leaf, Field::Image(images.next().expect("each image was sent"))),
        })
    }
}

pub(crate) fn image_shape(leaf: &Leaf) -> [usize; 3] {
    leaf.shape[..].try_into().expect("prepared bytes are images")
}

pub(crate) fn join(parts: impl Iterator<Item = Tensor<2>>) -> Tensor<2> {
    parts.reduce(ops::side_by_side).expect("a network reads at least one field")
}
