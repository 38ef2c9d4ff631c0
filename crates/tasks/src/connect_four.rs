use tolman_env::{
    Env, EnvResult, Info, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use crate::board::{Board, Rack};
use crate::pictures;

const AGENT: usize = 0;
const OPPONENT: usize = 1;

/// Drop discs into seven columns, and be the first with four in a line.
///
/// The observation is a Dict of the `board` (the agent's discs, then the opponent's, from the lowest
/// row) and an `action_mask` of the columns with room. A win earns 1, and a loss or a move into a
/// full column −1. Either side may begin.
#[derive(Clone, Debug, Default)]
pub struct ConnectFour {
    board: Rack,
    skill: f64,
    /// The latest action, only for pictures.
    played: Option<usize>,
    /// How the latest move ended the game, only for the log.
    won: bool,
    fouled: bool,
}

impl ConnectFour {
    /// With the chance `skill`, the opponent completes a line of its own or blocks one of the
    /// agent's if it can. Otherwise it moves at random.
    pub fn new(skill: f64) -> Self {
        Self { skill, ..Self::default() }
    }

    /// Returns whether the opponent has won.
    fn reply(&mut self, rng: &mut Rng) -> bool {
        let open = self.board.open_moves();
        let decisive =
            |player| open.clone().find(|&column| drop_disc(&mut { self.board }, column, player));
        let seen =
            (rng.unit() < self.skill).then(|| decisive(OPPONENT).or_else(|| decisive(AGENT)));
        let any = || open.clone().nth(rng.below(open.clone().count().max(1)));
        let column = seen.flatten().or_else(any);
        drop(open);
        column.is_some_and(|column| drop_disc(&mut self.board, column, OPPONENT))
    }
}

/// Returns whether the disc completes a line.
fn drop_disc(board: &mut Rack, column: usize, player: usize) -> bool {
    board.target(column).and_then(|cell| board.place(cell, player)).is_some()
}

impl Env for ConnectFour {
    fn observation_space(&self) -> Space {
        Rack::observation_space()
    }

    fn action_space(&self) -> Space {
        Space::discrete(Rack::MOVES)
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        *self = Self::new(self.skill);
        if rng.below(2) == 0 {
            self.reply(rng);
        }
        self.board.observe(AGENT, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let column = crate::action::choice(action, Rack::MOVES)?;
        self.played = Some(column);
        self.fouled = self.board.target(column).is_none();
        self.won = drop_disc(&mut self.board, column, AGENT);
        let lost = self.fouled || (!self.won && self.reply(rng));
        self.board.observe(AGENT, obs)?;
        let is_over = self.won || lost || self.board.is_full();
        Ok(Step::new(f64::from(self.won) - f64::from(lost)).terminated_if(is_over))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", self.won.into());
        info.record("illegal_move", self.fouled.into());
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::connect_four::draw(&self.board, self.played)
    }

    fn frames_per_second(&self) -> f64 {
        1.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.board)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        *self = Self { board: decode_state(state)?, ..Self::new(self.skill) };
        Ok(())
    }
}
