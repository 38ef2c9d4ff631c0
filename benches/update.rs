//! Times updates, and prints the milliseconds per minibatch as JSON. The arguments are the rounds
//! and the threads, and perhaps one case. `devices.py` and `real.py` run it.
//!
//! An update includes valuing the rollout, sending it, and bringing the new weights back. With the
//! argument `rehearse`, one thread does all parts, and only their longest chain counts.

use std::time::{Duration, Instant};

use tolman::nn::built_devices;
use tolman::prelude::*;
use tolman_kernels::rehearse;

/// The command and the Python package use it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CASES: [&str; 3] = ["mlp", "nature", "sac"];
const N_ENVS: usize = 64;

#[derive(Clone, Copy)]
struct Timing {
    rounds: usize,
    threads: usize,
    rehearses: bool,
}

impl Timing {
    /// The median time of a minibatch, after one update that compiles any shaders.
    fn of(self, mut agent: Agent) -> tolman::Result<f64> {
        agent.set_threads(if self.rehearses { 1 } else { self.threads })?;
        let mut step = agent.new_step();
        let mut rng = Rng::new(0);
        let mut times = Vec::new();
        agent.start(&step.obs)?;
        while times.len() <= self.rounds {
            agent.act()?;
            (0..step.rewards.len()).for_each(|env| step.obs.row_mut(env).sample(&mut rng));
            step.rewards.fill_with(|| rng.unit());
            let before = agent.clock().updates;
            let mut outcome = Ok(());
            let spent = self.measure(|| outcome = agent.observe(&step));
            outcome?;
            if let updates @ 1.. = agent.clock().updates - before {
                times.push(spent.as_secs_f64() * 1e3 / updates as f64);
            }
        }
        times[1..].sort_by(f64::total_cmp);
        Ok(times[1 + self.rounds / 2])
    }

    fn measure(self, work: impl FnOnce()) -> Duration {
        if self.rehearses {
            return rehearse(self.threads, work);
        }
        let started = Instant::now();
        work();
        started.elapsed()
    }
}

fn agent(case: &str, device: DeviceKind) -> tolman::Result<Agent> {
    let mut settings = Settings::new(u64::MAX).with_seed(0);
    settings.device = device;
    let numbers = |size| Layout::new(&Space::uniform_box(&[size], -1.0, 1.0));
    let (observations, widths, batch_size) = match case {
        "mlp" => (numbers(256)?, &[1024, 1024][..], 1024),
        "nature" => (Layout::new(&Space::bytes(&[4, 84, 84]))?, &[][..], 256),
        // These are HalfCheetah's sizes.
        _ => return Ok(Agent::new(&Sac::default(), &numbers(17)?, &numbers(6)?, 1, &settings)?),
    };
    let mut ppo = Ppo::default();
    (ppo.n_steps, ppo.batch_size, ppo.n_epochs) = (batch_size / N_ENVS, batch_size, 10);
    ppo.policy.net_arch = NetArch::separate(widths);
    Ok(Agent::new(&ppo, &observations, &Layout::new(&Space::discrete(6))?, N_ENVS, &settings)?)
}

fn main() -> tolman::Result<()> {
    // Cargo passes `--bench` too.
    let has = |wanted: &str| std::env::args().any(|word| word == wanted);
    let mut numbers = std::env::args().filter_map(|word| word.parse().ok());
    let rounds = numbers.next().unwrap_or(3).max(1);
    let threads = numbers.next().unwrap_or(1);
    let mut fields = Vec::new();
    for case in CASES.into_iter().filter(|case| has(case) || !CASES.into_iter().any(has)) {
        // SAC's updates are short, so it has more of them.
        let rounds = if case == "sac" { 200 * rounds } else { rounds };
        for device in built_devices() {
            let time =
                Timing { rounds, threads, rehearses: has("rehearse") }.of(agent(case, device)?)?;
            fields.push(format!("\"{case} {device}\": {time}"));
        }
    }
    println!("{{{}}}", fields.join(", "));
    Ok(())
}
