//! Checks and times the devices of a build. `scripts/bundle` packs it for a machine without cargo.
//!
//! | First argument | What it does |
//! |---|---|
//! | `agree` | Compares each algorithm's updates on each GPU with the CPU's, and tries its guards |
//! | `learn` | Trains a pixel task to its score on each GPU |
//! | `count` | Counts a GPU's launches and read-backs, and times sequences of several lengths |
//! | `time` | Prints the milliseconds of a minibatch on each device as JSON, for `devices.py` |
//!
//! Further words choose cases by name. `time` also takes the rounds and the threads.

mod agreement;
mod cases;
mod counting;
mod guards;
mod noise;
mod timing;

use std::process::ExitCode;
use std::time::Instant;

use tolman::nn::{built_devices, choose_device};
use tolman::prelude::*;

/// The command and the Python package use it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn has_word(wanted: &str) -> bool {
    std::env::args().any(|word| word == wanted)
}

/// The GPUs that work. Why any other does not is printed.
fn gpus() -> Vec<DeviceKind> {
    let works = |kind: &DeviceKind| {
        choose_device(*kind, 0).inspect_err(|error| eprintln!("Left out: {error}")).is_ok()
    };
    built_devices().filter(|&kind| kind != DeviceKind::Cpu).filter(works).collect()
}

/// Whether there is a GPU, and `check` passes on each.
fn on_each_gpu(check: fn(DeviceKind) -> Result<bool>) -> Result<bool> {
    let gpus = gpus();
    let mut passes = !gpus.is_empty();
    for gpu in gpus {
        println!("\n{gpu}, on {}:\n", counting::name(&choose_device(gpu, 0)?.0));
        passes &= check(gpu)?;
    }
    Ok(passes)
}

fn learn(gpu: DeviceKind) -> Result<bool> {
    // Random play scores 0.39.
    const TARGET: f64 = 2.0;
    let mut config = RunConfig::preset("ppo", "MiniBreakout-v0")?;
    config.seed = Some(0);
    let started = Instant::now();
    let mut trainer = config.trainer_on(config.env.vector(config.n_envs)?, gpu)?;
    trainer.learn(&mut [])?;
    let seconds = started.elapsed().as_secs_f64();
    let envs = &mut config.env.vector(16)?;
    let score = evaluate(&trainer.policy(), envs, &Evaluation::new(100))?.mean_return();
    println!(
        "PPO scores {score:.1} in MiniBreakout-v0 after {seconds:.0} s. It must reach {TARGET}."
    );
    Ok(score >= TARGET)
}

fn main() -> Result<ExitCode> {
    let passes = match std::env::args().nth(1).as_deref() {
        Some("agree") => on_each_gpu(agreement::compare_all)? & on_each_gpu(guards::check_all)?,
        Some("learn") => on_each_gpu(learn)?,
        Some("count") => on_each_gpu(counting::count_all)?,
        // A bare `cargo bench` passes its own flag.
        Some("time" | "--bench") => timing::time_all().map(|()| true)?,
        _ => return Err("say which of agree, learn, count and time to do".into()),
    };
    if !passes {
        eprintln!("A check failed, or no GPU works.");
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
