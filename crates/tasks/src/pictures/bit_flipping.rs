use std::f64::consts::TAU;

use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{ACTION, BODY, Colour, GOAL, GOAL_AREA, INK, LIMB, PAPER};

const MARGIN: f64 = 12.0;
/// The height of a row, in widths of a tile: a tile of the goal, one of the state, and a gap.
const ROW: f64 = 3.2;

/// Each bit lies under its goal, blue if they agree and orange if not. Long strings wrap.
pub(crate) fn draw(bits: &[u8], goal: &[u8], flipped: Option<usize>) -> EnvResult<Option<Picture>> {
    let rows = |columns: usize| bits.len().div_ceil(columns);
    // One more column holds the flags.
    let tile_width = |columns: usize| {
        let across = (WIDTH - 2.0 * MARGIN) / (columns + 1) as f64;
        across.min((HEIGHT - 2.0 * MARGIN) / (ROW * rows(columns) as f64)).min(48.0)
    };
    let widest = (1..=bits.len()).max_by(|&a, &b| tile_width(a).total_cmp(&tile_width(b)));
    let columns = widest.unwrap_or(1);
    let size = tile_width(columns);
    let left = (WIDTH - size * (columns as f64 - 2.0)) / 2.0;
    let top = (HEIGHT - size * (ROW * (rows(columns) - 1) as f64 + 1.2)) / 2.0;

    Canvas::picture(|canvas| {
        for (index, (&bit, &wanted)) in bits.iter().zip(goal).enumerate() {
            let x = left + size * (index % columns) as f64;
            let y = top + size * ROW * (index / columns) as f64;
            if index % columns == 0 {
                canvas.flag((x - 1.2 * size, y + 0.4 * size), 0.8 * size);
            }
            tile(canvas, (x, y), size, wanted, [GOAL_AREA, GOAL]);
            let colours = if bit == wanted { [BODY, PAPER] } else { [LIMB, INK] };
            tile(canvas, (x, y + 1.2 * size), size, bit, colours);
            if flipped == Some(index) {
                let pointer = [(0.0, 1.85), (0.25, 2.2), (-0.25, 2.2)];
                canvas.polygon(&pointer.map(|(dx, dy)| (x + dx * size, y + dy * size)), ACTION);
            }
        }
    })
}

/// A digit on a ground, in the two colours.
fn tile(canvas: &mut Canvas, (x, y): Point, size: f64, bit: u8, [ground, ink]: [Colour; 2]) {
    let at = |(dx, dy): Point| (x + dx * size, y + dy * size);
    canvas.block(at((-0.44, -0.54)), at((0.44, 0.54)), 0.12 * size, ground);
    let oval = |part| (TAU * f64::from(part) / 24.0).sin_cos();
    let digit: Vec<_> = match bit {
        0 => (0..=24).map(oval).map(|(sin, cos)| at((0.17 * sin, 0.28 * cos))).collect(),
        _ => [(-0.12, -0.16), (0.04, -0.28), (0.04, 0.28)].map(at).into(),
    };
    canvas.line(&digit, 0.1 * size, ink);
}
