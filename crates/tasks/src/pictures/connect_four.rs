use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{ACTION, BODY, GUIDE, INK, LIMB, PAPER};
use crate::board::{Board, Rack};
use crate::games::BoardGame;

const CELL: f64 = 42.0;
const LEFT: f64 = (WIDTH - CELL * Rack::COLUMNS as f64) / 2.0;
const TOP: f64 = (HEIGHT - CELL * Rack::ROWS as f64) / 2.0;

/// The agent's discs are blue, and the opponent's orange.
pub(crate) fn draw(board: &Rack, played: Option<usize>) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| rack(canvas, board, played))
}

/// The first player's discs are blue, and the latest disc has a dot.
pub(crate) fn draw_duel(game: &BoardGame<Rack>) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        rack(canvas, &game.board, game.latest_move());
        if let Some(line) = game.winning_line() {
            canvas.line(&line.map(centre), 6.0, INK);
        }
        if let Some(cell) = game.filled {
            canvas.disc(centre(cell), 8.0, PAPER);
            canvas.disc(centre(cell), 5.0, ACTION);
        }
    })
}

fn rack(canvas: &mut Canvas, board: &Rack, played: Option<usize>) {
    canvas.block((LEFT - 4.0, TOP - 4.0), (WIDTH - LEFT + 4.0, HEIGHT - TOP + 4.0), 12.0, GUIDE);
    if let Some((x, _)) = played.map(centre) {
        canvas.polygon(&[(x - 9.0, TOP - 20.0), (x + 9.0, TOP - 20.0), (x, TOP - 7.0)], ACTION);
    }
    for (cell, &owner) in board.cells().iter().enumerate() {
        canvas.disc(centre(cell), 0.4 * CELL, [PAPER, BODY, LIMB][usize::from(owner.min(2))]);
    }
}

fn centre(cell: usize) -> Point {
    let (row, column) = (cell / Rack::COLUMNS, cell % Rack::COLUMNS);
    (LEFT + CELL * (column as f64 + 0.5), HEIGHT - TOP - CELL * (row as f64 + 0.5))
}
