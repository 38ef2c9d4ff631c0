use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{BODY, GOAL, GOAL_AREA, INK, SCENERY};
use crate::sparse_maze::{Cell, EXIT, SIDE, is_open};

const CELL: f64 = 24.0;

fn centre((row, column): Cell) -> Point {
    let offset = |index| CELL * (index as f64 - (SIDE / 2) as f64);
    (WIDTH / 2.0 + offset(column), HEIGHT / 2.0 + offset(row))
}

fn square(centre: Point, half: f64) -> [Point; 4] {
    [(-half, -half), (half, -half), (half, half), (-half, half)]
        .map(|(x, y)| (centre.0 + x, centre.1 + y))
}

/// The arrow shows the move that was tried, even if a wall stopped it.
pub(crate) fn draw(cell: Cell, (down, right): (isize, isize)) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        canvas.polygon(&square((WIDTH / 2.0, HEIGHT / 2.0), CELL * SIDE as f64 / 2.0 + 6.0), INK);
        let cells = (0..SIDE).flat_map(|row| (0..SIDE).map(move |column| (row, column)));
        for open in cells.filter(|&cell| is_open(cell)) {
            canvas.polygon(&square(centre(open), CELL / 2.0), SCENERY);
        }
        canvas.disc(centre(EXIT), 0.45 * CELL, GOAL);
        canvas.disc(centre(EXIT), 0.45 * CELL - 2.0, GOAL_AREA);
        let (x, y) = centre(cell);
        let reach = 0.55 * CELL;
        canvas.arrow(&[(x, y), (x + reach * right as f64, y + reach * down as f64)]);
        canvas.disc((x, y), 0.3 * CELL, BODY);
    })
}
