use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, HEIGHT, WIDTH, towards};
use super::{BODY, GUIDE, INK, LIMB, SCENERY};

const GROUND: f64 = 232.0;
/// From the centre to where the episode ends.
const HALF_TRACK: f64 = 160.0;
const HALF_CART: f64 = 26.0;
/// Longer than to scale, so that small angles show.
const POLE: f64 = 130.0;

/// `position` is −1 and 1 at the ends of the track.
pub(crate) fn draw(position: f64, angle: f64, effort: f64) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        canvas.block((0.0, GROUND), (WIDTH, HEIGHT), 0.0, SCENERY);
        for side in [-1.0, 1.0] {
            let x = WIDTH / 2.0 + side * (HALF_TRACK + HALF_CART + 3.0);
            canvas.block((x - 3.0, GROUND - 30.0), (x + 3.0, GROUND), 0.0, GUIDE);
        }
        canvas.block((WIDTH / 2.0 - 1.0, GROUND), (WIDTH / 2.0 + 1.0, GROUND + 10.0), 0.0, GUIDE);
        canvas.block((0.0, GROUND), (WIDTH, GROUND + 2.0), 0.0, INK);

        let x = WIDTH / 2.0 + HALF_TRACK * position;
        let hinge = (x, GROUND - 32.0);
        canvas.block((x - HALF_CART, hinge.1), (x + HALF_CART, GROUND - 8.0), 4.0, BODY);
        canvas.line(&[hinge, towards(hinge, angle, POLE)], 8.0, LIMB);
        canvas.disc(hinge, 4.0, INK);
        for side in [-15.0, 15.0] {
            canvas.disc((x + side, GROUND - 7.0), 7.0, INK);
        }
        canvas.arrow(&[(x, GROUND + 22.5), (x + 18.0 * effort, GROUND + 22.5)]);
    })
}
