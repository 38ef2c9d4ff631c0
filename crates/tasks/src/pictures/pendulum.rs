use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, WIDTH, towards};
use super::{BODY, GOAL, GOAL_AREA, PAPER, SCENERY};

const ROD: f64 = 112.0;
const THICKNESS: f64 = 18.0;

/// Angles and torques are anticlockwise, as in Gymnasium's pictures.
pub(crate) fn draw(angle: f64, effort: f64) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        let pivot = (WIDTH / 2.0, HEIGHT / 2.0);
        canvas.disc(pivot, ROD + 1.0, SCENERY);
        canvas.disc(pivot, ROD - 1.0, PAPER);
        canvas.line(&[pivot, towards(pivot, 0.0, ROD)], THICKNESS + 8.0, GOAL_AREA);
        let marker = [(0.0, 16.0), (0.06, 28.0), (-0.06, 28.0)];
        canvas.polygon(&marker.map(|(turn, gap)| towards(pivot, turn, ROD + gap)), GOAL);

        canvas.line(&[pivot, towards(pivot, -angle, ROD)], THICKNESS, BODY);
        canvas.hub(pivot, 7.0);
        canvas.torque(pivot, 32.0, -effort);
    })
}
