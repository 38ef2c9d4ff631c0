//! Prepared observations on a device.

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use tolman_policy::{divisor, fields};
use tolman_spaces::{Batch, Layout, Leaf, Plane};

use crate::host::indices;
use crate::{gather, matrix, ops};

/// Images of one size, a row each. They stay bytes, packed four to an integer because wgpu's
/// shaders have no smaller type.
#[derive(Clone, Debug)]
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
        let rows = images.len();
        let len = shape.iter().product::<usize>();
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
        divisor(self.scaled)
    }
}

/// Rows of prepared observations, as networks take them. An action mask is left out.
#[derive(Clone, Debug)]
pub struct Observations {
    layout: Layout,
    rows: usize,
    /// Every field that is no image.
    floats: Option<Tensor<2>>,
    images: Vec<Pixels>,
}

/// Where one field of [`Observations`] lies.
pub(crate) enum Place<'a> {
    /// In a matrix, from this column on.
    Columns(&'a Tensor<2>, usize),
    Image(&'a Pixels),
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
        let all = prepared.planes().floats;
        let width = prepared.layout().widths().floats;
        Self::with_floats(gather(all, width, rows.clone()), prepared, rows, scale_images, device)
    }

    fn with_floats(
        floats: Vec<f32>,
        prepared: &Batch,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        scale_images: bool,
        device: &Device,
    ) -> Self {
        let layout = prepared.layout();
        let width = prepared.layout().widths().floats;
        let image = |leaf: &Leaf| {
            let images =
                rows.clone().map(|row| &prepared.row(row).planes().bytes[leaf.range.clone()]);
            Pixels::new(images, image_shape(leaf), scale_images, device)
        };
        Self {
            rows: rows.len(),
            floats: (width > 0).then(|| matrix(floats, width, device)),
            images: fields(layout).filter(|leaf| leaf.plane == Plane::Bytes).map(image).collect(),
            layout: layout.clone(),
        }
    }

    /// Some of its rows, picked on the device.
    pub fn select(&self, rows: &[usize]) -> Self {
        if rows.iter().copied().eq(0..self.rows) {
            return self.clone();
        }
        let pick = |pixels: &Pixels| {
            let rows = indices(rows, &pixels.packed.device());
            Pixels { packed: pixels.packed.clone().select(0, rows), ..*pixels }
        };
        Self {
            layout: self.layout.clone(),
            rows: rows.len(),
            floats: self.floats.clone().map(|floats| crate::select_rows(floats, rows)),
            images: self.images.iter().map(pick).collect(),
        }
    }

    pub(crate) fn on_cpu(&self) -> Self {
        let cpu = Device::flex();
        let moved =
            |pixels: &Pixels| Pixels { packed: pixels.packed.clone().to_device(&cpu), ..*pixels };
        Self {
            layout: self.layout.clone(),
            rows: self.rows,
            floats: self.floats.clone().map(|floats| floats.to_device(&cpu)),
            images: self.images.iter().map(moved).collect(),
        }
    }

    /// How many observations there are.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn device(&self) -> Device {
        self.floats.as_ref().map_or_else(|| self.images[0].packed.device(), Tensor::device)
    }

    /// The layout of the batch that they came from.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Every field's numbers, side by side.
    pub fn flat(&self) -> Tensor<2> {
        match &self.floats {
            Some(floats) if self.images.is_empty() => floats.clone(),
            _ => join((0..fields(&self.layout).count()).map(|index| self.field(index))),
        }
    }

    /// The numbers of one of the [`fields`]. Panics if there is no such field.
    pub fn field(&self, index: usize) -> Tensor<2> {
        match self.places().nth(index).expect("the observation has the field") {
            (leaf, Place::Columns(all, first)) => all.clone().narrow(1, first, leaf.range.len()),
            (_, Place::Image(pixels)) => ops::unpack(pixels),
        }
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = (&Leaf, Place<'_>)> {
        let mut images = self.images.iter();
        fields(&self.layout).map(move |leaf| match (leaf.plane, &self.floats) {
            (Plane::Floats, Some(floats)) => (leaf, Place::Columns(floats, leaf.range.start)),
            _ => (leaf, Place::Image(images.next().expect("each image was sent"))),
        })
    }
}

fn image_shape(leaf: &Leaf) -> [usize; 3] {
    leaf.shape[..].try_into().expect("prepared bytes are images")
}

pub(crate) fn join(parts: impl Iterator<Item = Tensor<2>>) -> Tensor<2> {
    parts.reduce(ops::side_by_side).expect("there is at least one part")
}
