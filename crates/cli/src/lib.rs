#![doc = include_str!("../README.md")]

mod args;
mod convert;
mod eval;
mod host;
mod inspect;
mod list;
mod output;
mod pictures;
mod signals;
mod train;
mod tune;

use std::ffi::OsString;

use args::Command;
use clap::Parser;
pub use host::Host;
use output::{Failure, note};
use tolman::RunOptions;

/// Runs a command line, whose first word is the program's name, and returns the exit status:
/// 0 done; 2 bad usage, settings or input file; 1 failure while running; 128 plus a signal's
/// number after that signal.
#[doc(hidden)]
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    run_with(args, None)
}

/// The same, with a host's environments and cluster.
#[doc(hidden)]
pub fn run_with(
    args: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    host: Option<&dyn Host>,
) -> u8 {
    let mut options = RunOptions::default();
    options.env_source = host.map(Host::env_source);
    let command = match Command::try_parse_from(args) {
        Ok(command) => command,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let outcome = match command {
        Command::Train(args) => train::train(args, options, host),
        Command::Resume(args) => train::resume(&args, options, host),
        Command::Tune(args) => tune::tune(args, host),
        Command::Eval(args) => eval::eval(&args, &options),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Plot(args) => pictures::plot(args),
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
