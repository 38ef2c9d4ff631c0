//! Learning curves as SVG or PNG.

mod axis;
mod figure;
mod font;
mod raster;
mod summary;

use std::path::Path;

use plotters::prelude::{IntoDrawingArea, SVGBackend};

use self::figure::{Figure, UNIT};
use self::raster::Raster;
use crate::{Curve, Error, Result, output};

/// The words around a plot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlotOptions {
    /// A line above the plot.
    pub title: Option<String>,
    /// What the horizontal axis measures.
    pub x_label: String,
    /// What the vertical axis measures.
    pub y_label: String,
}

impl PlotOptions {
    /// A plot of this quantity against environment steps, with no title.
    pub fn new(y_label: impl Into<String>) -> Self {
        Self { title: None, x_label: "Environment steps".into(), y_label: y_label.into() }
    }
}

/// Draws up to 100 curves to `path`, as SVG or PNG by its extension.
///
/// If anything fails, `path` is left as it was.
pub fn plot(curves: &[Curve], options: &PlotOptions, path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let extension = output::extension(path, &["svg", "png"])?;
    let figure = Figure::new(curves, options)?;
    let bytes = if extension == "svg" { to_svg(&figure)? } else { to_png(&figure)? };
    Ok(tolman_store::write_bytes(path, &bytes)?)
}

fn to_svg(figure: &Figure) -> Result<Vec<u8>> {
    let mut svg = String::new();
    let (width, height) = figure.size();
    let page = SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area();
    figure.draw(page).map_err(Error::encode)?;
    // The backend takes a unit for a pixel, and would leave spikes at sharp corners.
    let size = |unit| format!(r#"width="{}" height="{}""#, width / unit, height / unit);
    let wanted = format!(r#"{} stroke-linejoin="round""#, size(UNIT as u32));
    Ok(svg.replacen(&size(1), &wanted, 1).into_bytes())
}

fn to_png(figure: &Figure) -> Result<Vec<u8>> {
    // Twice the SVG's size, to stay sharp on dense screens.
    let mut raster = Raster::new(figure.size(), 2.0 / UNIT as f32)?;
    figure.draw((&mut raster).into_drawing_area()).map_err(Error::encode)?;
    raster.to_png().map_err(Error::encode)
}
