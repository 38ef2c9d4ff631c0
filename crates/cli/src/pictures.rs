//! Learning curves and recordings of episodes.

use tolman::{Lineup, RunOptions};
use tolman_plot::{Error, PlotOptions, RecordOptions, Recorded};

use crate::adapt::load_plain;
use crate::args::{Axis, PlotArgs, RecordArgs};
use crate::eval::env_for;
use crate::games::is_from_game;
use crate::output::{Failure, Outcome, check_output, print};

pub(crate) fn blame(error: Error) -> Failure {
    use tolman::train::Error::{Setting, Space};
    match error {
        Error::Setting(_)
        | Error::Read { .. }
        | Error::NoPicture
        | Error::Train(Setting(_) | Space(_)) => Failure::refused(error),
        _ => Failure::failed(error),
    }
}

pub(crate) fn plot(args: PlotArgs) -> Outcome {
    check_output(&args.output, None)?;
    let is_timed = args.x == Axis::Time;
    let read = if is_timed { tolman_plot::read_curves_by_time } else { tolman_plot::read_curves };
    let (curves, y_label) = read(&args.dirs, args.key.as_deref()).map_err(blame)?;
    let mut options = PlotOptions::new(y_label);
    if is_timed {
        options.x_label = "Seconds of training".into();
    }
    options.title = args.title;
    tolman_plot::plot(&curves, &options, &args.output).map_err(blame)?;
    print(format_args!("Wrote {}", args.output.display()))
}

pub(crate) fn record(args: &RecordArgs, options: &RunOptions) -> Outcome {
    check_output(&args.output, None)?;
    let policy = load_plain(&args.playing.path)?;
    let env = env_for(&policy, args.playing.env.as_deref(), options)?;

    let mut recording = RecordOptions::default();
    (recording.seed, recording.deterministic) = (args.playing.seed, !args.playing.stochastic);
    recording.max_steps = args.max_steps.unwrap_or(recording.max_steps);
    let recorded = if env.is_game() || is_from_game(&policy, args.playing.env.as_deref()) {
        let mut games = options.game_to_watch(&env).map_err(Failure::refused)?;
        let lineup = Lineup::load(&args.playing.path, &games);
        let seated = lineup.and_then(|lineup| lineup.seated(&games, recording.deterministic));
        let (players, seats) = seated.map_err(Failure::refused)?;
        tolman_plot::record_game(&mut games, (&players, &seats), &recording, &args.output)
    } else {
        let mut envs = options.env_to_watch(&env).map_err(Failure::refused)?;
        tolman_plot::record(&policy, &mut envs, &recording, &args.output)
    };
    let Recorded { steps, total_reward, cut, .. } = recorded.map_err(blame)?;
    let how = if cut { ", cut off there (see --max-steps)," } else { "" };
    print(format_args!(
        "Wrote {steps} steps{how} with a return of {total_reward:.1} to {}",
        args.output.display()
    ))
}
