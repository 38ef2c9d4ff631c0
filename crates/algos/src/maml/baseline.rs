//! Advantages from a linear baseline (Duan and others, 2016), which is fitted anew to each batch. A
//! critic that all tasks shared would not know which task it is in.

use nalgebra::{DMatrix, DVector};
use tolman_buffers::Samples;

/// The most numbers of an observation that the baseline reads, as its cost is their cube.
const MOST_INPUTS: usize = 128;
const RIDGE: f64 = 1e-3;

/// For the steps of whole episodes of these lengths, each discounted return to the episode's end, less
/// what the observation and the time predict of it.
pub(super) fn advantages(steps: &Samples, lengths: &[usize]) -> Vec<f32> {
    let rows = steps.rewards.len();
    let times = Vec::from_iter(lengths.iter().flat_map(|&length| 0..length));
    let mut returns = DVector::zeros(rows);
    for row in (0..rows).rev() {
        let later = if times.get(row + 1) > Some(&0) { returns[row + 1] } else { 0.0 };
        returns[row] = f64::from(steps.rewards[row]) + f64::from(steps.discounts[row]) * later;
    }

    let longest = lengths.iter().fold(1, |most, &length| length.max(most)) as f64;
    let inputs = steps.obs.layout().widths().floats.min(MOST_INPUTS);
    let features =
        DMatrix::from_fn(rows, 4 + 2 * inputs, |row, column| match column.checked_sub(4) {
            None => (times[row] as f64 / longest).powi(column as i32),
            Some(index) => {
                let input = f64::from(steps.obs.row(row).planes().floats[index / 2]);
                input.clamp(-10.0, 10.0).powi(1 + index as i32 % 2)
            }
        });
    let size = features.ncols();
    let normal = features.tr_mul(&features) + DMatrix::identity(size, size) * RIDGE;
    let weights = normal.lu().solve(&features.tr_mul(&returns));
    let errors = returns - features * weights.unwrap_or(DVector::zeros(size));
    errors.iter().map(|&error| error as f32).collect()
}

#[cfg(test)]
mod tests {
    use tolman_spaces::{Layout, Space};

    use super::*;

    /// The returns are 1 + 0.5 · 2 and 2, and then 3 + 0.5 · 6 and 6. At each time their mean is 4.
    #[test]
    fn an_advantage_is_a_return_less_the_mean_of_its_like() {
        let layout = Layout::new(&Space::unbounded(&[1])).unwrap();
        let mut steps = Samples::new(&layout, &layout, 4).unwrap();
        (steps.rewards, steps.discounts) = (vec![1.0, 2.0, 3.0, 6.0], vec![0.5; 4]);
        for (found, expected) in advantages(&steps, &[2, 2]).iter().zip([-2.0, -2.0, 2.0, 2.0]) {
            assert!((found - expected).abs() < 0.01, "{found} for {expected}");
        }
    }
}
