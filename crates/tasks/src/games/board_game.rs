//! A game on any [`Board`]: the turns, the result and the saved state.

use tolman_env::{Actions, AgentSpec, EnvResult, Outcomes, ValueMut, decode_state, encode_state};

use super::players;
use crate::board::{Board, Line, MARKS, MAX_CELLS};

/// How each player's marks look in text.
const SYMBOLS: [char; 2] = ['X', 'O'];

#[derive(Clone, Copy, Debug)]
enum End {
    Won(Line),
    /// The latest move was illegal.
    Fouled,
    Drawn,
}

#[derive(Clone, Debug)]
pub(crate) struct BoardGame<B> {
    pub board: B,
    /// The cell that the latest move filled, unless that move was illegal.
    pub filled: Option<usize>,
    /// The first `turns` are the moves so far. A foul needs an unfilled board, so it fits too.
    moves: [u8; MAX_CELLS],
    turns: usize,
    end: Option<End>,
}

impl<B: Board> Default for BoardGame<B> {
    fn default() -> Self {
        Self { board: B::default(), filled: None, moves: [0; MAX_CELLS], turns: 0, end: None }
    }
}

impl<B: Board> BoardGame<B> {
    pub fn agents(&self) -> Vec<AgentSpec> {
        players::specs(&B::observation_space(), B::MOVES)
    }

    pub fn mover(&self) -> Option<usize> {
        self.end.is_none().then_some(self.turns % 2)
    }

    pub fn latest_move(&self) -> Option<usize> {
        self.moves[..self.turns].last().map(|&choice| choice.into())
    }

    pub fn winning_line(&self) -> Option<Line> {
        if let Some(End::Won(line)) = self.end { Some(line) } else { None }
    }

    fn winner(&self) -> Option<usize> {
        let next = self.turns % 2;
        match self.end? {
            End::Won(_) => Some(1 - next),
            End::Fouled => Some(next),
            End::Drawn => None,
        }
    }

    /// The game must not be over, and the choice must be below `B::MOVES`.
    fn play(&mut self, choice: usize) {
        self.filled = self.board.target(choice);
        self.end = match self.filled.map(|cell| self.board.place(cell, self.turns % 2)) {
            None => Some(End::Fouled),
            Some(Some(line)) => Some(End::Won(line)),
            Some(None) => self.board.is_full().then_some(End::Drawn),
        };
        self.moves[self.turns] = choice as u8;
        self.turns += 1;
    }

    pub fn observe(&self, agent: usize, obs: ValueMut<'_>) -> EnvResult {
        self.board.observe(players::check(agent)?, obs)
    }

    pub fn step(&mut self, actions: &Actions, outcomes: &mut Outcomes) -> EnvResult {
        self.play(players::choice(actions, self.mover(), B::MOVES)?);
        if self.end.is_some() { players::settle(outcomes, self.winner(), 1.0) } else { Ok(()) }
    }

    pub fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&&self.moves[..self.turns])
    }

    /// Replays the moves, so that only a position that can arise is ever loaded.
    pub fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let mut game = Self::default();
        for choice in decode_state::<Vec<u8>>(state)?.into_iter().map(usize::from) {
            if game.end.is_some() || choice >= B::MOVES {
                return Err(
                    format!("move {} of the saved game is impossible", game.turns + 1).into()
                );
            }
            game.play(choice);
        }
        *self = game;
        Ok(())
    }

    /// A cell as three characters: its mark or else `blank`, in brackets if it is the latest.
    pub fn cell_text(&self, cell: usize, blank: char) -> String {
        let owner = MARKS.iter().position(|&mark| mark == self.board.cells()[cell]);
        let symbol = owner.map_or(blank, |player| SYMBOLS[player]);
        if self.filled == Some(cell) { format!("[{symbol}]") } else { format!(" {symbol} ") }
    }

    /// A drawing of the board, and under it the agent's mark and how the game stands.
    pub fn text(&self, agent: usize, drawing: &str) -> EnvResult<Option<String>> {
        let symbol = SYMBOLS[players::check(agent)?];
        let standing = match (self.end, self.winner() == Some(agent)) {
            (None, _) if self.mover() == Some(agent) => "It is your move.",
            (None, _) => "It is your opponent's move.",
            (Some(End::Won(_)), true) => "You have won.",
            (Some(End::Won(_)), false) => "You have lost.",
            (Some(End::Fouled), true) => "You have won, as your opponent's move was illegal.",
            (Some(End::Fouled), false) => "You have lost, as your move was illegal.",
            (Some(End::Drawn), _) => "It is a draw.",
        };
        let lines: Vec<_> = drawing.lines().map(str::trim_end).collect();
        Ok(Some(format!("{}\n\nYou are {symbol}. {standing}", lines.join("\n"))))
    }
}

/// People count cells and columns from 1.
pub(super) fn move_name(choice: i64) -> String {
    choice.saturating_add(1).to_string()
}
