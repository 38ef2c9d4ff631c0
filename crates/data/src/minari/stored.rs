//! Arrays as the files hold them, and their way into a batch.

use arrow_array::types::{ArrowPrimitiveType, Float16Type};
use arrow_schema::DataType;
use tolman_spaces::{Batch, Leaf, Plane};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::Attempt;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

pub enum Stored {
    /// The elements of all rows, in this machine's byte order.
    Numbers(DataType, Vec<u8>),
    /// An image for each row.
    Jpegs(Vec<Vec<u8>>),
}

impl Stored {
    /// Writes one leaf of every row.
    pub fn copy_to(&self, leaf: &Leaf, batch: &mut Batch) -> Attempt<()> {
        let (kind, bytes) = match self {
            Self::Numbers(kind, bytes) => (kind, bytes),
            Self::Jpegs(images) => {
                return images.iter().enumerate().try_for_each(|(row, image)| {
                    decode_jpeg(image, leaf, batch, row)
                        .map_err(|error| format!("image {row}: {error}").into())
                });
            }
        };
        macro_rules! convert {
            ($type:ty) => {
                convert(bytes, |element| <$type>::from_ne_bytes(element).into(), leaf, batch)
            };
        }
        match kind {
            // Pixels are too many to convert one by one, and 64 bits do not fit through an `f64`.
            DataType::UInt8 if leaf.plane == Plane::Bytes => {
                for (row, pixels) in bytes.chunks_exact(leaf.range.len()).enumerate() {
                    batch.row_mut(row).into_planes().bytes[leaf.range.clone()]
                        .copy_from_slice(pixels);
                }
                Ok(())
            }
            DataType::Int64 if leaf.plane == Plane::Ints => {
                for (row, elements) in
                    bytes.as_chunks().0.chunks_exact(leaf.range.len()).enumerate()
                {
                    let place = &mut batch.row_mut(row).into_planes().ints[leaf.range.clone()];
                    place
                        .iter_mut()
                        .zip(elements)
                        .for_each(|(to, from)| *to = i64::from_ne_bytes(*from));
                }
                Ok(())
            }
            DataType::UInt8 => convert!(u8),
            DataType::UInt16 => convert!(u16),
            DataType::UInt32 => convert!(u32),
            DataType::UInt64 => convert(bytes, |x| u64::from_ne_bytes(x) as f64, leaf, batch),
            DataType::Int8 => convert!(i8),
            DataType::Int16 => convert!(i16),
            DataType::Int32 => convert!(i32),
            DataType::Int64 => convert(bytes, |x| i64::from_ne_bytes(x) as f64, leaf, batch),
            DataType::Float16 => convert!(Half),
            DataType::Float32 => convert!(f32),
            DataType::Float64 => convert!(f64),
            _ => Err(format!("it holds {kind}, not numbers").into()),
        }
    }
}

fn convert<const SIZE: usize>(
    bytes: &[u8],
    number: impl Fn([u8; SIZE]) -> f64,
    leaf: &Leaf,
    batch: &mut Batch,
) -> Attempt<()> {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    for (row, elements) in bytes.as_chunks().0.chunks_exact(leaf.range.len()).enumerate() {
        let mut value = batch.row_mut(row);
        for (index, number) in elements.iter().copied().map(&number).enumerate() {
            let fits = match leaf.plane {
                Plane::Floats => true,
                Plane::Bytes => f64::from(number as u8) == number,
                Plane::Ints => number.fract() == 0.0 && number.abs() < EXACT,
            };
            if !fits {
                return Err(format!("{number} in row {row} does not fit {}", leaf.space).into());
            }
            value.set_element(leaf, index, number);
        }
    }
    Ok(())
}

fn decode_jpeg(image: &[u8], leaf: &Leaf, batch: &mut Batch, row: usize) -> Attempt<()> {
    let (height, width, colours) = match (leaf.plane, &leaf.shape[..]) {
        (Plane::Bytes, &[height, width]) => (height, width, ColorSpace::Luma),
        (Plane::Bytes, &[height, width, 3]) => (height, width, ColorSpace::RGB),
        _ => return Err(format!("{} is no image", leaf.space).into()),
    };
    // A lenient decoder would paint what is missing grey.
    let options = DecoderOptions::default().set_strict_mode(true).jpeg_set_out_colorspace(colours);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(image), options);
    decoder.decode_headers()?;
    match decoder.info().map(|info| (usize::from(info.height), usize::from(info.width))) {
        Some(size) if size == (height, width) => {}
        _ => return Err(format!("it is not {height} pixels high and {width} wide").into()),
    }
    Ok(decoder.decode_into(&mut batch.row_mut(row).into_planes().bytes[leaf.range.clone()])?)
}
