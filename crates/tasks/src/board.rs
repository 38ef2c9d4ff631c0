//! Boards on which two players race to make a line.

use tolman_env::spaces::ACTION_MASK;
use tolman_env::{EnvResult, Space, Value, ValueMut};

pub(crate) const EMPTY: u8 = 0;
/// What each of the two players leaves in a cell.
pub(crate) const MARKS: [u8; 2] = [1, 2];
/// The size of the largest board, for buffers on the stack.
pub(crate) const MAX_CELLS: usize = 42;

/// The cells at the two ends of a winning line.
pub(crate) type Line = [usize; 2];

/// A player is 0 or 1, and a cell is an index into [`cells`](Self::cells).
pub(crate) trait Board: Copy + Default {
    const ROWS: usize;
    const COLUMNS: usize;
    /// How many marks in a line win.
    const LINE: usize;
    /// How many choices the action has.
    const MOVES: usize;

    /// Row by row, in the order of the observation.
    fn cells(&self) -> &[u8];

    fn cells_mut(&mut self) -> &mut [u8];

    /// The cell that a choice below `MOVES` would fill, if it is legal.
    fn target(&self, choice: usize) -> Option<usize>;

    fn observation_space() -> Space {
        Space::dict([
            (ACTION_MASK, Space::multi_binary(&[Self::MOVES])),
            ("board", Space::multi_binary(&[2, Self::ROWS, Self::COLUMNS])),
        ])
    }

    fn open_moves(&self) -> impl Iterator<Item = usize> + Clone {
        (0..Self::MOVES).filter(|&choice| self.target(choice).is_some())
    }

    fn is_full(&self) -> bool {
        self.open_moves().next().is_none()
    }

    /// Marks a cell, and returns the line that this completes, if any.
    fn place(&mut self, cell: usize, player: usize) -> Option<Line> {
        self.cells_mut()[cell] = MARKS[player];
        let own_cell = |up: isize, right: isize| {
            let row = (cell / Self::COLUMNS).checked_add_signed(up)?;
            let column = (cell % Self::COLUMNS).checked_add_signed(right)?;
            let index = row * Self::COLUMNS + column;
            (column < Self::COLUMNS && *self.cells().get(index)? == MARKS[player]).then_some(index)
        };
        // How many more own marks follow in one direction, and the last of them.
        let run = |up: isize, right: isize| {
            let cells = (1isize..).map_while(|far| own_cell(far * up, far * right));
            cells.fold((0, cell), |(count, _), end| (count + 1, end))
        };
        [(0, 1), (1, 0), (1, 1), (1, -1)].into_iter().find_map(|(up, right)| {
            let ((behind, from), (ahead, to)) = (run(-up, -right), run(up, right));
            (behind + 1 + ahead >= Self::LINE).then_some([from, to])
        })
    }

    /// Writes the player's own marks, then the other's, and the legal moves.
    fn observe(&self, player: usize, mut obs: ValueMut<'_>) -> EnvResult {
        let cells = self.cells();
        let mut planes = [0u8; 2 * MAX_CELLS];
        for (index, &mark) in cells.iter().enumerate() {
            planes[index] = u8::from(mark == MARKS[player]);
            planes[cells.len() + index] = u8::from(mark == MARKS[1 - player]);
        }
        obs.field("board")?.set(&planes[..2 * cells.len()])?;
        let mut mask = [0u8; MAX_CELLS];
        self.open_moves().for_each(|choice| mask[choice] = 1);
        Ok(obs.field(ACTION_MASK)?.set(&mask[..Self::MOVES])?)
    }

    /// The board in an observation, with the observer as player 0.
    fn observed(obs: Value<'_>) -> EnvResult<Self> {
        let planes = obs.field("board")?.get::<u8>()?;
        let (found, cells) = (planes.len(), Self::ROWS * Self::COLUMNS);
        if found != 2 * cells {
            return Err(format!("the board has {found} entries, but needs {}", 2 * cells).into());
        }
        let mut board = Self::default();
        for (index, cell) in board.cells_mut().iter_mut().enumerate() {
            *cell = match (planes[index], planes[cells + index]) {
                (0, 0) => EMPTY,
                (1, 0) => MARKS[0],
                (0, 1) => MARKS[1],
                _ => return Err(format!("cell {index} is neither empty nor one player's").into()),
            };
        }
        Ok(board)
    }
}

/// Connect Four's board. Row 0 is the lowest, and a move is a column.
pub(crate) type Rack = [[u8; 7]; 6];

impl Board for Rack {
    const ROWS: usize = 6;
    const COLUMNS: usize = 7;
    const LINE: usize = 4;
    const MOVES: usize = Self::COLUMNS;

    fn cells(&self) -> &[u8] {
        self.as_flattened()
    }

    fn cells_mut(&mut self) -> &mut [u8] {
        self.as_flattened_mut()
    }

    fn target(&self, column: usize) -> Option<usize> {
        let row = self.iter().position(|row| row[column] == EMPTY)?;
        (self[Self::ROWS - 1][column] == EMPTY).then_some(row * Self::COLUMNS + column)
    }
}

/// Tic-tac-toe's board. Row 0 is the highest, and a move is a cell.
pub(crate) type Grid = [[u8; 3]; 3];

impl Board for Grid {
    const ROWS: usize = 3;
    const COLUMNS: usize = 3;
    const LINE: usize = 3;
    const MOVES: usize = 9;

    fn cells(&self) -> &[u8] {
        self.as_flattened()
    }

    fn cells_mut(&mut self) -> &mut [u8] {
        self.as_flattened_mut()
    }

    fn target(&self, cell: usize) -> Option<usize> {
        (self.cells()[cell] == EMPTY).then_some(cell)
    }
}
