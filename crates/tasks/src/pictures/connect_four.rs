use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, WIDTH};
use super::{ACTION, BODY, GUIDE, LIMB, PAPER};
use crate::connect_four::{Board, COLUMNS, ROWS};

const CELL: f64 = 42.0;

/// The agent's discs are blue, and the opponent's orange.
pub(crate) fn draw(board: &Board, played: Option<usize>) -> EnvResult<Option<Picture>> {
    let left = (WIDTH - CELL * COLUMNS as f64) / 2.0;
    let top = (HEIGHT - CELL * ROWS as f64) / 2.0;
    Canvas::picture(|canvas| {
        canvas.block(
            (left - 4.0, top - 4.0),
            (WIDTH - left + 4.0, HEIGHT - top + 4.0),
            12.0,
            GUIDE,
        );
        if let Some(x) = played.map(|column| left + CELL * (column as f64 + 0.5)) {
            canvas.polygon(&[(x - 9.0, top - 20.0), (x + 9.0, top - 20.0), (x, top - 7.0)], ACTION);
        }
        for (row, cells) in board.iter().rev().enumerate() {
            for (column, &owner) in cells.iter().enumerate() {
                let centre = (left + CELL * (column as f64 + 0.5), top + CELL * (row as f64 + 0.5));
                canvas.disc(centre, 0.4 * CELL, [PAPER, BODY, LIMB][usize::from(owner.min(2))]);
            }
        }
    })
}
