//! Times PPO's update on each device of this build, and prints the milliseconds per minibatch as
//! JSON. `devices.py` runs it beside PyTorch.
//!
//! An update includes valuing the rollout, sending it, and bringing the new weights back.

use std::time::Instant;

use tolman::nn::built_devices;
use tolman::prelude::*;

const N_ENVS: usize = 64;

/// The median time of a minibatch, after one update that compiles any shaders.
fn time(ppo: &Ppo, space: &Space, device: DeviceKind, rounds: usize) -> tolman::Result<f64> {
    let (observations, actions) = (Layout::new(space)?, Layout::new(&Space::discrete(6))?);
    let mut settings = Settings::new(u64::MAX).with_seed(0);
    settings.device = device;
    let mut agent = Agent::new(ppo, &observations, &actions, N_ENVS, &settings)?;
    let (mut step, mut rng, mut times) = (agent.new_step(), Rng::new(0), Vec::new());
    agent.start(&step.obs)?;
    while times.len() <= rounds {
        agent.act()?;
        (0..N_ENVS).for_each(|env| step.obs.row_mut(env).sample(&mut rng));
        step.rewards.fill_with(|| rng.unit());
        let (before, started) = (agent.clock().updates, Instant::now());
        agent.observe(&step)?;
        if agent.is_between_rounds() {
            let updates = agent.clock().updates - before;
            times.push(started.elapsed().as_secs_f64() * 1e3 / updates as f64);
        }
    }
    times[1..].sort_by(f64::total_cmp);
    Ok(times[1 + rounds / 2])
}

fn main() -> tolman::Result<()> {
    // Cargo passes `--bench` too.
    let rounds = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(3).max(1);
    let cases = [
        ("mlp", Space::uniform_box(&[256], -1.0, 1.0), &[1024, 1024][..], 1024),
        ("nature", Space::bytes(&[4, 84, 84]), &[], 256),
    ];
    let mut fields = Vec::new();
    for (name, space, widths, batch_size) in cases {
        let mut ppo = Ppo::default();
        (ppo.n_steps, ppo.batch_size, ppo.n_epochs) = (batch_size / N_ENVS, batch_size, 10);
        ppo.policy.net_arch = NetArch::separate(widths);
        for device in built_devices() {
            fields.push(format!("\"{name} {device}\": {}", time(&ppo, &space, device, rounds)?));
        }
    }
    println!("{{{}}}", fields.join(", "));
    Ok(())
}
