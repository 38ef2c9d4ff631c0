//! Trains several seeds side by side. Each has a process of its own, since Python's environments
//! would hold up each other's threads, and one that crashes must not end the others.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tolman::Seeds;
use tolman::log::ProgressBar;
use tolman::prelude::*;

use crate::args::{CommonArgs, RunningArgs};
use crate::output::{Failure, Outcome, note, print};
use crate::signals::Signals;

/// How often a seed reports its steps, and its supervisor looks for a signal.
const TICK: Duration = Duration::from_millis(100);
const STEPS: &str = "steps: ";

/// The program and the first arguments with which this command can be started again, if it can be.
pub(crate) type Launcher = Option<Vec<OsString>>;

/// A callback for a seed's process, which tells its supervisor how far it is.
pub(crate) fn reporter() -> impl Callback {
    let mut reported = Instant::now();
    move |trainer: &mut Trainer| {
        // Reading the clock at every step would show in a fast run.
        if trainer.agent().passed_multiple_of(64) && reported.elapsed() > TICK {
            reported = Instant::now();
            let _ = print(format_args!("{STEPS}{}", trainer.agent().steps()));
        }
        Ok(Control::Continue)
    }
}

/// The command for a seed's process, unless these arguments do not allow any.
fn check<'a>(launcher: &'a Launcher, args: &RunningArgs) -> Result<&'a [OsString], Failure> {
    if args.workers.is_some_and(|count| count > 0) || args.common.ray_address.is_some() {
        return Err(Failure::refused(NO_WORKERS));
    }
    tolman::train::check::count("threads", args.threads.unwrap_or(1) as u64)
        .map_err(Failure::refused)?;
    launcher.as_deref().ok_or_else(|| {
        Failure::refused(
            "each seed starts this program anew, so it must give `tolman_cli::run` its own arguments",
        )
    })
}

pub(crate) const NO_WORKERS: &str =
    "several seeds share this machine's cores, and cannot have workers; train each with --seed";

/// A line that a seed's process printed, or with None that it has ended.
type Report = (usize, Option<String>);

struct Seed<'a> {
    folder: &'a Path,
    process: Option<Child>,
    steps: u64,
    result: Option<Value>,
}

pub(crate) fn train_all(
    launcher: &Launcher,
    args: &RunningArgs,
    set_up: impl FnOnce() -> Result<Seeds, Failure>,
) -> Outcome {
    let command = check(launcher, args)?;
    // A signal must not leave some of the seeds without their folders.
    let signals = Signals::listen().map_err(Failure::failed)?;
    let seeds = set_up()?;
    let CommonArgs { quiet, json, .. } = args.common;
    let mut options = RunOptions::default();
    options.threads = args.threads;
    let at_once = options.threads().min(seeds.runs.len());
    let threads = options.threads() / at_once;
    let mut all = Vec::new();
    let mut total = 0u64;
    for folder in &seeds.runs {
        // A seed's own process says what is wrong with its folder.
        let steps = args.steps.or_else(|| Some(Run::config_in(folder).ok()?.steps));
        total = total.saturating_add(steps.unwrap_or(0));
        let saved = tolman::train::CheckpointHead::read(tolman::checkpoint_path(folder));
        let steps = saved.map_or(0, |head| head.policy().origin().steps);
        all.push(Seed { folder, process: None, steps, result: None });
    }
    let done = |all: &[Seed<'_>]| all.iter().map(|seed| seed.steps).sum::<u64>().min(total);
    let bar = (!quiet).then(|| {
        let (count, folder) = (all.len(), seeds.folder.display());
        note(format_args!("Training {count} seeds, {at_once} at a time, in {folder}"));
        ProgressBar::new(done(&all), total)
    });
    let tell = |text: String| bar.iter().for_each(|bar| bar.suspend(|| note(&text)));

    let (sender, reports) = mpsc::channel();
    let (mut started, mut running) = (0, 0);
    let (mut failed, mut refused) = (Vec::new(), 0);
    loop {
        if signals.status().is_some() {
            // A seed saves and ends when its input does, which is also so if this process is killed.
            all.iter_mut()
                .flat_map(|seed| &mut seed.process)
                .for_each(|own| drop(own.stdin.take()));
        } else if running < at_once && started < all.len() {
            let process =
                start(command, all[started].folder, args, threads, started, sender.clone());
            let unstarted =
                |error| Failure::failed(format!("cannot start {:?}: {error}", command[0]));
            all[started].process = Some(process.map_err(unstarted)?);
            (started, running) = (started + 1, running + 1);
            continue;
        }
        if running == 0 {
            break;
        }
        match reports.recv_timeout(TICK) {
            Ok((index, Some(line))) => all[index].hear(line),
            Ok((index, None)) => {
                running -= 1;
                let seed = &mut all[index];
                let status = seed.wait().map_err(Failure::failed)?;
                // On Windows, a process that Ctrl+C ends has a negative code.
                let was_stopped = signals.status().is_some()
                    && status.code().is_none_or(|code| !(0..=128).contains(&code));
                let folder = seed.folder.display();
                if status.success() {
                    tell(format!("{folder} has ended at step {}.", seed.steps));
                } else if !was_stopped {
                    failed.push(format!("{folder} ({status})"));
                    refused += usize::from(status.code() == Some(2));
                }
            }
            Err(_) => {}
        }
        bar.iter().for_each(|bar| bar.set_position(done(&all)));
    }
    bar.iter().for_each(ProgressBar::finish);
    signals.stand_down();

    if refused == all.len() {
        return Err(Failure::refused("no seed could go on"));
    }
    let again = format!("Continue with: tolman resume {:?}", seeds.folder);
    if !failed.is_empty() {
        return Err(Failure::failed(format!(
            "these seeds did not finish: {}. {again}",
            failed.join(", ")
        )));
    }
    if json {
        let runs = Vec::from_iter(all.iter().filter_map(|seed| seed.result.as_ref()));
        let finished = runs.len() == all.len() && runs.iter().all(|run| run["finished"] == true);
        print(
            json!({ "out": seeds.folder.display().to_string(), "finished": finished, "runs": runs }),
        )?;
    } else if !quiet && signals.status().is_some() {
        print(format_args!("Interrupted and saved. {again}"))?;
    } else if !quiet {
        match tolman_plot::compare(&seeds.runs, None, None) {
            Ok(found) => print(crate::compare::to_text(&found, None, false))?,
            Err(reason) => print(format_args!("There is no score: {reason}"))?,
        };
    }
    Ok(signals.status().unwrap_or(0))
}

fn start(
    command: &[OsString],
    folder: &Path,
    args: &RunningArgs,
    threads: usize,
    index: usize,
    reports: Sender<Report>,
) -> io::Result<Child> {
    let mut process = Command::new(&command[0])
        .args(&command[1..])
        .args(["resume", "--supervised", "--quiet", "--json"])
        .args(["--device", args.device.name(), "--threads", &threads.to_string()])
        .args(args.steps.map(|steps| format!("--steps={steps}")))
        .args(args.workers.map(|count| format!("--workers={count}")))
        .arg("--")
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let printed = BufReader::new(process.stdout.take().expect("it is piped"));
    thread::Builder::new().spawn(move || {
        let lines = printed.split(b'\n').map_while(Result::ok);
        let lines = lines.map(|line| Some(String::from_utf8_lossy(&line).into_owned()));
        lines.chain([None]).try_for_each(|line| reports.send((index, line)))
    })?;
    Ok(process)
}

impl Seed<'_> {
    fn hear(&mut self, line: String) {
        let result =
            || serde_json::from_str(&line).ok().filter(|own: &Value| own["out"].is_string());
        if let Some(steps) = line.strip_prefix(STEPS).and_then(|steps| steps.parse().ok()) {
            self.steps = steps;
        } else if let Some(result) = result() {
            self.steps = result["steps"].as_u64().unwrap_or(self.steps);
            self.result = Some(result);
        } else {
            // An environment printed it.
            note(line);
        }
    }

    fn wait(&mut self) -> io::Result<ExitStatus> {
        let mut process = self.process.take().expect("it was started");
        // Waiting would close its input, which it takes for a signal.
        let _input = process.stdin.take();
        process.wait()
    }
}
