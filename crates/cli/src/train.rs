use std::path::Path;

use tolman::prelude::*;
use tolman::{Pretrained, RunFile, Seeds, Summary};

use crate::adapt::before_and_after;
use crate::args::{CommonArgs, ResumeArgs, RunningArgs, TrainArgs};
use crate::eval::note_on_cuts;
use crate::games;
use crate::host::{Host, needed};
use crate::output::{Failure, Outcome, note, print, print_fields};
use crate::seeds::{self, Launcher};
use crate::signals::Signals;

pub(crate) fn train(
    args: TrainArgs,
    mut options: RunOptions,
    host: Option<&dyn Host>,
    launcher: &Launcher,
) -> Outcome {
    let change = |file: &mut RunFile| {
        args.set.iter().try_for_each(|(key, value)| file.set(key, value)).map_err(Failure::refused)
    };
    let mut file = run_file(&args).map_err(Failure::refused)?;
    args.data.iter().try_for_each(|path| file.set_data(path)).map_err(Failure::refused)?;
    // The changes come first as they may choose the recipe, and last as they must hold.
    change(&mut file)?;
    file.follow_recipe(options.env_source.as_deref()).map_err(Failure::refused)?;
    let first = args.init.as_ref().map(|path| Pretrained::open(path, args.vecnormalize.as_deref()));
    let first = first.transpose().map_err(Failure::refused)?;
    if let Some(first) = &first {
        first.shape(&mut file).map_err(Failure::refused)?;
        let warnings = first.warnings().into_iter().filter(|_| !args.running.common.quiet);
        warnings.for_each(|warning| note(format_args!("warning: {warning}")));
    }
    change(&mut file)?;
    file.evaluate_offline(args.running.steps).map_err(Failure::refused)?;
    let mut config = file.resolve().map_err(Failure::refused)?;
    config.steps = args.running.steps.unwrap_or(config.steps);
    config.seed = args.seed.or(config.seed);
    config.n_envs = args.n_envs.unwrap_or(config.n_envs);
    if let Some(count) = args.seeds {
        let config = config.with_workers(args.running.workers);
        if config.workers.is_some() {
            return Err(Failure::refused(seeds::NO_WORKERS));
        }
        (options.device, options.threads) = (args.running.device, Some(1));
        return seeds::train_all(launcher, &args.running, || {
            let all = Seeds::create(count, first.as_ref(), &config, args.out.as_deref(), &options);
            if all.is_ok() && !args.running.common.quiet {
                warn_of(&config);
            }
            all.map_err(not_set_up)
        });
    }
    connect(config.clone(), &args.running, &mut options, host)?;
    carry_out(&args.running, false, options, |options| {
        Run::create_from(first.as_ref(), config, args.out.as_deref(), options)
    })
}

fn run_file(args: &TrainArgs) -> tolman::Result<RunFile> {
    let is_yaml = |path: &Path| {
        path.extension()
            .is_some_and(|own| ["yml", "yaml"].iter().any(|yaml| own.eq_ignore_ascii_case(yaml)))
    };
    let refuse = |reason: &str| Err(tolman::Error::Setting(reason.into()));
    match (args.config.as_deref(), &args.algo, &args.env) {
        (None, Some(algo), Some(env)) => {
            let mut file = RunFile::preset(algo, env);
            file.yield_self_play_to(args.set.iter().map(|(key, _)| key.as_str()));
            Ok(file)
        }
        (None, Some(algo), None) => Ok(RunFile::preset(algo, "")),
        (Some(path), Some(algo), Some(env)) if is_yaml(path) => RunFile::read_zoo(path, algo, env),
        (Some(path), None, None) if !is_yaml(path) => RunFile::read(path),
        (Some(path), ..) if !is_yaml(path) => refuse(
            "a run file names its algorithm and environment, so ALGO and ENV cannot be used with it",
        ),
        _ => refuse(
            "a file of the RL Zoo needs ALGO and ENV, as in: tolman train ppo CartPole-v1 --config ppo.yml",
        ),
    }
}

pub(crate) fn resume(
    args: &ResumeArgs,
    mut options: RunOptions,
    host: Option<&dyn Host>,
    launcher: &Launcher,
) -> Outcome {
    if let Some(all) = Seeds::find(&args.dir).map_err(Failure::refused)? {
        return seeds::train_all(launcher, &args.running, || Ok(all));
    }
    // Resuming says what is wrong with a folder.
    if let Ok(config) = Run::config_in(&args.dir) {
        connect(config, &args.running, &mut options, host)?;
    }
    carry_out(&args.running, args.supervised, options, |options| {
        Run::resume(&args.dir, args.running.steps, options)
    })
}

/// Reaches Ray if the run has workers. Ray takes over signals, so this comes before we listen.
fn connect(
    config: RunConfig,
    args: &RunningArgs,
    options: &mut RunOptions,
    host: Option<&dyn Host>,
) -> Result<(), Failure> {
    options.workers = args.workers;
    let config = config.with_workers(args.workers);
    let address = args.common.ray_address.as_deref();
    match config.workers {
        Some(workers) => {
            workers.check(config.n_envs).map_err(Failure::refused)?;
            let source = needed(host)?.connect(address, workers.cpus * workers.count as f64);
            options.worker_source = Some(source.map_err(Failure::refused)?);
        }
        None if address.is_some() => return Err(Failure::refused("--ray-address needs --workers")),
        None => {}
    }
    Ok(())
}

fn not_set_up(error: tolman::Error) -> Failure {
    if error.is_out_of_space() { Failure::failed(error) } else { Failure::refused(error) }
}

fn carry_out(
    args: &RunningArgs,
    is_supervised: bool,
    mut options: RunOptions,
    set_up: impl FnOnce(&RunOptions) -> tolman::Result<Run>,
) -> Outcome {
    let CommonArgs { quiet, json, .. } = args.common;
    let mut signals = Signals::listen().map_err(Failure::failed)?;
    (options.device, options.threads, options.verbose) = (args.device, args.threads, !quiet);
    if is_supervised {
        signals.watch_input().map_err(Failure::failed)?;
    }
    let mut run = set_up(&options).map_err(not_set_up)?;
    if !quiet {
        announce(&run);
    }

    let restarted_episodes = restarts_episodes(&run);
    let mut is_silent = quiet;
    let mut warn = |trainer: &mut Trainer| {
        if !is_silent && let Some(stall) = trainer.agent().stall() {
            note(format_args!("warning: {stall}"));
            is_silent = true;
        }
        Ok(Control::Continue)
    };
    run.pause_when(signals.overdue());
    let mut report = seeds::reporter();
    let mut callbacks: Vec<&mut dyn Callback> = vec![&mut warn, &mut signals];
    if is_supervised {
        callbacks.push(&mut report);
    }
    let summary = run.train(&mut callbacks).map_err(Failure::failed)?;
    signals.stand_down();
    if json {
        let fields = [
            ("out", run.folder().display().to_string().into()),
            ("seed", run.config().seed.into()),
            ("device", run.trainer().agent().device().name().into()),
            ("steps", summary.steps.into()),
            ("updates", summary.updates.into()),
            ("train_seconds", summary.train_seconds.into()),
            ("finished", summary.finished.into()),
            ("restarted_episodes", restarted_episodes.into()),
        ];
        print_fields(&fields, true)?;
    } else if !quiet {
        print(
            conclusion(&run, &summary, &options, signals.status().is_some())
                .map_err(Failure::failed)?,
        )?;
    }
    Ok(signals.status().unwrap_or(0))
}

fn restarts_episodes(run: &Run) -> bool {
    run.trainer().will_restart_episodes() && !run.trainer().agent().is_finished()
}

fn warn_of(config: &RunConfig) {
    config.warnings().iter().flatten().for_each(|warning| note(format_args!("warning: {warning}")));
}

fn announce(run: &Run) {
    let config = run.config();
    let agent = run.trainer().agent();
    let algo = config.algo.name();
    let data = config.data.as_ref().and_then(|data| data.path.as_deref());
    let task = match (config.env.name(), data) {
        (_, Some(data)) if agent.is_offline() => data.display().to_string(),
        (env, Some(data)) => format!("{env} and {}", data.display()),
        (env, None) => env.into(),
    };
    let folder = run.folder().display();
    note(format_args!(
        "Training {algo} on {task} with seed {}, on device {}, in {folder}",
        agent.seed(),
        agent.device()
    ));
    if let Some(workers) = config.workers {
        note(format_args!("Its {} environments run on {} workers.", config.n_envs, workers.count));
    }
    run.trainer().arena().into_iter().for_each(|arena| note(games::describe(arena.roles())));
    let is_built_in = tolman::tasks::make_game(config.env.bare_name(), &[]).is_ok();
    if config.self_play.is_some() && !is_built_in {
        note("If they cooperate, set self_play = false.");
    }
    warn_of(config);
    if restarts_episodes(run) {
        note("The environments could not be restored, so their episodes start anew.");
        run.trainer().restart_reason().into_iter().for_each(note);
    }
}

fn conclusion(
    run: &Run,
    summary: &Summary,
    options: &RunOptions,
    interrupted: bool,
) -> tolman::Result<String> {
    let Summary { steps, train_seconds, finished, .. } = summary;
    if interrupted {
        return Ok(format!(
            "Interrupted at step {steps} and saved. Continue with: tolman resume {:?}",
            run.folder()
        ));
    }
    let how = match finished {
        true if *steps < run.config().steps => "The held-out loss had stopped falling at",
        true => "Reached",
        false => "Met a [stop] condition at",
    };
    let mut lines = vec![format!("{how} step {steps} after {train_seconds:.1} s.")];
    if run.config().env.name().is_empty() {
        lines.push(format!("The policy is {}", tolman::policy_path(run.folder()).display()));
        return Ok(lines.join("\n"));
    }

    let mut evaluation = Evaluation::new(10).of(run.trainer().agent());
    evaluation.max_steps = run.config().eval.and_then(|eval| eval.max_steps);
    for path in [tolman::policy_path(run.folder()), run.best_policy_path()]
        .into_iter()
        .filter(|path| path.exists())
    {
        if run.config().is_game() {
            lines.push(games::conclusion(&path, run.config(), options)?);
            continue;
        }
        let agent = run.trainer().agent();
        let mut envs = options.envs_for(&run.config().env, &evaluation)?;
        let (scores, path) = match agent.adapts() {
            false => (evaluate(&Policy::load(&path)?, &mut envs, &evaluation)?, path),
            true if path == run.best_policy_path() => {
                (tolman::load_agent(&path)?.evaluate(&mut envs, &evaluation)?, path)
            }
            true => {
                (agent.evaluate(&mut envs, &evaluation)?, tolman::checkpoint_path(run.folder()))
            }
        };
        let episodes = evaluation.episodes;
        let mean = scores.mean_return();
        let std = scores.std_return();
        lines.push(format!(
            "Mean return over {episodes} episodes: {mean:.1} ± {std:.1} for {}",
            path.display()
        ));
        lines.extend(before_and_after(&scores));
        lines.extend(note_on_cuts(&scores, "eval.max_steps"));
    }
    Ok(lines.join("\n"))
}
