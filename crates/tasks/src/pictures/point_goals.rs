use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{BODY, GOAL, GOAL_AREA, GUIDE, PAPER, SCENERY};

/// Pixels for each unit of length.
const SCALE: f64 = 64.0;

/// The first axis points right and the second up.
fn project(place: [f32; 2]) -> Point {
    let [x, y] = place.map(|x| SCALE * f64::from(x));
    (WIDTH / 2.0 + x, HEIGHT / 2.0 - y)
}

/// `goal` is one of `goals`, and counts as reached within the distance `near`.
pub(crate) fn draw(
    position: [f32; 2],
    goal: [f32; 2],
    goals: &[[f32; 2]],
    near: f64,
    effort: [f32; 2],
) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        canvas.block(project([-2.0, 2.0]), project([2.0, -2.0]), 4.0, SCENERY);
        for at in [-1.0, 0.0, 1.0] {
            canvas.line(&[[at, -2.0], [at, 2.0]].map(project), 2.0, PAPER);
            canvas.line(&[[-2.0, at], [2.0, at]].map(project), 2.0, PAPER);
        }
        for &place in goals {
            let (rim, area) = if place == goal { (GOAL, GOAL_AREA) } else { (GUIDE, SCENERY) };
            canvas.disc(project(place), SCALE * near + 2.0, rim);
            canvas.disc(project(place), SCALE * near, area);
        }
        // Holding still takes small actions, whose arrows would only hide the point.
        if effort.iter().any(|effort| effort.abs() > 0.3) {
            let ahead = [0, 1].map(|axis| position[axis] + 0.3 * effort[axis]);
            canvas.arrow(&[position, ahead].map(project));
        }
        canvas.disc(project(position), 6.0, BODY);
    })
}
