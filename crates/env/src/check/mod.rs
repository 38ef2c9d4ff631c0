//! Tests an environment by playing it.

mod advice;
mod masks;
mod player;
mod replay;
mod report;
mod survey;

use player::{Event, Player};
pub use report::Report;
use report::{Fatal, Kind};

use crate::Env;

/// Plays environments from `make` with random actions that any action mask allows, and reports
/// what is wrong with them.
///
/// These are errors:
/// - an invalid space, or one that differs between instances;
/// - a method that fails or panics, though every action is valid;
/// - an observation that is outside its space, not finite or not wholly written;
/// - an action mask of the wrong shape, of other than 0 and 1, or that allows nothing before an
///   episode's end;
/// - a reward that is not finite;
/// - results that the seed and the actions do not determine;
/// - state that survives `reset`, except from one episode of a [trial](crate::Info::trial) to the
///   next, or does not survive `save_state` and `load_state`.
///
/// Warnings are for what is allowed but tends to spoil training: episodes that never end, a time
/// limit reported as termination, no `save_state`, real actions that do not run from −1 to 1, and
/// images that would not be treated as images.
///
/// The first play stops after 10,000 steps or 3 seconds, and at most 2,500 steps or 32 MiB of it
/// are replayed about ten times. A call that never returns cannot be interrupted. Some errors hide
/// others, so check again after a fix.
pub fn check_env<E: Env>(mut make: impl FnMut() -> E) -> Report {
    let mut report = Report::default();
    if let Err(fatal) = check(&mut make, &mut report) {
        report.end_with(fatal);
    }
    report
}

/// The part of [`check_env`] that plays one environment once, for an environment that cannot be
/// made again. It does not test whether runs repeat or whether state is saved.
pub fn survey_env(env: impl Env) -> Report {
    let mut report = Report::default();
    if let Err(fatal) = survey(|| env, &mut report) {
        report.end_with(fatal);
    }
    report
}

fn survey<E: Env>(
    make: impl FnOnce() -> E,
    report: &mut Report,
) -> Result<(Player<E>, Vec<Event>), Fatal> {
    let mut player = Player::new(make)?;
    advice::check_spaces(&player.spaces(), report);
    let trace = survey::play(&mut player, report)?;
    Ok((player, trace))
}

/// Returns the error that made the remaining checks pointless, if there was one.
fn check<E: Env>(make: &mut impl FnMut() -> E, report: &mut Report) -> Result<(), Fatal> {
    let (mut first, trace) = survey(&mut *make, report)?;
    let spaces = first.spaces();

    let mut fresh = || {
        let player = Player::new(&mut *make)?;
        spaces.expect(&player.spaces())?;
        Ok(player)
    };
    let saves = first.save_state()?.is_some();
    if !saves {
        report.warn(Kind::NoState, || {
            "`save_state` returns `None`, so a resumed run restarts its episodes and differs from \
             an unbroken one. Implement `save_state` and `load_state`, as with `encode_state` and \
             `decode_state`."
                .into()
        });
    }
    // Each of these takes a difference for proof of its own fault, so the earlier must have passed.
    replay::check_repeats(fresh()?, &trace)?;
    replay::check_writes(fresh()?, &trace, report);
    replay::check_reset(&mut first, &trace)?;
    if saves {
        replay::check_state(&mut first, fresh, &trace)?;
    }
    Ok(())
}
