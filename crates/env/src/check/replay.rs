//! Plays the recorded seed and actions again, under conditions that must make no difference.

use super::player::{Event, Player};
use super::report::{Fatal, Kind, Report, field_name};
use crate::Env;

pub(super) fn check_repeats<E: Env>(mut fresh: Player<E>, trace: &[Event]) -> Result<(), Fatal> {
    replay(&mut fresh, trace).map_err(|difference| Fatal {
        problem: format!("two new instances differ, given the same seed and actions: {difference}"),
        remedy: "Draw all randomness from the `rng` that is passed in, share no state between \
                 instances, and do not depend on a clock or on the order of a `HashMap`.",
    })
}

/// No byte can be spared to mark an element as unwritten, but what shows through must change
/// when the blank does.
pub(super) fn check_writes<E: Env>(mut fresh: Player<E>, trace: &[Event], report: &mut Report) {
    fresh.change_blank();
    if let Err(difference) = replay(&mut fresh, trace) {
        report.error(Kind::Unwritten, || {
            format!(
                "part of `obs` is not written, so what it held before shows through: {difference}. \
                 Write every element in each `reset` and `step`, zeros included."
            )
        });
    }
}

pub(super) fn check_reset<E: Env>(used: &mut Player<E>, trace: &[Event]) -> Result<(), Fatal> {
    // What leaks may be set by an episode's end, or cleared by it: reset both after one and before.
    let first_end = trace.iter().position(|event| event.step.ending.is_some());
    for last in [first_end.unwrap_or(trace.len() - 1), first_end.map_or(1, |end| end - 1)] {
        for events in [&trace[..=last], trace] {
            used.rewind()?;
            replay(used, events).map_err(|difference| Fatal {
                problem: format!(
                    "a used instance differs from a new one after `reset`: {difference}"
                ),
                remedy: "Make `reset` set every field that changes.",
            })?;
        }
    }
    Ok(())
}

pub(super) fn check_state<E: Env>(
    used: &mut Player<E>,
    mut fresh: impl FnMut() -> Result<Player<E>, Fatal>,
    trace: &[Event],
) -> Result<(), Fatal> {
    for start in [0, 2, trace.len() / 3] {
        // A vector resets at once, so it never saves an episode that has ended.
        let Some(last) = (start..trace.len()).find(|&i| trace[i].step.ending.is_none()) else {
            continue;
        };
        let (before, after) = trace.split_at(last + 1);
        used.rewind()?;
        before.iter().try_for_each(|_| used.play().map(drop))?;
        let Some(state) = used.save_state()? else { continue };
        let cursor = used.cursor.clone();

        // The second load takes an instance back from the end of its play.
        let mut loaded = fresh()?;
        for instance in ["new", "used"] {
            loaded.load_state(&state)?;
            loaded.cursor = cursor.clone();
            replay(&mut loaded, after).map_err(|difference| Fatal {
                problem: format!(
                    "the state saved after {} continues differently in a {instance} instance: \
                     {difference}",
                    trace[last].place
                ),
                remedy: "Make `save_state` and `load_state` cover every field that changes.",
            })?;
        }
    }
    Ok(())
}

/// Describes the first difference from the recorded events.
fn replay<E: Env>(player: &mut Player<E>, events: &[Event]) -> Result<(), String> {
    events.iter().try_for_each(|recorded| {
        let event = player.play().map_err(|failure| failure.problem)?;
        difference(recorded, &event)
            .map_or(Ok(()), |what| Err(format!("at {}, {what}", event.place)))
    })
}

fn difference(first: &Event, second: &Event) -> Option<String> {
    let a = first.obs.row(0);
    let b = second.obs.row(0);
    // Whole planes compare much faster than their elements, but a NaN never equals itself.
    if a.planes() != b.planes() {
        for (leaf, index) in a.layout().elements() {
            let a = a.element(leaf, index);
            let b = b.element(leaf, index);
            if !same(a, b) {
                let name = field_name("observation", &leaf.path);
                return Some(format!("element {index} of {name} was {a} and then {b}"));
            }
        }
    }
    let a = first.step;
    let b = second.step;
    if !same(a.reward, b.reward) {
        return Some(format!("the reward was {} and then {}", a.reward, b.reward));
    }
    if a.ending != b.ending {
        return Some(format!("the ending was {:?} and then {:?}", a.ending, b.ending));
    }
    None
}

fn same(a: f64, b: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan())
}
