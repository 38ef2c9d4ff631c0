//! V-trace (Espeholt and others, 2018): returns and advantages from steps that older weights took.

use tolman_buffers::Rollout;
use tolman_nn::{ops, read_into};
use tolman_train::{OnPolicySettings, Result, check};

use crate::parts::ActorCritic;
use crate::settings::settings;

/// The rows whose log-probabilities are worked out at once.
const ROWS: usize = 256;

settings! {
    /// How far steps of an older policy are reweighted: a run file's `params.vtrace`.
    VTrace {
        /// The greatest weight of a step's own error and of its advantage: the paper's ρ̄.
        clip_rho_threshold: f64 = 1.0,
        /// The greatest share of later errors that passes back through a step: the paper's c̄.
        clip_c_threshold: f64 = 1.0,
    }
}

impl VTrace {
    pub(crate) fn check(&self) -> Result<()> {
        check::positive("vtrace.clip_rho_threshold", self.clip_rho_threshold)?;
        check::non_negative("vtrace.clip_c_threshold", self.clip_c_threshold)
    }
}

/// Sets a rollout's estimates by V-trace if there are such settings, and else by GAE.
pub(crate) fn estimate(
    vtrace: Option<&VTrace>,
    model: &ActorCritic,
    rollout: &mut Rollout,
    settings: &OnPolicySettings,
) {
    let (gamma, lambda) = (settings.gamma as f32, settings.gae_lambda as f32);
    let Some(vtrace) = vtrace else { return rollout.estimate_by_gae(gamma, lambda) };

    let batches = model.minibatches(rollout);
    let rows = batches.rows();
    let pieces = rows.chunks(ROWS).map(|rows| {
        let batch = batches.gather(rows, false);
        ops::log_prob(model.distribution(), &model.infer_actor(&batch), &batch.samples)
    });
    let mut present = Vec::new();
    read_into(&mut present, pieces);
    let mut log_probs = rollout.log_probs().to_vec();
    rows.into_iter().zip(present).for_each(|(row, log_prob)| log_probs[row] = log_prob);

    let limits = (vtrace.clip_rho_threshold as f32, vtrace.clip_c_threshold as f32);
    rollout.estimate_by_vtrace((gamma, lambda), limits, log_probs);
}
