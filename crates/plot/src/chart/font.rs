//! Measuring, wrapping and outlining text in the embedded font. Sizes are the height of an em.

use std::sync::LazyLock;

use plotters::style::{FontDesc, FontFamily, FontStyle};
use tiny_skia::{Path, PathBuilder, Transform};
use ttf_parser::{Face, GlyphId, OutlineBuilder};

/// The sizes that plotters takes are this many ems.
pub(super) const PLOTTERS_EM: f64 = 1.24;

static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the embedded font is valid"));

/// The font for plotters. A viewer of the SVG that lacks it falls back on one no wider.
pub(super) fn sized(size: i32) -> FontDesc<'static> {
    let family = FontFamily::Name("DejaVu Sans, Verdana, sans-serif");
    FontDesc::new(family, PLOTTERS_EM * f64::from(size), FontStyle::Normal)
}

fn glyph(character: char) -> GlyphId {
    FACE.glyph_index(character).unwrap_or_default()
}

/// In ems. What the font lacks is mostly Chinese, Japanese or Korean, which is an em wide.
fn advance(character: char) -> f64 {
    let units = FACE.glyph_index(character).and_then(|glyph| FACE.glyph_hor_advance(glyph));
    units.map_or(1.0, |units| f64::from(units) / f64::from(FACE.units_per_em()))
}

pub(super) fn width(text: &str, size: f64) -> f64 {
    size * text.chars().map(advance).sum::<f64>()
}

/// Breaks a user's text into at most `max_lines` that fit `room`, with `…` if some is left over.
pub(super) fn wrap(text: &str, size: i32, room: i32, max_lines: usize) -> Vec<String> {
    let text = printable(text);
    let mut rest = text.trim();
    let mut lines = Vec::new();
    while !rest.is_empty() && lines.len() < max_lines {
        // Where the text overflows, after this many ems of something else.
        let overflow = |mut used: f64| {
            let found = rest.char_indices().find(|&(_, character)| {
                used += advance(character);
                used * f64::from(size) > f64::from(room)
            });
            found.map(|(end, _)| end)
        };
        let (end, mark) = match overflow(0.0) {
            None => (rest.len(), ""),
            Some(end) if lines.len() + 1 < max_lines => (rest[..end].rfind(' ').unwrap_or(end), ""),
            Some(end) => (overflow(advance('…')).unwrap_or(end), "…"),
        };
        lines.push(rest[..end].to_owned() + mark);
        rest = rest[end..].trim_start();
    }
    lines
}

/// Spells out, as Rust would, the characters that XML forbids or that show nothing.
fn printable(text: &str) -> String {
    let mut printable = String::new();
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// The shape of each letter, with the text starting at the origin on its baseline.
pub(super) fn outlines(text: &str, size: f64) -> impl Iterator<Item = Path> {
    let scale = size as f32 / f32::from(FACE.units_per_em());
    let mut x = 0.0;
    text.chars().filter_map(move |character| {
        let place = Transform::from_row(scale, 0.0, 0.0, -scale, x as f32, 0.0);
        x += size * advance(character);
        let mut pen = Pen(PathBuilder::new());
        FACE.outline_glyph(glyph(character), &mut pen)?;
        pen.0.finish()?.transform(place)
    })
}

struct Pen(PathBuilder);

impl OutlineBuilder for Pen {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}
