use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, WIDTH};
use super::{BODY, GOAL, GUIDE, INK, SCENERY};
use crate::mini_breakout::{Bricks, Cell, LAST, SIDE};

const CELL: f64 = 26.0;
const LEFT: f64 = (WIDTH - CELL * SIDE as f64) / 2.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = TOP + CELL * SIDE as f64;

/// The bricks are green, and the ball is blue with a grey trail.
pub(crate) fn draw(
    bricks: &Bricks,
    paddle: usize,
    ball: Cell,
    trail: Cell,
    effort: f64,
) -> EnvResult<Option<Picture>> {
    let centre = |(row, column): Cell| {
        (LEFT + CELL * (column as f64 + 0.5), TOP + CELL * (row as f64 + 0.5))
    };
    Canvas::picture(|canvas| {
        canvas.block((LEFT - 4.0, TOP - 4.0), (WIDTH - LEFT + 4.0, BOTTOM + 4.0), 6.0, SCENERY);
        for (row, cells) in bricks.iter().enumerate() {
            for column in (0..SIDE).filter(|&column| cells[column]) {
                let (x, y) = centre((row, column));
                let half = 0.5 * CELL - 1.0;
                canvas.block((x - half, y - half), (x + half, y + half), 3.0, GOAL);
            }
        }
        let (x, y) = centre((LAST, paddle));
        canvas.block((x - 0.5 * CELL, y - 0.5 * CELL), (x + 0.5 * CELL, y), 4.0, INK);
        canvas.arrow(&[(x, BOTTOM + 15.0), (x + 0.7 * CELL * effort, BOTTOM + 15.0)]);
        canvas.disc(centre(trail), 0.2 * CELL, GUIDE);
        // A rim, since the ball can lie over a brick.
        canvas.disc(centre(ball), 0.42 * CELL, SCENERY);
        canvas.disc(centre(ball), 0.34 * CELL, BODY);
    })
}
