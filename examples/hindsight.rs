//! Writes a goal-conditioned environment, and trains DQN on it with and without hindsight replay.
//!
//! A combination lock has four dials of six positions, and says only whether it is open. Random
//! turning hardly ever opens it, but every attempt shows how to reach the combinations it passed.

use std::sync::Arc;

use tolman::env::{Goal, Info};
use tolman::prelude::*;
use tolman::spaces::{ACHIEVED_GOAL, DESIRED_GOAL};

const DIALS: usize = 4;
const POSITIONS: usize = 6;

#[derive(Default)]
struct Lock {
    dials: [i64; DIALS],
    combination: [i64; DIALS],
}

impl Lock {
    fn observe(&self, mut obs: ValueMut) -> EnvResult {
        obs.field(ACHIEVED_GOAL)?.set(&self.dials)?;
        Ok(obs.field(DESIRED_GOAL)?.set(&self.combination)?)
    }
}

impl Env for Lock {
    fn observation_space(&self) -> Space {
        Space::dict(
            [ACHIEVED_GOAL, DESIRED_GOAL]
                .map(|key| (key, Space::multi_discrete(&[POSITIONS; DIALS]))),
        )
    }

    /// Which dial to turn by one position.
    fn action_space(&self) -> Space {
        Space::discrete(DIALS)
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut) -> EnvResult {
        self.dials
            .iter_mut()
            .chain(&mut self.combination)
            .for_each(|x| *x = rng.below(POSITIONS) as i64);
        self.observe(obs)
    }

    fn step(&mut self, action: Value, _: &mut Rng, obs: ValueMut) -> EnvResult<Step> {
        let dial = &mut self.dials[action.discrete()? as usize];
        *dial = (*dial + 1) % POSITIONS as i64;
        self.observe(obs)?;
        let open = self.dials == self.combination;
        Ok(Step::new(reward(open)).terminated_if(open))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", (self.dials == self.combination).into());
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        Some(Arc::new(Opens))
    }
}

fn reward(open: bool) -> f64 {
    if open { 0.0 } else { -1.0 }
}

/// The lock's own rules, for any combination.
struct Opens;

impl Goal for Opens {
    fn reward(&self, dials: Value, combination: Value) -> EnvResult<f64> {
        self.terminates(dials, combination, false).map(reward)
    }

    fn terminates(&self, dials: Value, combination: Value, _: bool) -> EnvResult<bool> {
        Ok(dials.get::<i64>()? == combination.get::<i64>()?)
    }
}

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(60_000)?;
    let locks = |count| SerialVecEnv::new(count, |_| TimeLimit::new(Lock::default(), 24));
    for kind in [ReplayKind::Uniform, ReplayKind::Hindsight] {
        let mut dqn = Dqn::default();
        (dqn.replay.kind, dqn.learning_rate, dqn.gamma) = (kind, 1e-3.into(), 0.9);
        (dqn.batch_size, dqn.target_update_interval, dqn.policy.net_arch) = (128, 500, vec![256]);

        let mut trainer = Trainer::new(&dqn, locks(1)?, &Settings::new(steps).with_seed(0))?;
        trainer.learn(&mut [])?;
        let scores = evaluate(&trainer.policy(), &mut locks(10)?, &Evaluation::new(200))?;
        println!(
            "{kind} replay opens {:.0}% of locks",
            100.0 * scores.success_rate().unwrap_or(0.0)
        );
    }
    Ok(())
}
