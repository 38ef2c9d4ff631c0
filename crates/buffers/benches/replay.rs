//! Times uniform and prioritized replay and prints JSON. `benches/buffers.py` compares it with cpprb.
//!
//! The arguments are capacities; without any, they are 10⁵ and 10⁶.

use std::hint::black_box;
use std::time::Instant;

use serde_json::{Map, Value, json};
use tolman_buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Result, Transition};
use tolman_spaces::{Batch, Ending, Layout, Rng, Space};

const OBS: usize = 64;
const ACTION: usize = 4;
const EPISODE: usize = 200;
const BATCH: usize = 256;
const DRAWS: usize = 2000;

/// The process's resident bytes, where the system tells.
fn resident() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(1024.0 * line.split_whitespace().next()?.parse::<f64>().ok()?)
}

/// The seconds for each call, and the allocations of all calls together.
fn time(calls: usize, mut call: impl FnMut(usize) -> Result<()>) -> Result<(f64, u64)> {
    let (start, mut result) = (Instant::now(), Ok(()));
    let counted = allocation_counter::measure(|| result = (0..calls).try_for_each(&mut call));
    result.map(|()| (start.elapsed().as_secs_f64() / calls as f64, counted.count_total))
}

fn measure(capacity: usize, kind: ReplayKind) -> Result<(Value, ReplayBuffer)> {
    let mut rng = Rng::new(0);
    let mut random = |width, rows| -> Result<Batch> {
        let mut batch = Batch::new(&Layout::new(&Space::unbounded(&[width]))?, rows);
        (0..rows).for_each(|row| batch.row_mut(row).sample(&mut rng));
        Ok(batch)
    };
    let (obs, actions) = (random(OBS, EPISODE + 1)?, random(ACTION, EPISODE)?);
    let priorities: Vec<f32> = (0..16 * BATCH).map(|_| rng.uniform(0.01, 2.0) as f32).collect();

    let before = resident();
    let config = ReplayConfig::new(capacity, kind);
    let mut buffer = ReplayBuffer::new(obs.layout(), actions.layout(), &config)?;
    let mut add = |step: usize| {
        let t = step % EPISODE;
        let ending = Ending::from_flags(false, t + 1 == EPISODE);
        let (obs, action, next_obs) = (obs.row(t), actions.row(t), obs.row(t + 1));
        buffer.add(0, Transition { obs, action, reward: 1.0, next_obs, ending })
    };
    // Enough laps to touch all the memory that a long run would.
    let (_, filling) = time(7 * capacity, &mut add)?;
    let (add_seconds, adding) = time(capacity, &mut add)?;
    let needed = 4 * (OBS + ACTION + 1 + usize::from(kind.is_prioritized())) * capacity;
    let memory_ratio = resident().zip(before).map(|(now, before)| (now - before) / needed as f64);

    let mut batch = buffer.samples(BATCH);
    let (sample_seconds, sampling) = time(DRAWS, |draw| {
        buffer.sample(0.4, black_box(&mut batch))?;
        if kind.is_prioritized() {
            buffer.update_priorities(&batch.handles, &priorities[draw % 16 * BATCH..][..BATCH])?;
        }
        Ok(())
    })?;
    let figures = json!({
        "add_seconds": add_seconds,
        "sample_seconds": sample_seconds,
        "add_allocations": filling + adding,
        "sample_allocations": sampling,
        "memory_ratio": memory_ratio,
    });
    Ok((figures, buffer))
}

fn main() -> Result<()> {
    let mut capacities: Vec<usize> =
        std::env::args().filter_map(|word| word.parse().ok()).collect();
    if capacities.is_empty() {
        capacities = vec![100_000, 1_000_000];
    }
    // Buffers are kept, because a later one that reused their memory would seem to need less.
    let (mut report, mut kept) = (Map::new(), Vec::new());
    for capacity in capacities {
        for kind in [ReplayKind::Uniform, ReplayKind::Prioritized] {
            let (figures, buffer) = measure(capacity, kind)?;
            report.insert(format!("{kind} {capacity}"), figures);
            kept.push(buffer);
        }
    }
    println!("{}", Value::Object(report));
    Ok(())
}
