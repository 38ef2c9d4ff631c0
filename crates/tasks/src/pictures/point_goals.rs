use std::f64::consts::TAU;

use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH, towards};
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
        floor(canvas);
        goals.iter().for_each(|&place| target(canvas, place, near, place == goal));
        point(canvas, position, effort);
    })
}

/// `goal` lies on the unit circle.
pub(crate) fn draw_on_circle(
    position: [f32; 2],
    goal: [f32; 2],
    near: f64,
    effort: [f32; 2],
) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        floor(canvas);
        let along = |part| towards(project([0.0; 2]), TAU * f64::from(part) / 64.0, SCALE);
        canvas.line(&(0..=64).map(along).collect::<Vec<_>>(), 2.0, GUIDE);
        target(canvas, goal, near, true);
        point(canvas, position, effort);
    })
}

fn floor(canvas: &mut Canvas) {
    canvas.block(project([-2.0, 2.0]), project([2.0, -2.0]), 4.0, SCENERY);
    for at in [-1.0, 0.0, 1.0] {
        canvas.line(&[[at, -2.0], [at, 2.0]].map(project), 2.0, PAPER);
        canvas.line(&[[-2.0, at], [2.0, at]].map(project), 2.0, PAPER);
    }
}

fn target(canvas: &mut Canvas, place: [f32; 2], near: f64, is_goal: bool) {
    let (rim, area) = if is_goal { (GOAL, GOAL_AREA) } else { (GUIDE, SCENERY) };
    canvas.disc(project(place), SCALE * near + 2.0, rim);
    canvas.disc(project(place), SCALE * near, area);
}

fn point(canvas: &mut Canvas, position: [f32; 2], effort: [f32; 2]) {
    // Holding still takes small actions, whose arrows would only hide the point.
    if effort.iter().any(|effort| effort.abs() > 0.3) {
        let ahead = [0, 1].map(|axis| position[axis] + 0.3 * effort[axis]);
        canvas.arrow(&[position, ahead].map(project));
    }
    canvas.disc(project(position), 6.0, BODY);
}
