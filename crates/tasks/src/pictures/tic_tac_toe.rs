use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{ACTION, BODY, INK, LIMB, SCENERY};
use crate::board::{Board, Grid, MARKS};
use crate::games::BoardGame;

const CELL: f64 = 90.0;

/// The first player's crosses are blue, and the second's rings orange. The latest cell has a frame.
pub(crate) fn draw(game: &BoardGame<Grid>) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        for (cell, &mark) in game.board.cells().iter().enumerate() {
            let (x, y) = centre(cell);
            if game.latest_move() == Some(cell) {
                canvas.block((x - 45.0, y - 45.0), (x + 45.0, y + 45.0), 14.0, ACTION);
            }
            canvas.block((x - 41.0, y - 41.0), (x + 41.0, y + 41.0), 10.0, SCENERY);
            if mark == MARKS[0] {
                for lean in [-21.0, 21.0] {
                    canvas.line(&[(x - lean, y - 21.0), (x + lean, y + 21.0)], 10.0, BODY);
                }
            } else if mark == MARKS[1] {
                canvas.disc((x, y), 29.0, LIMB);
                canvas.disc((x, y), 19.0, SCENERY);
            }
        }
        if let Some(line) = game.winning_line() {
            canvas.line(&line.map(centre), 6.0, INK);
        }
    })
}

fn centre(cell: usize) -> Point {
    let (row, column) = ((cell / Grid::COLUMNS) as f64, (cell % Grid::COLUMNS) as f64);
    (WIDTH / 2.0 + CELL * (column - 1.0), HEIGHT / 2.0 + CELL * (row - 1.0))
}
