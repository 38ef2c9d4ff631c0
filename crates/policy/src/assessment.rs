//! What a policy thinks of some observations.

use tolman_distributions::{Distribution, MASK_PENALTY, Row, argmax};
use tolman_spaces::transform::to_unit;

use crate::{Batch, Critic, Error, Head, Policy, Result};

/// What a policy makes of an observation from each environment, from
/// [`Predictor::assess`](crate::Predictor::assess). Each answer has one row after another.
#[derive(Clone, Debug)]
pub struct Assessment {
    pub(crate) policy: Policy,
    pub(crate) prepared: Batch,
    /// Each row's logits, means or action values, with any mask applied.
    pub(crate) heads: Vec<f32>,
    pub(crate) log_std: Vec<f32>,
    /// The most likely actions.
    pub(crate) actions: Batch,
    /// What the critic remembers before these observations.
    pub(crate) memories: Vec<f32>,
}

impl Assessment {
    /// The most likely action for each observation.
    pub fn actions(&self) -> &Batch {
        &self.actions
    }

    /// The probability of each choice, and that of each bit being 1, in the action's order. For a
    /// policy of action values, those are the ones that it explores with.
    pub fn probabilities(&self) -> Result<Vec<f32>> {
        let distribution = self.distribution();
        if distribution.gaussians() == distribution.head_width() {
            return Err(self.lack("probabilities, as its actions are continuous"));
        }
        let logits = self.logits();
        let rows = logits.chunks_exact(distribution.head_width());
        Ok(rows.flat_map(|head| distribution.probabilities(head)).collect())
    }

    /// The mean of each continuous element, before it is clipped or squashed to its bounds.
    pub fn means(&self) -> Result<Vec<f32>> {
        let distribution = self.distribution();
        if distribution.gaussians() == 0 {
            return Err(self.lack("means, as its actions are discrete"));
        }
        let rows = self.heads.chunks_exact(distribution.head_width());
        Ok(rows.flat_map(|head| distribution.means(head)).collect())
    }

    /// The standard deviations around those [means](Self::means).
    pub fn stds(&self) -> Result<Vec<f32>> {
        self.means()?;
        self.expect_spread()?;
        Ok(self.log_std.iter().map(|log| log.exp()).collect())
    }

    /// The log-probability of an action for each observation. A squashed element's density is on
    /// the scale where its bounds are ±1, as in SB3.
    pub fn log_probs(&self, actions: &Batch) -> Result<Vec<f32>> {
        self.expect_actions(actions)?;
        let distribution = self.distribution();
        let mut sample = vec![0.0; distribution.sample_width()];
        self.of_rows(|index, row| {
            distribution.to_sample(actions.row(index), &mut sample);
            match distribution.allows(&sample) {
                true => Ok(distribution.log_prob(row, &sample)),
                false => Err(Error::Setting(format!(
                    "action {index} is not one of {}",
                    actions.layout().space()
                ))),
            }
        })
    }

    /// The entropy of each observation's actions. That of squashed ones has no closed form.
    pub fn entropies(&self) -> Result<Vec<f32>> {
        let reason = "entropy in closed form, as it squashes; minus the log-probability of its random actions estimates it";
        self.of_rows(|_, row| self.distribution().entropy(row).ok_or_else(|| self.lack(reason)))
    }

    /// For a policy of action values, the value of each choice. One that a mask forbids has −∞.
    pub fn action_values(&self) -> Result<Vec<f32>> {
        let Head::Values { .. } = self.head() else {
            return Err(self.lack("value for each choice"));
        };
        let width = self.distribution().head_width();
        let unmasked = |(place, &value): (usize, &f32)| {
            if self.allows(place / width, place % width) { value } else { f32::NEG_INFINITY }
        };
        Ok(self.heads.iter().enumerate().map(unmasked).collect())
    }

    /// What each observation is worth: a state-value critic's estimate, the best choice's value, or
    /// the mean of what critics of actions make of the most likely one.
    pub fn values(&self) -> Result<Vec<f32>> {
        if let Head::Values { .. } = self.head() {
            let rows = self.heads.chunks_exact(self.distribution().head_width());
            return Ok(rows.map(|values| values[argmax(values)]).collect());
        }
        let width = self.critic()?.graph().outputs();
        let outputs = self.judge(&self.actions, &mut self.memories.clone())?;
        Ok(outputs.chunks_exact(width).map(|row| row.iter().sum::<f32>() / width as f32).collect())
    }

    /// What an action is worth at each observation: to each critic, or for TQC as each of their
    /// quantiles. A policy of action values gives that choice's value.
    pub fn q_values(&self, actions: &Batch) -> Result<Vec<f32>> {
        self.expect_actions(actions)?;
        if let Ok(values) = self.action_values() {
            let leaf = &actions.layout().leaves()[0];
            let rows = values.chunks_exact(self.distribution().head_width()).enumerate();
            let of_row = |(row, values): (usize, &[f32])| {
                let choice = actions.row(row).element(leaf, 0) - leaf.bounds(0).0;
                let value = values.get(choice as usize).filter(|_| choice >= 0.0);
                value.copied().ok_or_else(|| {
                    Error::Setting(format!("action {row} is not one of {}", leaf.space))
                })
            };
            return rows.map(of_row).collect();
        }
        if !self.critic()?.reads_actions(self.prepared.layout()) {
            return Err(self.lack("Q-values, as its critic judges observations alone"));
        }
        self.judge(actions, &mut self.memories.clone())
    }

    /// The critic's outputs. `memories` moves one step on.
    pub(crate) fn judge(&self, actions: &Batch, memories: &mut [f32]) -> Result<Vec<f32>> {
        let mut scaled = Vec::new();
        for action in (0..actions.rows()).map(|row| actions.row(row)) {
            let elements = actions.layout().elements();
            scaled.extend(elements.map(|(leaf, index)| {
                to_unit(action.element(leaf, index), leaf.bounds(index)) as f32
            }));
        }
        let scale_images = self.policy.network().spec().scale_images;
        self.critic()?.run(&self.prepared, &scaled, scale_images, memories)
    }

    fn distribution(&self) -> &Distribution {
        self.policy.network().distribution()
    }

    fn head(&self) -> Head {
        self.policy.network().spec().head
    }

    fn critic(&self) -> Result<&Critic> {
        self.policy.critic().ok_or(Error::NoCritic)
    }

    /// Whether any mask leaves a choice to a policy of action values.
    fn allows(&self, row: usize, choice: usize) -> bool {
        self.prepared.row(row).planes().ints.get(choice) != Some(&0)
    }

    /// The heads, with the logits that a policy which has none of its own acts as if it had.
    fn logits(&self) -> Vec<f32> {
        let mut logits = self.heads.clone();
        for (row, head) in logits.chunks_exact_mut(self.distribution().head_width()).enumerate() {
            match self.head() {
                Head::Values { epsilon, .. } => {
                    let best = argmax(head);
                    let allowed = (0..head.len()).filter(|&choice| self.allows(row, choice));
                    let share = epsilon / allowed.count() as f32;
                    for (choice, logit) in head.iter_mut().enumerate() {
                        let chance = f32::from(self.allows(row, choice)) * share
                            + f32::from(choice == best) * (1.0 - epsilon);
                        *logit = chance.ln().max(-MASK_PENALTY);
                    }
                }
                Head::Mode { .. } => self.distribution().make_certain(head),
                _ => {}
            }
        }
        logits
    }

    fn of_rows(&self, mut answer: impl FnMut(usize, Row<'_>) -> Result<f32>) -> Result<Vec<f32>> {
        self.expect_spread()?;
        let gaussians = self.distribution().gaussians();
        let logits = self.logits();
        let rows = logits.chunks_exact(self.distribution().head_width()).enumerate();
        rows.map(|(index, head)| {
            answer(index, Row { head, log_std: &self.log_std[index * gaussians..][..gaussians] })
        })
        .collect()
    }

    fn expect_spread(&self) -> Result<()> {
        let is_fixed = matches!(self.head(), Head::Deterministic | Head::Mode { .. });
        match is_fixed && self.distribution().gaussians() > 0 {
            true => Err(self.lack("spread or density, as it is deterministic")),
            false => Ok(()),
        }
    }

    fn expect_actions(&self, actions: &Batch) -> Result<()> {
        self.actions.layout().check_same(actions.layout(), "actions")?;
        let [given, needed] = [actions, &self.actions].map(Batch::rows);
        if given != needed {
            return Err(Error::Setting(format!("{given} actions given for {needed} observations")));
        }
        (0..given).try_for_each(|row| Ok(actions.row(row).check_finite()?))
    }

    fn lack(&self, what: &str) -> Error {
        Error::Setting(format!("this policy has no {what}"))
    }
}
