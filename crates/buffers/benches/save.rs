//! Times saving a buffer of a million steps, in turn with writing as many bytes to the same disk.

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::time::Instant;

use tolman_buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Transition};
use tolman_spaces::{Batch, Ending, Layout, Rng, Space};

const STEPS: usize = 1_000_000;
const EPISODE: usize = 200;
const ROUNDS: usize = 7;

fn filled(kind: ReplayKind, width: usize) -> Result<ReplayBuffer, Box<dyn Error>> {
    let mut rng = Rng::new(0);
    let mut rows = Batch::new(&Layout::new(&Space::unbounded(&[width]))?, EPISODE + 1);
    let action = Batch::new(&Layout::new(&Space::unbounded(&[4]))?, 1);
    (0..=EPISODE).for_each(|row| rows.row_mut(row).sample(&mut rng));
    let mut buffer =
        ReplayBuffer::new(rows.layout(), action.layout(), &ReplayConfig::new(STEPS, kind))?;
    for t in (0..EPISODE).cycle().take(STEPS) {
        let (obs, next_obs, ending) =
            (rows.row(t), rows.row(t + 1), Ending::from_flags(false, t + 1 == EPISODE));
        buffer.add(0, Transition { obs, action: action.row(0), reward: 1.0, next_obs, ending })?;
    }
    Ok(buffer)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (saved, plain) = (folder.path().join("saved"), folder.path().join("plain"));
    println!(
        "| Kind | Floats an observation | File (MB) | Save (s) | Plain write (s) | Ratio | Most allocated (MB) |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (kind, width) in
        [(ReplayKind::Uniform, 4), (ReplayKind::Uniform, 64), (ReplayKind::Prioritized, 64)]
    {
        let (buffer, mut result) = (filled(kind, width)?, Ok(()));
        let allocated = allocation_counter::measure(|| result = buffer.save(&saved)).bytes_max;
        result?;
        let (bytes, mut ours, mut theirs) = (fs::read(&saved)?, Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            fs::remove_file(&saved)?;
            let started = Instant::now();
            buffer.save(&saved)?;
            ours.push(started.elapsed().as_secs_f64());

            let (started, mut file) = (Instant::now(), File::create(&plain)?);
            file.write_all(&bytes)?;
            file.sync_all()?;
            theirs.push(started.elapsed().as_secs_f64());
            fs::remove_file(&plain)?;
        }
        let (ours, theirs, [size, allocated]) =
            (median(ours), median(theirs), [bytes.len() as f64, allocated as f64].map(|x| x / 1e6));
        println!(
            "| {kind} | {width} | {size:.0} | {ours:.3} | {theirs:.3} | {:.2}× | {allocated:.2} |",
            ours / theirs
        );
    }
    Ok(())
}
