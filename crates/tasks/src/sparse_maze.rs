use tolman_env::{
    Env, EnvResult, Info, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use crate::action::choice;
use crate::pictures;

/// A row and a column, from the top left.
pub(crate) type Cell = (usize, usize);

pub(crate) const SIDE: usize = 11;
pub(crate) const EXIT: Cell = (SIDE - 1, SIDE - 1);
const PLAN: [&[u8; SIDE]; SIDE] = [
    b"...#.......",
    b".#.#.###.#.",
    b".#...#...#.",
    b".#####.###.",
    b"...#...#...",
    b"##.#.#####.",
    b"...#.#...#.",
    b".###.#.#.##",
    b".#.....#...",
    b".#.#####.#.",
    b".#.....#.#.",
];
/// Up, right, down and left.
const MOVES: [(isize, isize); 4] = [(-1, 0), (0, 1), (1, 0), (0, -1)];

pub(crate) fn is_open((row, column): Cell) -> bool {
    PLAN.get(row).and_then(|cells| cells.get(column)) == Some(&b'.')
}

/// Find the way through a fixed maze of 11 by 11 cells, from the top left to the bottom right.
///
/// The actions are up, right, down and left, and a move into a wall or the edge does nothing. The
/// observation is the column and the row, each scaled to run from −1 to 1. The only reward is 1 at
/// the goal, which terminates. The shortest path has 36 moves, and a uniformly random walk arrives
/// within 100 with a chance of 1.3e-7.
#[derive(Clone, Debug, Default)]
pub struct SparseMaze {
    cell: Cell,
    /// The latest action, only for pictures.
    tried: (isize, isize),
}

impl SparseMaze {
    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        let (row, column) = self.cell;
        Ok(obs.set(&[column, row].map(|index| 2.0 * index as f32 / (SIDE - 1) as f32 - 1.0))?)
    }
}

impl Env for SparseMaze {
    fn observation_space(&self) -> Space {
        Space::uniform_box(&[2], -1.0, 1.0)
    }

    fn action_space(&self) -> Space {
        Space::discrete(MOVES.len())
    }

    fn reset(&mut self, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        *self = Self::default();
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.tried = MOVES[choice(action, MOVES.len())?];
        let ((row, column), (down, right)) = (self.cell, self.tried);
        let next = row.checked_add_signed(down).zip(column.checked_add_signed(right));
        self.cell = next.filter(|&cell| is_open(cell)).unwrap_or(self.cell);
        self.observe(obs)?;
        let has_arrived = self.cell == EXIT;
        Ok(Step::new(has_arrived.into()).terminated_if(has_arrived))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", (self.cell == EXIT).into());
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::sparse_maze::draw(self.cell, self.tried)
    }

    fn frames_per_second(&self) -> f64 {
        10.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.cell)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let cell: Cell = decode_state(state)?;
        if !is_open(cell) {
            return Err(format!("the cell {cell:?} is a wall, or outside the maze").into());
        }
        *self = Self { cell, ..Self::default() };
        Ok(())
    }
}
