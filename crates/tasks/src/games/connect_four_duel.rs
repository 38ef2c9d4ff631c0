use std::sync::Arc;

use tolman_env::{
    Actions, AgentSpec, EnvResult, MultiAgentEnv, Outcomes, Picture, Rng, Script, ValueMut,
};

use super::board_game::{BoardGame, move_name};
use super::connect_four_search::Search;
use crate::board::{Board, Rack};
use crate::pictures;

/// Connect Four between the agents `first` and `second`.
///
/// Each has the spaces of [`ConnectFour`](crate::ConnectFour) and sees the board from its own side,
/// so a policy can play in either. A win earns 1, and a loss −1. A move into a full column loses.
///
/// The scripts `search:1` to `search:8` look that many plies ahead, their own move included.
#[derive(Clone, Debug, Default)]
pub struct ConnectFourDuel(BoardGame<Rack>);

impl MultiAgentEnv for ConnectFourDuel {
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
        Some(Arc::new(Search::new(name.strip_prefix("search:")?.parse().ok()?)?))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::connect_four::draw_duel(&self.0)
    }

    fn text(&self, agent: usize) -> EnvResult<Option<String>> {
        let mut drawing = String::new();
        for row in (0..Rack::ROWS).rev() {
            let cells = row * Rack::COLUMNS..(row + 1) * Rack::COLUMNS;
            let cells: String = cells.map(|cell| self.0.cell_text(cell, '.')).collect();
            drawing += &format!("|{cells}|\n");
        }
        drawing += "+---------------------+\n  1  2  3  4  5  6  7";
        self.0.text(agent, &drawing)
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
