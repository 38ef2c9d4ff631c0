#![doc = include_str!("../README.md")]

mod adapt;
mod args;
mod compare;
mod convert;
mod data;
mod eval;
mod games;
mod host;
mod inspect;
mod list;
mod output;
mod pictures;
mod play;
mod seeds;
mod signals;
mod train;
mod tune;

use std::ffi::OsString;

use args::Command;
use clap::Parser;
pub use host::Host;
use output::{Failure, note};
use tolman::RunOptions;

/// Runs the `tolman` command, and returns its exit status. The first of `args` is the program's
/// name, as in [`std::env::args_os`].
///
/// The command knows whatever the program has given to [`tolman::register_algorithm`] and
/// [`tolman::register_environment`]. The status is 0 when it is done, 1 after a failure while
/// running, 2 for bad usage, settings or input, and 128 plus a signal's number after that signal.
///
/// `train` and `resume` take over the signals that ask a process to end, so that they can save
/// first. A process should therefore run one command at a time. For `--seeds` the program is
/// started again for each, so `args` must then be its own.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    run_with(args, None)
}

/// Like [`run`], with a host's environments and cluster.
pub fn run_with(
    args: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    host: Option<&dyn Host>,
) -> u8 {
    let mut options = RunOptions::default();
    options.env_source = host.map(Host::env_source);
    let args = Vec::from_iter(args.into_iter().map(Into::<OsString>::into));
    let is_whole_program = std::env::args_os().eq(args.iter().cloned());
    let launcher = || {
        let own = std::env::current_exe().ok().filter(|_| is_whole_program);
        host.and_then(Host::command).or(own.map(|program| vec![program.into()]))
    };
    let command = match Command::try_parse_from(args) {
        Ok(command) => command,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let outcome = match command {
        Command::Train(args) => train::train(*args, options, host, &launcher()),
        Command::Resume(args) => train::resume(&args, options, host, &launcher()),
        Command::Tune(args) => tune::tune(args, host),
        Command::Eval(args) => eval::eval(&args, &options),
        Command::Adapt(args) => adapt::adapt(&args, &options),
        Command::Match(args) => games::play_match(&args, &options),
        Command::Play(args) => play::play(&args, &options),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Plot(args) => pictures::plot(args),
        Command::Compare(args) => compare::compare(&args),
        Command::Record(args) => pictures::record(&args, &options),
        Command::Export(args) => convert::export(&args),
        Command::Import(args) => convert::import(&args),
        Command::List => list::list(),
    };
    outcome.unwrap_or_else(|Failure { status, message }| {
        note(format_args!("error: {message}"));
        status
    })
}
