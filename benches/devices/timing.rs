//! Times updates. With the argument `rehearse`, one thread does all parts, and only their longest
//! chain counts.

use std::time::{Duration, Instant};

use tolman::prelude::*;
use tolman_kernels::rehearse;

use crate::cases::{Case, chosen};
use crate::{Result, gpus, has_word};

pub fn time(work: &mut dyn FnMut()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn milliseconds(mut case: Case, rounds: usize, threads: usize) -> Result<f64> {
    let rehearses = has_word("rehearse");
    case.agent.set_threads(if rehearses { 1 } else { threads })?;
    let measure =
        |work: &mut dyn FnMut()| if rehearses { rehearse(threads, work) } else { time(work) };
    // The first round compiles and tunes a GPU's kernels.
    case.round(measure)?;
    let of_round = |_| {
        let (spent, minibatches) = case.round(measure)?;
        Ok(spent.as_secs_f64() * 1e3 / minibatches as f64)
    };
    Ok(median((0..rounds).map(of_round).collect::<Result<_>>()?))
}

pub fn time_all() -> Result<()> {
    let mut numbers = std::env::args().filter_map(|word| word.parse().ok());
    let rounds = numbers.next().unwrap_or(3).max(1);
    let threads = numbers.next().unwrap_or(1);
    let devices = [vec![DeviceKind::Cpu], gpus()].concat();
    let mut fields = Vec::new();
    for name in chosen() {
        // SAC's rounds are short, so it has more of them.
        let rounds = if name == "sac" { 200 * rounds } else { rounds };
        for &device in &devices {
            let time = milliseconds(Case::new(name, device, has_word("small"))?, rounds, threads)?;
            fields.push(format!("\"{name} {device}\": {time}"));
        }
    }
    println!("{{{}}}", fields.join(", "));
    Ok(())
}
