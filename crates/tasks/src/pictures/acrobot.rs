use std::f64::consts::PI;

use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, WIDTH, towards};
use super::{BODY, GOAL, GOAL_AREA, GUIDE, LIMB};

const LINK: f64 = 68.0;

/// The angles are anticlockwise: the first from hanging down, the second from the first link.
pub(crate) fn draw([first, second]: [f64; 2], effort: f64) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        let pivot = (WIDTH / 2.0, HEIGHT / 2.0);
        let goal = pivot.1 - LINK;
        canvas.block((0.0, 0.0), (WIDTH, goal), 0.0, GOAL_AREA);
        canvas.block((0.0, goal - 1.0), (WIDTH, goal + 1.0), 0.0, GOAL);
        canvas.flag((WIDTH - 44.0, goal), 36.0);
        canvas.line(&[(pivot.0 - 22.0, pivot.1), (pivot.0 + 22.0, pivot.1)], 4.0, GUIDE);

        let elbow = towards(pivot, PI - first, LINK);
        canvas.line(&[pivot, elbow], 14.0, BODY);
        canvas.line(&[elbow, towards(elbow, PI - first - second, LINK)], 14.0, LIMB);
        canvas.hub(pivot, 6.0);
        canvas.hub(elbow, 8.0);
        canvas.torque(elbow, 20.0, -effort);
    })
}
