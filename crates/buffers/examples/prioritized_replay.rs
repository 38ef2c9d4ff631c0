//! Tabular Q-learning from a prioritized buffer, with no network and no other part of Tolman.
//!
//! A random walker in a corridor is paid only at the far end. Priorities replay that rare step,
//! and then the steps that lead to it, until the whole corridor is known.

use tolman_buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Transition};
use tolman_spaces::{Batch, Ending, Layout, Rng, Space};

const CELLS: usize = 12;
const STEPS: usize = 3000;
const TIME_LIMIT: usize = 100;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cells = Layout::new(&Space::discrete(CELLS))?;
    let moves = Layout::new(&Space::discrete(2))?;
    let mut config = ReplayConfig::new(2000, ReplayKind::Prioritized);
    config.gamma = 0.9;
    let mut buffer = ReplayBuffer::new(&cells, &moves, &config)?;

    let (mut seen, mut done) = (Batch::new(&cells, 2), Batch::new(&moves, 1));
    let (mut batch, mut errors) = (buffer.samples(16), [0.0; 16]);
    let mut q = [[0.0f32; 2]; CELLS];
    let (mut rng, mut cell, mut age) = (Rng::new(0), 0, 0);

    for step in 0..STEPS {
        let action = rng.below(2);
        let next = if action == 1 { cell + 1 } else { cell.max(1) - 1 };
        let arrived = next == CELLS - 1;
        let ending = Ending::from_flags(arrived, age + 1 == TIME_LIMIT);
        seen.row_mut(0).set_discrete(cell as i64)?;
        seen.row_mut(1).set_discrete(next as i64)?;
        done.row_mut(0).set_discrete(action as i64)?;
        let (obs, action, next_obs) = (seen.row(0), done.row(0), seen.row(1));
        buffer.add(0, Transition { obs, action, reward: arrived.into(), next_obs, ending })?;
        (cell, age) = if ending.is_some() { (0, 0) } else { (next, age + 1) };

        // β rises to 1, so that the last updates are unbiased.
        buffer.sample(0.4 + 0.6 * step as f64 / STEPS as f64, &mut batch)?;
        for (row, priority) in errors.iter_mut().enumerate() {
            let [left, right] = q[batch.next_obs.row(row).discrete()? as usize];
            let target = batch.rewards[row] + batch.discounts[row] * left.max(right);
            let values = &mut q[batch.obs.row(row).discrete()? as usize];
            let value = &mut values[batch.actions.row(row).discrete()? as usize];
            let error = target - *value;
            *value += 0.5 * batch.weights[row] * error;
            // A step of priority 0 would never be drawn again.
            *priority = error.abs() + 1e-3;
        }
        buffer.update_priorities(&batch.handles, &errors)?;
    }

    println!("cell  learned  exact");
    for (cell, [_, right]) in q.iter().enumerate().take(CELLS - 1) {
        println!("{cell:4}  {right:7.3}  {:5.3}", config.gamma.powi((CELLS - 2 - cell) as i32));
    }
    Ok(())
}
