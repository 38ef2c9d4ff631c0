use std::array;
use std::ops::Range;

use tolman_env::{
    Env, EnvResult, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use crate::action::choice;
use crate::pictures;

pub(crate) const SIDE: usize = 10;
/// The paddle's row, and the column on the right.
pub(crate) const LAST: usize = SIDE - 1;
const BRICK_ROWS: Range<usize> = 1..4;
const CHANNELS: usize = 4;
/// How far each action moves the paddle to the right.
const MOVES: [isize; 3] = [0, -1, 1];

/// A row from the top, and a column from the left.
pub(crate) type Cell = (usize, usize);
/// Whether each cell holds a brick.
pub(crate) type Bricks = [[bool; SIDE]; SIDE];

/// Keep a ball in play with a paddle, and break bricks with it, on a grid of 10 by 10.
///
/// The observation is an image with four channels: the paddle, the ball, its trail (where it was a
/// step ago) and the bricks. Action 0 stays, 1 moves left and 2 right. Each brick earns 1, and
/// losing the ball terminates the episode. The [crate's docs](crate#minibreakout) give the rules.
///
/// In the style of the Breakout of Young and Tian (2019), *MinAtar*.
#[derive(Clone, Debug)]
pub struct MiniBreakout {
    sticky_action_prob: f64,
    bricks: Bricks,
    paddle: usize,
    /// The paddle's latest move, which a sticky action repeats.
    latest_move: isize,
    ball: Cell,
    trail: Cell,
    /// Down and right, each 1 or −1.
    heading: (isize, isize),
    /// Whether the ball met a brick in the latest step.
    met_brick: bool,
    /// Whether there is an action to show, only for pictures.
    acted: bool,
}

impl MiniBreakout {
    /// With the chance `sticky_action_prob`, the paddle ignores an action and repeats its latest
    /// move.
    pub fn new(sticky_action_prob: f64) -> Self {
        let ball = (BRICK_ROWS.end - 1, 0);
        Self {
            sticky_action_prob,
            bricks: full_wall(),
            paddle: LAST / 2,
            latest_move: 0,
            ball,
            trail: ball,
            heading: (1, 1),
            met_brick: false,
            acted: false,
        }
    }

    fn is_lost(&self) -> bool {
        self.ball.0 == LAST
    }

    /// Returns whether the ball broke a brick.
    fn move_ball(&mut self) -> bool {
        let (from_row, from_column) = self.ball;
        let (row, down) = advance(from_row, self.heading.0);
        let (column, right) = advance(from_column, self.heading.1);

        let meets_brick = self.bricks[row][column];
        // Or a ball inside the wall would rattle along it, and clear two rows with no help.
        let breaks = meets_brick && !self.met_brick;
        self.met_brick = meets_brick;
        if breaks {
            self.bricks[row][column] = false;
        }
        // Only now, so that the new wall does not trap the ball.
        if row == LAST && !self.bricks.as_flattened().contains(&true) {
            self.bricks = full_wall();
        }

        self.trail = self.ball;
        (self.ball, self.heading) = if breaks || (row == LAST && self.paddle == from_column) {
            ((from_row, column), (-down, right))
        } else if row == LAST && self.paddle == column {
            ((from_row, column), (-down, -right))
        } else {
            ((row, column), (down, right))
        };
        breaks
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        let mut image = [[[0; SIDE]; SIDE]; CHANNELS];
        let [dots @ .., bricks] = &mut image;
        let cells = [(LAST, self.paddle), self.ball, self.trail];
        for (channel, (row, column)) in dots.iter_mut().zip(cells) {
            channel[row][column] = u8::MAX;
        }
        *bricks = self.bricks.map(|row| row.map(|brick| u8::MAX * u8::from(brick)));
        Ok(obs.set(image.as_flattened().as_flattened())?)
    }
}

fn full_wall() -> Bricks {
    array::from_fn(|row| [BRICK_ROWS.contains(&row); SIDE])
}

/// The next place and direction along one axis. At the grid's edge, it stays and turns round.
fn advance(place: usize, direction: isize) -> (usize, isize) {
    match place.checked_add_signed(direction) {
        Some(next) if next < SIDE => (next, direction),
        _ => (place, -direction),
    }
}

impl Env for MiniBreakout {
    fn observation_space(&self) -> Space {
        Space::bytes(&[CHANNELS, SIDE, SIDE])
    }

    fn action_space(&self) -> Space {
        Space::discrete(MOVES.len())
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        *self = Self::new(self.sticky_action_prob);
        (self.ball.1, self.heading.1) = [(0, 1), (LAST, -1)][rng.below(2)];
        self.trail = self.ball;
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let wanted = MOVES[choice(action, MOVES.len())?];
        if rng.unit() >= self.sticky_action_prob {
            self.latest_move = wanted;
        }
        self.acted = true;
        self.paddle = advance(self.paddle, self.latest_move).0;
        let broke_brick = !self.is_lost() && self.move_ball();
        self.observe(obs)?;
        Ok(Step::new(broke_brick.into()).terminated_if(self.is_lost()))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        let effort = if self.acted { self.latest_move as f64 } else { 0.0 };
        pictures::mini_breakout::draw(&self.bricks, self.paddle, self.ball, self.trail, effort)
    }

    fn frames_per_second(&self) -> f64 {
        10.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        let Self { bricks, paddle, latest_move, ball, trail, heading, met_brick, .. } = self;
        encode_state(&(bricks, paddle, latest_move, ball, trail, heading, met_brick))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (bricks, paddle, latest_move, ball, trail, heading, met_brick) = decode_state(state)?;
        let loaded = Self {
            bricks,
            paddle,
            latest_move,
            ball,
            trail,
            heading,
            met_brick,
            acted: false,
            ..*self
        };
        let in_grid = [paddle, ball.0, ball.1, trail.0, trail.1].iter().all(|&place| place < SIDE);
        if !(in_grid && MOVES.contains(&latest_move) && matches!(heading, (-1 | 1, -1 | 1))) {
            return Err("the state has a place outside the grid, or an impossible move".into());
        }
        *self = loaded;
        Ok(())
    }
}
