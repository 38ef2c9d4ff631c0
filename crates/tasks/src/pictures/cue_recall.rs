use tolman_env::{EnvResult, Picture};

use super::canvas::{Canvas, WIDTH, towards};
use super::{ACTION, BODY, GOAL, GOAL_AREA, GUIDE, INK, SCENERY};

const MARGIN: f64 = 30.0;
const TILES_Y: f64 = 110.0;
const TRACK_Y: f64 = 230.0;

/// A tile for each cue, over a track that runs to the question. `waited` is 0 while the cue shows,
/// and 1 at the question.
pub(crate) fn draw(
    cues: usize,
    cue: usize,
    waited: f64,
    chosen: Option<usize>,
) -> EnvResult<Option<Picture>> {
    let size = ((WIDTH - 2.0 * MARGIN) / cues as f64).min(80.0);
    let tile_x = |index: usize| (WIDTH + size * (2.0 * index as f64 + 1.0 - cues as f64)) / 2.0;
    let half_width = 0.44 * size;
    let half_height = 35.0;
    Canvas::picture(|canvas| {
        for index in 0..cues {
            // The viewer still sees the cue, paler, while the agent does not.
            let cue_colour = if waited > 0.0 && waited <= 1.0 { GOAL_AREA } else { GOAL };
            let x = tile_x(index);
            canvas.block(
                (x - half_width, TILES_Y - half_height),
                (x + half_width, TILES_Y + half_height),
                0.12 * size,
                if index == cue { cue_colour } else { SCENERY },
            );
        }
        if let Some(x) = chosen.map(tile_x) {
            let y = TILES_Y + half_height + 8.0;
            canvas.polygon(&[(x, y), (x + 10.0, y + 15.0), (x - 10.0, y + 15.0)], ACTION);
        }

        let start = MARGIN + 10.0;
        let end = WIDTH - MARGIN - 45.0;
        canvas.line(&[(start, TRACK_Y), (end, TRACK_Y)], 4.0, GUIDE);
        canvas.disc((start + (end - start) * waited.min(1.0), TRACK_Y), 9.0, BODY);
        question_mark(canvas, end + 32.0, waited == 1.0);
    })
}

fn question_mark(canvas: &mut Canvas, x: f64, is_asked: bool) {
    let colour = if is_asked { INK } else { SCENERY };
    let hook = (-5..=8).map(|part| towards((x, TRACK_Y - 10.0), 0.3 * f64::from(part), 10.0));
    let stem = [(x, TRACK_Y + 3.0), (x, TRACK_Y + 8.0)];
    canvas.line(&hook.chain(stem).collect::<Vec<_>>(), 5.0, colour);
    canvas.disc((x, TRACK_Y + 18.0), 3.5, colour);
}
