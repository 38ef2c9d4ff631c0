use std::array;

use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{BODY, Colour, GOAL, GOAL_AREA, GUIDE, PAPER, SCENERY};

/// Pixels for each unit of length.
const SCALE: f64 = 96.0;
const CORNERS: [(f32, f32); 5] = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0)];

/// The first axis points right, the second away from the viewer and the third up.
fn project(place: [f32; 3]) -> Point {
    let [x, y, z] = place.map(|x| SCALE * f64::from(x));
    (WIDTH / 2.0 + x + 0.5 * y, HEIGHT / 2.0 - z - 0.35 * y)
}

/// The target counts as reached within the distance `near`.
pub(crate) fn draw(
    position: [f32; 3],
    target: [f32; 3],
    near: f32,
    effort: [f32; 3],
) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        draw_cube(canvas);
        let radius = SCALE * f64::from(near);
        draw_stalk(canvas, target, GOAL);
        draw_stalk(canvas, position, BODY);
        canvas.disc(project(target), radius + 2.0, GOAL);
        canvas.disc(project(target), radius, GOAL_AREA);
        // Holding still takes small actions, whose arrows would only hide the point.
        if effort.iter().any(|effort| effort.abs() > 0.3) {
            let ahead = array::from_fn(|axis| position[axis] + 0.2 * effort[axis]);
            canvas.arrow(&[position, ahead].map(project));
        }
        canvas.disc(project(position), 6.0, BODY);
    })
}

fn draw_cube(canvas: &mut Canvas) {
    let level = |z| CORNERS.map(|(x, y)| project([x, y, z]));
    canvas.polygon(&level(-1.0), SCENERY);
    for at in [-0.5, 0.0, 0.5] {
        canvas.line(&[[at, -1.0, -1.0], [at, 1.0, -1.0]].map(project), 1.0, PAPER);
        canvas.line(&[[-1.0, at, -1.0], [1.0, at, -1.0]].map(project), 1.0, PAPER);
    }
    for z in [-1.0, 1.0] {
        canvas.line(&level(z), 1.0, GUIDE);
    }
    for &(x, y) in &CORNERS[1..] {
        canvas.line(&[[x, y, -1.0], [x, y, 1.0]].map(project), 1.0, GUIDE);
    }
}

/// A line down to the floor, which shows how far away a place is.
fn draw_stalk(canvas: &mut Canvas, place: [f32; 3], colour: Colour) {
    let foot = project([place[0], place[1], -1.0]);
    canvas.line(&[(foot.0 - 3.0, foot.1), (foot.0 + 3.0, foot.1)], 4.0, colour);
    canvas.line(&[foot, project(place)], 1.5, colour);
}
