use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, Point, WIDTH};
use super::{BODY, GUIDE, INK, PAPER, SCENERY};

/// Pixels for each unit of position, and the position in the middle of the picture.
const SCALE: f64 = 192.0;
const MIDDLE: f64 = -0.3;
/// The ground's height is this many pixels times the sine of three times the position.
const HILL: f64 = 78.0;

fn ground(position: f64) -> Point {
    (WIDTH / 2.0 + SCALE * (position - MIDDLE), 178.0 - HILL * (3.0 * position).sin())
}

/// Takes a point that is some way forward and up from the ground at `position` to the picture.
fn standing_at(position: f64) -> impl Fn(Point) -> Point {
    let (x, y) = ground(position);
    let (sin, cos) = (3.0 * HILL * (3.0 * position).cos()).atan2(SCALE).sin_cos();
    move |(forward, up)| (x + forward * cos - up * sin, y - forward * sin - up * cos)
}

/// `wall` and `goal` are positions too.
pub(crate) fn draw(position: f64, wall: f64, goal: f64, effort: f64) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        canvas.line(&[(-21.0, 0.0), (-21.0, 16.0)].map(standing_at(wall)), 5.0, GUIDE);
        let road: Vec<_> = (-55..=55).map(|i| ground(MIDDLE + 0.02 * f64::from(i))).collect();
        canvas.polygon(&[&road[..], &[(WIDTH + 20.0, HEIGHT), (-20.0, HEIGHT)]].concat(), SCENERY);
        canvas.line(&road, 2.0, INK);
        canvas.flag(ground(goal), 44.0);

        let on_car = standing_at(position);
        canvas.line(&[(-13.0, 12.0), (13.0, 12.0)].map(&on_car), 10.0, BODY);
        let cabin = [(-12.0, 15.0), (-8.0, 23.0), (3.0, 23.0), (9.0, 15.0)].map(&on_car);
        canvas.polygon(&cabin, PAPER);
        canvas.line(&cabin, 3.0, BODY);
        for wheel in [(-10.0, 6.0), (10.0, 6.0)] {
            canvas.hub(on_car(wheel), 5.0);
        }
        canvas.arrow(&[(-8.0 * effort, 36.0), (10.0 * effort, 36.0)].map(&on_car));
    })
}
