//! Fills a buffer with a million Atari frames, draws stacks of four from it, and prints the most
//! memory that the process held. It needs Linux and 8 GB.

use tolman_buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Samples, Transition, View};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Batch, Ending, Layout, Space};

const FRAMES: usize = 1_000_000;
/// About a life in Breakout. Each episode keeps one frame more than its steps.
const EPISODE: usize = 40;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (obs, actions) =
        (Layout::new(&Space::bytes(&[84, 84, 1]))?, Layout::new(&Space::discrete(6))?);
    let mut config = ReplayConfig::new(FRAMES, ReplayKind::Prioritized);
    config.frame_stack = 4;
    let mut buffer = ReplayBuffer::new(&obs, &actions, &config)?;
    let (mut frames, action) = (Batch::new(&obs, 2), Batch::new(&actions, 1));
    for step in 0..FRAMES + 1000 {
        frames.row_mut((step + 1) % 2).get_mut::<u8>()?.fill(step as u8 | 1);
        let (obs, next_obs) = (frames.row(step % 2), frames.row((step + 1) % 2));
        let ending = (step % EPISODE == 0).then_some(Ending::Terminated);
        buffer.add(0, Transition { obs, action: action.row(0), reward: 0.0, next_obs, ending })?;
    }
    let preparer = Preparer::new(&obs, 4)?;
    let mut batch = Samples::new(preparer.layout(), &actions, 32)?;
    buffer.sample_with(1.0, View::new(&preparer, &|reward| reward), &mut batch)?;

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse()?;
    println!("{} frames took at most {:.2} GB", buffer.len(), kibibytes * 1024.0 / 1e9);
    Ok(())
}
