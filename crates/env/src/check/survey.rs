//! The first play: it checks each step and the episodes' ends, and records what others replay.

use std::time::{Duration, Instant};

use super::player::{Event, Player};
use super::report::{Fatal, Kind, Report};
use crate::{Ending, Env};

const MAX_EVENTS: usize = 10_000;
const MAX_TIME: Duration = Duration::from_secs(3);
/// Played and recorded however slow or large they are.
const MIN_EVENTS: usize = 4;
/// Enough to reach the end of two episodes with the common time limit of 1,000.
const MAX_RECORDED: usize = 2_500;
const MAX_RECORDED_BYTES: usize = 32 << 20;
/// Puzzles and bandits often do end after a fixed few steps.
const MAX_NATURAL_LENGTH: u64 = 10;
const MIN_EPISODES_ALIKE: usize = 3;

/// Returns the first events of the play.
pub(super) fn play<E: Env>(
    player: &mut Player<E>,
    report: &mut Report,
) -> Result<Vec<Event>, Fatal> {
    let bytes = player.spaces().observations.widths().size_in_bytes();
    let recorded = (MAX_RECORDED_BYTES / bytes).clamp(MIN_EVENTS, MAX_RECORDED);
    let mut trace = Vec::new();
    let mut episodes = Vec::new();
    let mut last_step = 0;
    let start = Instant::now();
    for _ in (0..MAX_EVENTS).take_while(|&count| count < MIN_EVENTS || start.elapsed() < MAX_TIME) {
        let event = player.play()?;
        check_event(&event, report);
        last_step = event.place.step;
        episodes.extend(event.step.ending.map(|ending| (ending, last_step)));
        if trace.len() < recorded {
            trace.push(event);
        }
    }
    check_episodes(&episodes, last_step, report);
    Ok(trace)
}

fn check_event(Event { place, obs, step }: &Event, report: &mut Report) {
    if let Err(error) = obs.row(0).check_finite() {
        report.error(Kind::NonFiniteObservation, || {
            format!(
                "the observation at {place} is not finite: {error}. Look for a division by zero \
                 or an overflow."
            )
        });
    } else if let Err(error) = obs.row(0).check() {
        report.error(Kind::OutsideSpace, || {
            format!(
                "the observation at {place} is outside its space: {error}. Clip it, or widen \
                 `observation_space`."
            )
        });
    }
    if !(step.reward as f32).is_finite() {
        report.error(Kind::Reward, || {
            format!(
                "the reward at {place} is {:e}, which is not a finite f32. Look for a division by \
                 zero, and keep penalties finite.",
                step.reward
            )
        });
    }
}

/// Takes the ending and length of each finished episode, and the step that the play stopped at.
fn check_episodes(episodes: &[(Ending, u64)], last_step: u64, report: &mut Report) {
    match *episodes {
        [] => report.warn(Kind::Endless, || {
            format!(
                "no episode ended within {last_step} random steps, so an evaluation might never \
                 finish. Wrap the environment in `TimeLimit`."
            )
        }),
        [first @ (Ending::Terminated, length), ..]
            if length > MAX_NATURAL_LENGTH
                && episodes.len() >= MIN_EPISODES_ALIKE
                && episodes.iter().all(|&episode| episode == first) =>
        {
            report.warn(Kind::HiddenTimeLimit, || {
                format!(
                    "all {} episodes terminated at step {length}. If that is a time limit, report \
                     it as truncated (in Rust, `Step::truncated_if`) or use `TimeLimit`: termination \
                     tells a learner that no reward could have followed.",
                    episodes.len()
                )
            });
        }
        _ => {}
    }
}
