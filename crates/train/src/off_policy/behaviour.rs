//! What the policy thought of each choice when it acted, for learners that weight by importance.

use tolman_spaces::{Batch, Layout, Space, Value};

use crate::{Error, Result};

const ACTION: &str = "action";
const PROBABILITIES: &str = "probabilities";

/// The probabilities behind each environment's latest action.
pub(super) struct Behaviour {
    pub probabilities: Vec<f32>,
    stored: Batch,
}

impl Behaviour {
    pub fn new(actions: &Layout, n_envs: usize) -> Result<Self> {
        let stored = Batch::new(&Self::stored_layout(actions)?, 1);
        Ok(Self { probabilities: vec![0.0; n_envs * actions.features()], stored })
    }

    /// That of the actions in the buffer. As a part of the action, the probabilities are saved,
    /// regrouped and drawn with no code of their own.
    pub fn stored_layout(actions: &Layout) -> Result<Layout> {
        let Space::Discrete { n, .. } = *actions.space() else {
            return Err(Error::Setting("importance weights need a Discrete action".into()));
        };
        let probabilities = Space::uniform_box(&[n], 0.0, 1.0);
        let fields = [(ACTION, actions.space().clone()), (PROBABILITIES, probabilities)];
        Ok(Layout::new(&Space::dict(fields))?)
    }

    /// Takes new ones, but for the environments that still wait on an earlier action.
    pub fn follow(
        &mut self,
        latest: impl Iterator<Item = f32>,
        is_waiting: impl Fn(usize) -> bool,
    ) {
        let width = self.width();
        let pairs = self.probabilities.iter_mut().zip(latest).enumerate();
        pairs
            .filter(|(index, _)| !is_waiting(index / width))
            .for_each(|(_, (own, new))| *own = new);
    }

    /// Takes those that workers reported, or that were saved.
    pub fn adopt(&mut self, given: &[f32]) -> Result<()> {
        if given.len() != self.probabilities.len() {
            return Err(Error::Setting("some actions lack their probabilities".into()));
        }
        self.probabilities.copy_from_slice(given);
        Ok(())
    }

    /// An environment's action as it is stored.
    pub fn beside(&mut self, action: Value<'_>, env: usize) -> Result<Value<'_>> {
        let width = self.width();
        let mut stored = self.stored.row_mut(0);
        stored.field(ACTION)?.copy_from(action)?;
        stored.field(PROBABILITIES)?.set(&self.probabilities[env * width..][..width])?;
        Ok(self.stored.row(0))
    }

    fn width(&self) -> usize {
        self.stored.layout().widths().floats
    }
}
