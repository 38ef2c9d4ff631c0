//! Perfect play at tic-tac-toe.

use std::sync::OnceLock;

use tolman_env::{EnvResult, Rng, Value, ValueMut};

use super::players::best_move;
use crate::board::{Board, Grid};

const GRIDS: usize = 3usize.pow(9);

/// The value of each grid for each player to move, worked out once, when it is first needed.
static VALUES: [[OnceLock<i32>; GRIDS]; 2] = [const { [const { OnceLock::new() }; GRIDS] }; 2];

pub(super) fn perfect(obs: Value<'_>, rng: &mut Rng, mut action: ValueMut<'_>) -> EnvResult {
    let grid = Grid::observed(obs)?;
    let scored = grid.open_moves().map(|cell| (cell, move_value(grid, cell, 0)));
    Ok(action.set_discrete(best_move(scored, rng)?)?)
}

/// 1 if the move wins against best play, 0 if it draws, and −1 if it loses.
fn move_value(mut grid: Grid, cell: usize, player: usize) -> i32 {
    if grid.place(cell, player).is_some() { 1 } else { -value(grid, 1 - player) }
}

fn value(grid: Grid, player: usize) -> i32 {
    let index = grid.cells().iter().fold(0, |index, &mark| 3 * index + usize::from(mark));
    *VALUES[player][index].get_or_init(|| {
        grid.open_moves().map(|cell| move_value(grid, cell, player)).max().unwrap_or(0)
    })
}
