//! Trains PPO on Pendulum with and without gSDE, and measures how smoothly each explores.
//!
//! gSDE keeps its noise for several steps, so a motor sees far fewer sudden changes.

use tolman::env::VecStep;
use tolman::prelude::*;

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(100_000)?;
    for use_sde in [false, true] {
        let mut ppo = Ppo::default();
        (ppo.n_steps, ppo.gamma, ppo.learning_rate) = (1024, 0.9, 1e-3.into());
        (ppo.use_sde, ppo.sde_sample_freq) = (use_sde, 16);
        ppo.policy.log_std_init = if use_sde { -1.5 } else { 0.0 };

        let pendulum = tolman::EnvConfig::new("Pendulum-v1");
        let mut trainer =
            Trainer::new(&ppo, pendulum.vector(4)?, &Settings::new(steps).with_seed(0))?;
        trainer.learn(&mut [])?;

        let policy = trainer.policy();
        let score =
            evaluate(&policy, &mut pendulum.vector(4)?, &Evaluation::new(40))?.mean_return();
        let change = mean_change_of_torque(&policy, &mut pendulum.vector(1)?)?;
        println!(
            "gSDE {use_sde:<5}: return {score:.0}; exploring changes the torque by {change:.2} a step"
        );
    }
    Ok(())
}

fn mean_change_of_torque(policy: &Policy, env: &mut dyn VecEnv) -> tolman::Result<f32> {
    const STEPS: usize = 2_000;
    let mut explorer = Predictor::stochastic(policy, 1, 0);
    let mut step = VecStep::new(env.observation_layout(), 1);
    env.reset(0, &mut step.obs)?;

    let (mut previous, mut total) = (0.0, 0.0);
    for _ in 0..STEPS {
        let action = explorer.predict_batch(&step.obs)?;
        let torque = action.row(0).floats()?[0];
        total += (torque - previous).abs();
        previous = torque;
        env.step(action, &mut step)?;
    }
    Ok(total / STEPS as f32)
}
