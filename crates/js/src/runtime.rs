//! A policy, its players, and the numbers that they exchange with JavaScript.

use tolman_policy::{Batch, Error, Policy, Predictor};

use crate::numbers;
use crate::tree::Tree;

pub type Result<T> = std::result::Result<T, Message>;

/// What went wrong. A boxed error would bring the code that debugs each kind of error.
pub struct Message(pub String);

impl<E: std::fmt::Display> From<E> for Message {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub struct Runtime {
    policy: Policy,
    players: Vec<Option<Predictor>>,
    numbers: Vec<f64>,
    observation: Batch,
}

impl Runtime {
    pub fn load(bytes: &[u8]) -> Result<Self> {
        let policy = Policy::from_bytes_through::<Tree>(bytes)?;
        // Running out of memory ends an instance. If one player is too much, let that be now.
        drop(policy.predictor());
        let observations = policy.observation_layout();
        // An action's features are at least as many as its elements, and as its probabilities.
        let len = observations.elements().count().max(policy.action_layout().features());
        Ok(Self {
            players: Vec::new(),
            numbers: vec![0.0; len],
            observation: Batch::new(observations, 1),
            policy,
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn numbers(&mut self) -> &mut [f64] {
        &mut self.numbers
    }

    pub fn add_player(&mut self, seed: Option<u64>) -> usize {
        let index = self.players.iter().position(Option::is_none).unwrap_or_else(|| {
            self.players.push(None);
            self.players.len() - 1
        });
        self.players[index] = Some(match seed {
            Some(seed) => Predictor::stochastic(&self.policy, 1, seed),
            None => self.policy.predictor(),
        });
        index
    }

    pub fn remove_player(&mut self, index: usize) -> Result<()> {
        player(&mut self.players, index)?;
        self.players[index] = None;
        Ok(())
    }

    pub fn reset_player(&mut self, index: usize) -> Result<()> {
        player(&mut self.players, index)?.start_episode(0);
        Ok(())
    }

    pub fn act(&mut self, index: usize) -> Result<usize> {
        numbers::read(&self.numbers, self.observation.row_mut(0))?;
        let player = player(&mut self.players, index)?;
        let action = player.predict(self.observation.row(0)).map_err(without_row)?;
        let elements = action.layout().elements().map(|(leaf, at)| action.element(leaf, at));
        Ok(numbers::write(elements, &mut self.numbers))
    }

    pub fn probabilities(&mut self, index: usize) -> Result<usize> {
        numbers::read(&self.numbers, self.observation.row_mut(0))?;
        let player = player(&mut self.players, index)?;
        let assessment = player.assess(self.observation.row(0)).map_err(without_row)?;
        let probabilities = assessment.probabilities()?.into_iter().map(f64::from);
        Ok(numbers::write(probabilities, &mut self.numbers))
    }
}

/// A player has one environment, whose number would mean nothing to its user.
fn without_row(error: Error) -> Message {
    match error {
        Error::Mask { .. } => "the action mask allows nothing".into(),
        Error::Action { .. } => "the policy's action is not finite".into(),
        other => other.into(),
    }
}

fn player(players: &mut [Option<Predictor>], index: usize) -> Result<&mut Predictor> {
    Ok(players.get_mut(index).and_then(Option::as_mut).ok_or("there is no such player")?)
}
