//! A Connect Four player that looks ahead by negamax, with alpha-beta pruning.

use tolman_env::{EnvResult, Rng, Script, Value, ValueMut};

use super::players::best_move;
use crate::board::{Board, MARKS, Rack};

const MAX_PLIES: i32 = 8;
/// The best moves tend to be central, and trying them first prunes the most.
const CENTRE_FIRST: [usize; Rack::COLUMNS] = [3, 2, 4, 1, 5, 0, 6];

// What the heuristic pays for a disc in the centre column, and for an open window of four cells.
const CENTRE_DISC: i32 = 3;
const TWO_IN_A_WINDOW: i32 = 2;
const THREE_IN_A_WINDOW: i32 = 5;
/// More than the heuristic can ever give.
const WIN: i32 = 10_000;
const INFINITY: i32 = 2 * WIN;

/// The bits of a column. One spare bit above it keeps lines from running into the next.
const STRIDE: usize = Rack::ROWS + 1;
/// The shifts to the next cell up, to the right, and along the two diagonals.
const DIRECTIONS: [usize; 4] = [1, STRIDE, STRIDE + 1, STRIDE - 1];
const FIRST_COLUMN: u64 = (1 << Rack::ROWS) - 1;
const LOWEST_ROW: u64 = ((1 << (STRIDE * Rack::COLUMNS)) - 1) / ((1 << STRIDE) - 1);
const ALL_CELLS: u64 = FIRST_COLUMN * LOWEST_ROW;
const CENTRE_COLUMN: u64 = FIRST_COLUMN << (STRIDE * (Rack::COLUMNS / 2));

pub(super) struct Search {
    plies: i32,
}

impl Search {
    pub fn new(plies: i32) -> Option<Self> {
        (1..=MAX_PLIES).contains(&plies).then_some(Self { plies })
    }
}

impl Script for Search {
    fn act(&self, obs: Value<'_>, rng: &mut Rng, mut action: ValueMut<'_>) -> EnvResult {
        let position = Position::new(&Rack::observed(obs)?);
        let mut best = -INFINITY;
        let scored = CENTRE_FIRST.into_iter().filter_map(|column| {
            // Pruning at `best` itself would make a worse move look like a tie.
            let score = -position.after(column)?.value(self.plies - 1, -INFINITY, -(best - 1));
            best = best.max(score);
            Some((column, score))
        });
        Ok(action.set_discrete(best_move(scored, rng)?)?)
    }
}

/// A board with a bit for each cell, so that one operation examines every window in a direction.
#[derive(Clone, Copy)]
struct Position {
    /// The discs of the player to move.
    own: u64,
    other: u64,
}

impl Position {
    fn new(rack: &Rack) -> Self {
        let bit = |cell: usize| 1 << (STRIDE * (cell % Rack::COLUMNS) + cell / Rack::COLUMNS);
        let [own, other] = MARKS.map(|mark| {
            let cells = rack.cells().iter().enumerate();
            cells.filter(|&(_, &found)| found == mark).map(|(cell, _)| bit(cell)).sum::<u64>()
        });
        Self { own, other }
    }

    /// The position that the opponent faces after a move, if the column has room.
    fn after(self, column: usize) -> Option<Self> {
        let room = (FIRST_COLUMN << (STRIDE * column)) & !(self.own | self.other);
        (room != 0).then(|| Self { own: self.other, other: self.own | 1 << room.trailing_zeros() })
    }

    /// The value for the player to move: exact between `alpha` and `beta`, and otherwise a bound.
    fn value(self, plies: i32, mut alpha: i32, beta: i32) -> i32 {
        if has_four(self.other) {
            // The sooner the game ends, the more plies are left.
            return -(WIN + plies);
        }
        if self.own | self.other == ALL_CELLS {
            return 0;
        }
        if plies == 0 {
            return promise(self.own, self.other) - promise(self.other, self.own);
        }
        for column in CENTRE_FIRST {
            let Some(next) = self.after(column) else { continue };
            alpha = alpha.max(-next.value(plies - 1, -beta, -alpha));
            if alpha >= beta {
                break;
            }
        }
        alpha
    }
}

/// The first cell of each window of four that lies wholly within `cells`.
fn windows(cells: u64, direction: usize) -> u64 {
    let pairs = cells & (cells >> direction);
    pairs & (pairs >> (2 * direction))
}

fn has_four(discs: u64) -> bool {
    DIRECTIONS.iter().any(|&direction| windows(discs, direction) != 0)
}

/// The heuristic's score for one player.
fn promise(own: u64, other: u64) -> i32 {
    let count = |bits: u64| bits.count_ones() as i32;
    let mut score = CENTRE_DISC * count(own & CENTRE_COLUMN);
    for direction in DIRECTIONS {
        let open = windows(ALL_CELLS & !other, direction);
        let (a, b, c, d) = (own, own >> direction, own >> (2 * direction), own >> (3 * direction));
        // The two lowest binary digits of a + b + c + d, for all windows at once.
        let ones = a ^ b ^ c ^ d;
        let twos = (a & b) ^ (c & d) ^ ((a ^ b) & (c ^ d));
        score += TWO_IN_A_WINDOW * count(open & twos & !ones);
        score += THREE_IN_A_WINDOW * count(open & twos & ones);
    }
    score
}
