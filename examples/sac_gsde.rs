//! Trains SAC with gSDE on MountainCarContinuous.
//!
//! The car must rock back and forth to climb the hill. Noise that is drawn anew at each step
//! cancels itself out, while gSDE's lasts, and so finds the flag.

use tolman::algos::EntCoef;
use tolman::prelude::*;
use tolman::train::TrainFreq;

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(50_000)?;
    let mut sac = Sac::default();
    (sac.use_sde, sac.policy.log_std_init) = (true, -3.67);
    // The noise is renewed before each round, so here it lasts 32 steps.
    (sac.train_freq, sac.gradient_steps) = (TrainFreq::Steps(32), 32);
    (sac.ent_coef, sac.gamma, sac.tau) = (EntCoef::Fixed(0.1), 0.9999, 0.01);
    (sac.learning_starts, sac.batch_size, sac.buffer_size) = (0, 512, 50_000);
    sac.policy.net_arch = NetArch::separate(&[64, 64]);

    let car = tolman::EnvConfig::new("MountainCarContinuous-v0");
    let mut trainer = Trainer::new(&sac, car.vector(1)?, &Settings::new(steps).with_seed(0))?;
    let mut watch = Evaluate::new(car.vector(5)?, 2_000, Evaluation::new(10))?;
    let mut report = |trainer: &mut Trainer| {
        let agent = trainer.agent();
        if let (true, Some(score)) =
            (agent.passed_multiple_of(2_000), agent.evaluations().latest_return)
        {
            println!("step {:>5}: return {score:.1}", agent.steps());
        }
        Ok(Control::Continue)
    };
    Ok(trainer.learn(&mut [&mut watch, &mut report, &mut Stop::at_score(90.0)])?)
}
