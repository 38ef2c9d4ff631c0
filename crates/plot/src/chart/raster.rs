//! A backend for plotters that draws smooth lines and text, which its own bitmap backend does not.

use std::convert::Infallible;

use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
    FontTransform,
};
use tiny_skia::{FillRule, LineJoin, Paint, Path, PathBuilder, Pixmap, Stroke, Transform};

use super::font;
use crate::{Error, Result};

type Drawn = Result<(), DrawingErrorKind<Infallible>>;

pub(super) struct Raster {
    pixmap: Pixmap,
    size: (u32, u32),
    /// From plotters' units to pixels.
    scale: Transform,
}

impl Raster {
    pub(super) fn new(size: (u32, u32), pixels_per_unit: f32) -> Result<Self> {
        let pixels = |units| (units as f32 * pixels_per_unit) as u32;
        let pixmap = Pixmap::new(pixels(size.0), pixels(size.1));
        let pixmap = pixmap.ok_or_else(|| Error::encode("it is too large"))?;
        Ok(Self { pixmap, size, scale: Transform::from_scale(pixels_per_unit, pixels_per_unit) })
    }

    /// The picture must have been painted all over, as the PNG has no transparency.
    pub(super) fn to_png(&self) -> Result<Vec<u8>, png::EncodingError> {
        let pixels = self.pixmap.data().as_chunks().0;
        let rgb: Vec<_> = pixels.iter().map(|&[r, g, b, _]| [r, g, b]).collect();
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.pixmap.width(), self.pixmap.height());
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(rgb.as_flattened())?;
        writer.finish()?;
        Ok(bytes)
    }

    fn shape(&mut self, path: Option<Path>, style: &impl BackendStyle, fill: bool) -> Drawn {
        let (Some(path), paint) = (path, paint(style.color())) else { return Ok(()) };
        if fill {
            self.pixmap.fill_path(&path, &paint, FillRule::Winding, self.scale, None);
        } else {
            let width = style.stroke_width() as f32;
            let stroke = Stroke { width, line_join: LineJoin::Round, ..Stroke::default() };
            self.pixmap.stroke_path(&path, &paint, &stroke, self.scale, None);
        }
        Ok(())
    }
}

fn paint(BackendColor { rgb: (r, g, b), alpha }: BackendColor) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(r, g, b, (255.0 * alpha).round() as u8);
    paint
}

fn path(points: impl IntoIterator<Item = BackendCoord>) -> Option<Path> {
    let mut points = points.into_iter().map(|(x, y)| (x as f32, y as f32));
    let mut path = PathBuilder::new();
    let (x, y) = points.next()?;
    path.move_to(x, y);
    points.for_each(|(x, y)| path.line_to(x, y));
    path.finish()
}

impl DrawingBackend for &mut Raster {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        self.size
    }

    fn ensure_prepared(&mut self) -> Drawn {
        Ok(())
    }

    fn present(&mut self) -> Drawn {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> Drawn {
        self.draw_rect((x, y), (x + 1, y + 1), &colour, true)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> Drawn {
        self.draw_path([from, to], style)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
        fill: bool,
    ) -> Drawn {
        self.shape(path([from, (to.0, from.1), to, (from.0, to.1), from]), style, fill)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        points: I,
        style: &S,
    ) -> Drawn {
        self.shape(path(points), style, false)
    }

    fn draw_circle<S: BackendStyle>(
        &mut self,
        (x, y): BackendCoord,
        radius: u32,
        style: &S,
        fill: bool,
    ) -> Drawn {
        self.shape(PathBuilder::from_circle(x as f32, y as f32, radius as f32), style, fill)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        corners: I,
        style: &S,
    ) -> Drawn {
        self.shape(path(corners), style, true)
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        (x, y): BackendCoord,
    ) -> Drawn {
        let size = style.size() / font::PLOTTERS_EM;
        let start = match style.anchor().h_pos {
            HPos::Left => 0.0,
            HPos::Center => -0.5,
            HPos::Right => -1.0,
        };
        // In ems, where the SVG backend puts the baseline.
        let baseline = match style.anchor().v_pos {
            VPos::Top => 0.76,
            VPos::Center => 0.27,
            VPos::Bottom => -0.27,
        };
        let degrees = match style.transform() {
            FontTransform::None => 0.0,
            FontTransform::Rotate90 => 90.0,
            FontTransform::Rotate180 => 180.0,
            FontTransform::Rotate270 => 270.0,
        };
        let place = Transform::from_translate(x as f32, y as f32)
            .pre_rotate(degrees)
            .pre_translate((start * font::width(text, size)) as f32, (baseline * size) as f32);
        font::outlines(text, size)
            .try_for_each(|letter| self.shape(letter.transform(place), &style.color(), true))
    }
}
