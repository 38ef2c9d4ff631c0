use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, WIDTH};
use super::{ACTION, BODY, GOAL, GOAL_AREA, INK, SCENERY};

const MARGIN: f64 = 30.0;
const FLOOR: f64 = 250.0;
/// The height of a bar at 1.
const FULL: f64 = 220.0;

/// Two bars for each arm: its chance in green, pale unless it is the best, and its share of the
/// pulls in blue.
pub(crate) fn draw(
    chances: &[f64],
    pulls: &[u64],
    pulled: Option<usize>,
) -> EnvResult<Option<Picture>> {
    let arms = chances.len() as f64;
    let size = ((WIDTH - 2.0 * MARGIN) / arms).min(80.0);
    let middle = |arm: usize| (WIDTH + size * (2.0 * arm as f64 + 1.0 - arms)) / 2.0;
    let best = chances.iter().copied().fold(0.0, f64::max);
    let total = pulls.iter().sum::<u64>().max(1) as f64;
    Canvas::picture(|canvas| {
        for (arm, (&chance, &count)) in chances.iter().zip(pulls).enumerate() {
            let [left, x, right] = [-0.4, 0.0, 0.4].map(|part| middle(arm) + part * size);
            let mut bar = |from, to, height: f64, colour| {
                let top = FLOOR - FULL * height;
                canvas.polygon(&[(from, FLOOR), (from, top), (to, top), (to, FLOOR)], colour);
            };
            bar(left, right, 1.0, SCENERY);
            bar(left, x, chance, GOAL);
            if chance < best {
                bar(left + 0.03 * size, x - 0.03 * size, (chance - 0.01).max(0.0), GOAL_AREA);
            }
            bar(x, right, count as f64 / total, BODY);
        }
        canvas.line(&[(MARGIN, FLOOR + 1.0), (WIDTH - MARGIN, FLOOR + 1.0)], 2.0, INK);
        if let Some(x) = pulled.map(middle) {
            let y = FLOOR + 10.0;
            canvas.polygon(&[(x, y), (x + 10.0, y + 15.0), (x - 10.0, y + 15.0)], ACTION);
        }
    })
}
