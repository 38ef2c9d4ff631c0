use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, Point, WIDTH, towards};
use super::{ACTION, BODY, Colour, GOAL, GUIDE, INK, LIMB, PAPER, SCENERY};
use crate::games::{BET, Hand};

const COLOURS: [Colour; 2] = [BODY, LIMB];
const CARDS_Y: f64 = 105.0;
const MOVES_Y: f64 = 235.0;

/// Both cards, for the viewer, with the stakes between them and the moves so far below. The first
/// player is blue and on the left. The winner's card has a green frame.
pub(crate) fn draw(hand: &Hand) -> EnvResult<Option<Picture>> {
    Canvas::picture(|canvas| {
        for (player, side) in [-1.0, 1.0].into_iter().enumerate() {
            let centre = (WIDTH / 2.0 + 120.0 * side, CARDS_Y);
            if hand.winner() == Some(player) {
                tile(canvas, centre, (56.0, 76.0), 19.0, GOAL);
                tile(canvas, centre, (49.0, 69.0), 12.0, PAPER);
            }
            let has_folded = hand.winner() == Some(1 - player) && !hand.is_showdown();
            let colour = if has_folded { GUIDE } else { COLOURS[player] };
            tile(canvas, centre, (45.0, 65.0), 8.0, colour);
            letter(canvas, centre, hand.cards[player]);
            for y in [CARDS_Y + 18.0, CARDS_Y - 18.0].into_iter().take(hand.stake(player).into()) {
                chip(canvas, (WIDTH / 2.0 + 20.0 * side, y), COLOURS[player]);
            }
        }
        for turn in 0..3 {
            move_tile(canvas, hand.moves(), turn);
        }
    })
}

/// A chip for a bet, and a dash for a pass. The latest has a frame.
fn move_tile(canvas: &mut Canvas, moves: &[u8], turn: usize) {
    let (x, y) = (WIDTH / 2.0 + 66.0 * (turn as f64 - 1.0), MOVES_Y);
    if turn + 1 == moves.len() {
        tile(canvas, (x, y), (30.0, 30.0), 12.0, ACTION);
    }
    tile(canvas, (x, y), (26.0, 26.0), 8.0, SCENERY);
    match moves.get(turn) {
        Some(&BET) => chip(canvas, (x, y), COLOURS[turn % 2]),
        Some(_) => canvas.line(&[(x - 12.0, y), (x + 12.0, y)], 6.0, COLOURS[turn % 2]),
        None => {}
    }
}

fn tile(canvas: &mut Canvas, (x, y): Point, reach: Point, radius: f64, colour: Colour) {
    canvas.block((x - reach.0, y - reach.1), (x + reach.0, y + reach.1), radius, colour);
}

fn chip(canvas: &mut Canvas, centre: Point, colour: Colour) {
    canvas.disc(centre, 15.0, INK);
    canvas.disc(centre, 12.5, colour);
}

/// J, Q or K.
fn letter(canvas: &mut Canvas, (x, y): Point, card: u8) {
    let mut stroke = |points: &[Point]| {
        let points: Vec<_> = points.iter().map(|&(right, down)| (x + right, y + down)).collect();
        canvas.line(&points, 8.0, PAPER);
    };
    let arc = |centre: Point, radius: f64, tens_of_degrees: std::ops::RangeInclusive<i32>| {
        tens_of_degrees.map(move |tens| towards(centre, f64::from(10 * tens).to_radians(), radius))
    };
    match card {
        0 => {
            let hook = arc((0.0, 13.0), 14.0, 9..=27);
            stroke(&[(14.0, -27.0)].into_iter().chain(hook).collect::<Vec<_>>());
        }
        1 => {
            stroke(&arc((0.0, 0.0), 25.0, 0..=36).collect::<Vec<_>>());
            stroke(&[(7.0, 10.0), (25.0, 29.0)]);
        }
        _ => {
            stroke(&[(-16.0, -27.0), (-16.0, 27.0)]);
            stroke(&[(17.0, -27.0), (-12.0, 0.0), (18.0, 27.0)]);
        }
    }
}
