//! Trains PPO on CartPole from its preset, saves the policy, loads it again and scores it.

use tolman::prelude::*;

fn main() -> tolman::Result<()> {
    let mut config = RunConfig::preset("ppo", "CartPole-v1")?;
    (config.seed, config.steps) = (Some(0), tolman_examples::steps(config.steps)?);
    let mut trainer = config.trainer()?;

    // Look at the policy every 5,000 steps, and stop as soon as it is perfect.
    let mut watch = Evaluate::new(config.env.vector(4)?, 5_000, Evaluation::new(20))?;
    trainer.learn(&mut [&mut watch, &mut Stop::at_score(500.0)])?;
    println!("stopped after {} steps", trainer.agent().steps());

    trainer.policy().save("cartpole.tolman")?;
    let policy = Policy::load("cartpole.tolman")?;
    let scores = evaluate(&policy, &mut config.env.vector(4)?, &Evaluation::new(100))?;
    println!("cartpole.tolman scores {:.1} ± {:.1}", scores.mean_return(), scores.std_return());
    Ok(())
}
