//! Images and videos for TensorBoard.

use crate::log::value_error;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tolman::env::Picture;
use tolman::log::EncodedImage;
use tolman_plot::GifEncoder;

/// The size of a picture, within what GIF allows.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    height: u16,
    width: u16,
}

impl Size {
    pub(crate) fn new((height, width): (usize, usize)) -> PyResult<Self> {
        match (height.try_into(), width.try_into()) {
            (Ok(height @ 1..), Ok(width @ 1..)) => Ok(Self { height, width }),
            _ => Err(value_error(format!(
                "a picture must be 1 to 65,535 pixels high and wide, not {height} by {width}"
            ))),
        }
    }

    fn of(self, bytes: Vec<u8>) -> EncodedImage {
        EncodedImage { width: self.width.into(), height: self.height.into(), bytes }
    }
}

pub(crate) fn encode_png(size: Size, rgba: &[u8]) -> PyResult<EncodedImage> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, size.width.into(), size.height.into());
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header().map_err(value_error)?;
    writer.write_image_data(rgba).and_then(|()| writer.finish()).map_err(value_error)?;
    Ok(size.of(bytes))
}

pub(crate) fn encode_gif(
    size: Size,
    frames: &Bound<'_, PyAny>,
    fps: f64,
) -> PyResult<EncodedImage> {
    if !(fps.is_finite() && fps > 0.0) {
        return Err(value_error(format!("fps must be a positive number, not {fps}")));
    }
    let mut gif = GifEncoder::new(Vec::new(), fps).map_err(value_error)?;
    for rgba in frames.try_iter()? {
        let rgba = rgba?;
        let (pixels, _) = rgba.cast::<PyBytes>()?.as_bytes().as_chunks();
        let rgb = pixels.iter().flat_map(|&[r, g, b, _]| [r, g, b]).collect();
        let picture = Picture::new(size.width.into(), size.height.into(), rgb);
        gif.push(picture.map_err(value_error)?).map_err(value_error)?;
    }
    Ok(size.of(gif.finish().map_err(value_error)?))
}
