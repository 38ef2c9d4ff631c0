use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_env::Script;
use tolman_policy::{Actor, Policy};
use tolman_spaces::{Batch, EnvResult, Rng, Space, Value, ValueMut};

use crate::Result;

/// Someone who plays and does not learn.
#[derive(Clone)]
pub struct Player {
    pub(super) kind: Kind,
    /// The share of its moves that are random.
    pub(super) random_moves: f64,
}

#[derive(Clone)]
pub(super) enum Kind {
    Policy { policy: Policy, deterministic: bool },
    Script(Arc<dyn Script>),
}

impl std::fmt::Debug for Player {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Player").field("is_script", &self.as_policy().is_none()).finish()
    }
}

impl Player {
    /// Takes a policy's most likely actions, or else draws them as in training.
    pub fn policy(policy: Policy, deterministic: bool) -> Self {
        Self { kind: Kind::Policy { policy, deterministic }, random_moves: 0.0 }
    }

    /// Follows a script.
    pub fn script(script: Arc<dyn Script>) -> Self {
        Self { kind: Kind::Script(script), random_moves: 0.0 }
    }

    /// Chooses evenly among the actions that its mask allows.
    pub fn random() -> Self {
        Self::script(Arc::new(act_at_random))
    }

    /// Its policy, unless it is a script.
    pub fn as_policy(&self) -> Option<&Policy> {
        match &self.kind {
            Kind::Policy { policy, .. } => Some(policy),
            Kind::Script(_) => None,
        }
    }
}

pub(super) fn act_at_random(obs: Value<'_>, rng: &mut Rng, mut action: ValueMut<'_>) -> EnvResult {
    action.sample(rng);
    let Some(mask) = obs.layout().action_mask()? else { return Ok(()) };
    let mut entries = 0..mask.range.len();
    for (leaf, index) in action.layout().elements() {
        let is_bit = matches!(leaf.space, Space::MultiBinary { .. });
        let Some((start, count)) = leaf.choices(index).or(is_bit.then_some((0, 2))) else {
            continue;
        };
        let own = (start..).zip(entries.clone().take(count));
        let mut allowed = own.filter(|&(_, entry)| obs.element(mask, entry) != 0.0);
        let pick = rng.below(allowed.clone().count());
        let (choice, _) = allowed.nth(pick).ok_or("its action mask allows nothing")?;
        action.set_element(leaf, index, choice as f64);
        entries.start += count;
    }
    Ok(())
}

/// What a policy remembers of one agent's episode. It is empty at the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Recall {
    frames: Option<Batch>,
    memory: Vec<f32>,
}

/// A policy's action for each row of `obs`, which is the next observation of that row's `recalls`.
///
/// Who is to move changes at every step, so no [`Predictor`](tolman_policy::Predictor) with its
/// fixed rows would serve.
pub(super) fn predict(
    policy: &Policy,
    deterministic: bool,
    obs: &Batch,
    recalls: &mut [Recall],
    seed: u64,
) -> Result<Batch> {
    let preparer = policy.preparer();
    let width = policy.network().spec().memory_width();
    let mut frame = Batch::new(preparer.frame_layout(), 1);
    let mut prepared = Batch::new(preparer.layout(), obs.rows());
    let mut memories = Vec::new();
    for (row, recall) in recalls.iter_mut().enumerate() {
        let fits = |frames: &Batch| frames.rows() == 1 && frames.layout() == preparer.layout();
        let frames = recall.frames.take().filter(fits);
        frames.iter().for_each(|frames| prepared.copy_row(row, frames, 0));
        preparer.encode(obs.row(row), frame.row_mut(0))?;
        preparer.push(frame.row_mut(0), false, prepared.row_mut(row));
        if preparer.frame_stack() > 1 {
            let frames = frames.unwrap_or_else(|| Batch::new(preparer.layout(), 1));
            recall.frames.insert(frames).copy_row(0, &prepared, row);
        }
        recall.memory.resize(width, 0.0);
        memories.extend_from_slice(&recall.memory);
    }

    let mut actor = Actor::new(policy.network().clone(), obs.rows(), seed);
    let mut actions = Batch::new(policy.action_layout(), obs.rows());
    actor.set_memories(&memories)?;
    actor.act(&prepared, deterministic, &mut actions)?;
    actor.remember();
    for (recall, memory) in recalls.iter_mut().zip(actor.memories()) {
        recall.memory.copy_from_slice(memory);
    }
    Ok(actions)
}
