//! Adds advantage-weighted regression (Peng and others, 2019) to the `tolman` command. Try it with
//! `cargo run --example own_on_policy -- train awr CartPole-v1`.

use tolman::algos::ActorCriticPolicy;
use tolman::algos::parts::{ActorCritic, log_loss};
use tolman::buffers::Rollout;
use tolman::nn::Rowwise;
use tolman::train::*;

const BATCH_SIZE: usize = 64;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Awr {
    temperature: f32,
    policy: ActorCriticPolicy,
}

impl Algorithm for Awr {
    const NAMES: &'static [&'static str] = &["awr"];

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        check::positive("temperature", self.temperature.into())?;
        let (head, optimizer) = (self.policy.head(false, -1)?, self.policy.optimizer(None)?);
        let model = ActorCritic::new(&self.policy, head, optimizer, BATCH_SIZE, setup)?;
        let settings = OnPolicySettings::new(1024, self.gamma(), 0.95, 1);
        Ok(Box::new(OnPolicy::new(model, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<ActorCritic> for Awr {
    /// Its own estimate: whole returns, which bootstrap only where the rollout ends.
    fn estimate(&self, _: &ActorCritic, rollout: &mut Rollout, settings: &OnPolicySettings) {
        for row in (0..rollout.rewards().len()).rev() {
            let next = rollout.next_row(row).map(|next| rollout.returns()[next]);
            let future = next.unwrap_or(rollout.next_value(row));
            let own = rollout.rewards()[row] + settings.gamma as f32 * future;
            rollout.set_estimate(row, own, own - rollout.values()[row]);
        }
    }

    fn update(&self, model: &mut ActorCritic, update: RolloutUpdate<'_>) -> Result<u64> {
        let batches = model.minibatches(update.rollout);
        let (mut rows, mut updates) = (batches.rows(), 0);
        for _ in 0..10 {
            batches.shuffle(&mut rows, update.rng);
            for rows in rows.chunks(BATCH_SIZE) {
                let batch = batches.gather(rows, true);
                let outputs = model.forward(&batch, false);

                // The policy imitates each action, the more the better that turned out.
                let weights = (batch.advantages / self.temperature).exp().clamp_max(20.0);
                let policy_loss = -(Rowwise::new(outputs.log_probs) * &weights).mean();
                let value_loss = (Rowwise::new(outputs.values) - &batch.returns).square().mean();
                log_loss(update.means, "train/value_loss", &value_loss);
                model.descend(policy_loss + value_loss * 0.5, 1e-3, f64::INFINITY)?;
                updates += 1;
            }
        }
        Ok(updates)
    }
}

fn main() -> tolman::Result<std::process::ExitCode> {
    tolman::register_algorithm(Awr { temperature: 1.0, policy: ActorCriticPolicy::default() })?;
    Ok(tolman_cli::run(std::env::args_os()).into())
}
