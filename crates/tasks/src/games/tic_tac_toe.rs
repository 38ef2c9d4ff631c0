use std::sync::Arc;

use tolman_env::{
    Actions, AgentSpec, EnvResult, MultiAgentEnv, Outcomes, Picture, Rng, Script, ValueMut,
};

use super::board_game::{BoardGame, move_name};
use super::tic_tac_toe_minimax::perfect;
use crate::board::Grid;
use crate::pictures;

/// Tic-tac-toe between the agents `first` and `second`.
///
/// The observation is a Dict of the `board` (the observer's marks, then the other's) and an
/// `action_mask` of the empty cells. The action is a cell, row by row from the top left. A win
/// earns 1, and a loss −1. A move onto a taken cell loses.
///
/// The script `perfect` draws one of the moves that minimax finds best.
#[derive(Clone, Debug, Default)]
pub struct TicTacToe(BoardGame<Grid>);

impl MultiAgentEnv for TicTacToe {
    fn agents(&self) -> Vec<AgentSpec> {
        self.0.agents()
    }

    fn reset(&mut self, _rng: &mut Rng) -> EnvResult {
        *self = Self::default();
        Ok(())
    }

    fn acts(&self, agent: usize) -> bool {
        self.0.mover() == Some(agent)
    }

    fn observe(&self, agent: usize, obs: ValueMut<'_>) -> EnvResult {
        self.0.observe(agent, obs)
    }

    fn step(&mut self, actions: &Actions, _rng: &mut Rng, outcomes: &mut Outcomes) -> EnvResult {
        self.0.step(actions, outcomes)
    }

    fn script(&self, name: &str) -> Option<Arc<dyn Script>> {
        (name == "perfect").then(|| Arc::new(perfect) as _)
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::tic_tac_toe::draw(&self.0)
    }

    fn text(&self, agent: usize) -> EnvResult<Option<String>> {
        let cell = |cell: usize| self.0.cell_text(cell, char::from(b'1' + cell as u8));
        let rows = [0, 3, 6].map(|left| [left, left + 1, left + 2].map(cell).join("|"));
        self.0.text(agent, &rows.join("\n---+---+---\n"))
    }

    fn action_name(&self, choice: i64) -> String {
        move_name(choice)
    }

    fn frames_per_second(&self) -> f64 {
        1.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        self.0.save_state()
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.0.load_state(state)
    }
}
