use tolman_env::spaces::ACTION_MASK;
use tolman_env::{
    Env, EnvResult, Info, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use crate::pictures;

pub(crate) const ROWS: usize = 6;
pub(crate) const COLUMNS: usize = 7;
const AGENT: u8 = 1;
const OPPONENT: u8 = 2;

/// Each cell's owner, or 0. Row 0 is the lowest.
pub(crate) type Board = [[u8; COLUMNS]; ROWS];

/// Drop discs into seven columns, and be the first with four in a line.
///
/// The observation is a Dict of the `board` (the agent's discs, then the opponent's, from the lowest
/// row) and an `action_mask` of the columns with room. A win earns 1, and a loss or a move into a
/// full column −1. Either side may begin.
#[derive(Clone, Debug, Default)]
pub struct ConnectFour {
    board: Board,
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

    fn open_columns(&self) -> impl Iterator<Item = usize> + Clone {
        (0..COLUMNS).filter(|&column| self.board[ROWS - 1][column] == 0)
    }

    /// Returns whether the opponent has won.
    fn reply(&mut self, rng: &mut Rng) -> bool {
        let open = self.open_columns();
        let decisive =
            |player| open.clone().find(|&column| drop_disc(&mut { self.board }, column, player));
        let seen =
            (rng.unit() < self.skill).then(|| decisive(OPPONENT).or_else(|| decisive(AGENT)));
        let any = || open.clone().nth(rng.below(open.clone().count().max(1)));
        let column = seen.flatten().or_else(any);
        drop(open);
        column.is_some_and(|column| drop_disc(&mut self.board, column, OPPONENT))
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        let discs = [AGENT, OPPONENT]
            .map(|player| self.board.map(|row| row.map(|cell| u8::from(cell == player))));
        obs.field("board")?.set(discs.as_flattened().as_flattened())?;
        Ok(obs.field(ACTION_MASK)?.set(&self.board[ROWS - 1].map(|cell| u8::from(cell == 0)))?)
    }
}

/// Returns whether the disc completes a line. The column must have room.
fn drop_disc(board: &mut Board, column: usize, player: u8) -> bool {
    let row = board.iter().position(|row| row[column] == 0).expect("the column has room");
    board[row][column] = player;
    let owner = |up: isize, right: isize| {
        board.get(row.checked_add_signed(up)?)?.get(column.checked_add_signed(right)?).copied()
    };
    let run = |up: isize, right: isize| {
        (1isize..).take_while(|&far| owner(far * up, far * right) == Some(player)).count()
    };
    [(0, 1), (1, 0), (1, 1), (1, -1)]
        .iter()
        .any(|&(up, right)| run(up, right) + run(-up, -right) >= 3)
}

impl Env for ConnectFour {
    fn observation_space(&self) -> Space {
        Space::dict([
            (ACTION_MASK, Space::multi_binary(&[COLUMNS])),
            ("board", Space::multi_binary(&[2, ROWS, COLUMNS])),
        ])
    }

    fn action_space(&self) -> Space {
        Space::discrete(COLUMNS)
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        *self = Self::new(self.skill);
        if rng.below(2) == 0 {
            self.reply(rng);
        }
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let column = crate::action::choice(action, COLUMNS)?;
        self.played = Some(column);
        self.fouled = self.board[ROWS - 1][column] != 0;
        self.won = !self.fouled && drop_disc(&mut self.board, column, AGENT);
        let lost = self.fouled || (!self.won && self.reply(rng));
        self.observe(obs)?;
        let is_over = self.won || lost || self.open_columns().next().is_none();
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
