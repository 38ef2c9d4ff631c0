//! A run with a folder: logs, evaluation, checkpoints and resuming.

mod callbacks;
mod display;
mod folder;
mod logs;
mod options;
mod resume;
mod seeds;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::Instant;

use callbacks::{Callbacks, checkpoint};
use display::Display;
use folder::{BEST_POLICY, Folder, RUN_FILE, STARTED_FROM, next_free};
pub(crate) use folder::{CHECKPOINT, POLICY};
pub use folder::{checkpoint_path, is_run_file, policy_path};
use logs::log_to_folder;
pub use options::{RunOptions, WorkerSource};
use resume::{configs_in, expect_nothing_to_lose, load};
pub use seeds::Seeds;
use tolman_train::callbacks::{Callback, Checkpoint, Control, Evaluate, Stop};
use tolman_train::games::{Casting, Games, Roles, policy_beside};
use tolman_train::{Interrupt, Trainer};

use crate::{Error, Pretrained, Result, RunConfig};

/// Where a run stood when [`Run::train`] returned.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The steps of the whole run so far.
    pub steps: u64,
    /// The minibatches that the whole run has learned from.
    pub updates: u64,
    /// The time that this call spent in the loop.
    pub train_seconds: f64,
    /// Whether the run reached its length, and was not stopped early.
    pub finished: bool,
}

/// A run that lives in a folder, as `tolman train` makes them.
pub struct Run {
    config: RunConfig,
    trainer: Trainer,
    evaluate: Option<Evaluate>,
    stops: Vec<Stop>,
    checkpoint: Checkpoint,
    display: Option<Display>,
    folder: Folder,
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run")
            .field("folder", &self.folder())
            .field("trainer", &self.trainer)
            .finish_non_exhaustive()
    }
}

impl Run {
    /// Sets a new run up in `out`, or in the next free `runs/ALGO-ENV_N`. Nothing is written
    /// unless every setting is valid and the folder holds no run.
    pub fn create(config: RunConfig, out: Option<&Path>, options: &RunOptions) -> Result<Self> {
        Self::create_from(None, config, out, options)
    }

    /// The same from any `first` weights, which the settings were [shaped](Pretrained::shape) for.
    pub fn create_from(
        first: Option<&Pretrained>,
        config: RunConfig,
        out: Option<&Path>,
        options: &RunOptions,
    ) -> Result<Self> {
        Self::create_in(first, config, options, |config| {
            out.map_or_else(|| next_free(config), |path| Ok(path.into()))
        })
    }

    /// `place` is asked for the folder once the settings have proved valid.
    fn create_in(
        first: Option<&Pretrained>,
        config: RunConfig,
        options: &RunOptions,
        place: impl FnOnce(&RunConfig) -> Result<PathBuf>,
    ) -> Result<Self> {
        let mut config = config.with_workers(options.workers).seeded()?;
        let (games, casting) = cast(&mut config, None, options)?.unzip();
        let (envs, data) = options.surroundings(&config, games.as_ref())?;
        let mut trainer = config.trainer_with(envs, data.as_ref(), options.device)?;
        first.iter().try_for_each(|first| first.give_to(trainer.agent_mut()))?;
        let mut trainer = options.complete(trainer, &config, games)?;
        let callbacks = Callbacks::new(&config, options)?;
        let folder = Folder::create(&place(&config)?)?;
        // The run must go on with the same players, whatever becomes of their files.
        for (name, player) in casting.iter().flat_map(|casting| &casting.players) {
            let copy = policy_beside(&folder.file(POLICY), name);
            player.as_policy().iter().try_for_each(|policy| policy.save(&copy))?;
        }
        if let Some(first) = first {
            // With a run file alone, resuming would start from fresh weights, and a comparison
            // would count this run among those that did.
            trainer.save(folder.file(CHECKPOINT))?;
            let note = folder.file(STARTED_FROM);
            std::fs::write(&note, format!("{}\n", first.path().display()))
                .map_err(Error::io("write", &note))?;
        }
        folder.write_run_file(&config)?;
        Self::assemble(config, trainer, callbacks, folder, options)
    }

    /// Continues the run in a folder from its checkpoint, or from the start if it has none yet.
    /// The logs are cut back to that point. `steps` gives the run a new length.
    pub fn resume(
        path: impl AsRef<Path>,
        steps: Option<u64>,
        options: &RunOptions,
    ) -> Result<Self> {
        let folder = Folder::open(path.as_ref())?;
        let run_file = folder.file(RUN_FILE);
        let checkpoint = folder.file(CHECKPOINT);
        let (saved, written) = configs_in(&folder.path)?;
        let config = RunConfig { steps: steps.unwrap_or(written.steps), ..written.clone() };
        let mut config = config.with_workers(options.workers).seeded()?;
        let (games, _) = cast(&mut config, Some(&folder.file(POLICY)), options)?.unzip();
        let callbacks = Callbacks::new(&config, options)?;
        let (envs, data) = options.surroundings(&config, games.as_ref())?;

        let trainer = match saved {
            Some(saved) => load(&checkpoint, &saved, &config, (envs, data), options.device)?,
            None => {
                expect_nothing_to_lose(&folder, &config)?;
                config.trainer_with(envs, data.as_ref(), options.device)?
            }
        };
        let trainer = options.complete(trainer, &config, games)?;
        let run = Self::assemble(config, trainer, callbacks, folder, options)?;
        if run.config != written || !run_file.exists() {
            run.folder.write_run_file(&run.config)?;
        }
        Ok(run)
    }

    /// Whether a folder holds a run, which [`resume`](Self::resume) would go on with.
    pub fn is_in(path: impl AsRef<Path>) -> bool {
        folder::holds_run(path.as_ref())
    }

    /// The settings with which [`resume`](Self::resume) would go on in a folder. Reading them does
    /// not lock or change the folder.
    pub fn config_in(path: impl AsRef<Path>) -> Result<RunConfig> {
        Ok(configs_in(path.as_ref())?.1)
    }

    fn assemble(
        config: RunConfig,
        mut trainer: Trainer,
        callbacks: Callbacks,
        folder: Folder,
        options: &RunOptions,
    ) -> Result<Self> {
        let Callbacks { evaluate, stops } = callbacks;
        let evaluate = evaluate
            .map(|evaluate| evaluate.keep_best(BEST_POLICY).in_folder(folder.anchor.clone()));
        let mut checkpoint = checkpoint(&config, &folder)?;
        trainer.agents_mut().try_for_each(|agent| agent.set_threads(options.threads()))?;
        let logged = trainer.agent().logged_episodes();
        log_to_folder(trainer.agent_mut(), &folder, &config)?;
        // Rows have gone from the monitor file, and the next resume must know where to cut it.
        if trainer.agent().steps() > 0 && trainer.agent().logged_episodes() != logged {
            checkpoint.save(&mut trainer)?;
        }
        let display = options.verbose.then(|| Display::attach(trainer.agent_mut()));
        Ok(Self { config, trainer, evaluate, stops, checkpoint, display, folder })
    }

    /// Puts off a long update or an evaluation once `pauses` returns true, so that a callback can
    /// stop the run soon. A resumed run begins with what was put off.
    pub fn pause_when(&mut self, pauses: impl Fn() -> bool + Send + 'static) {
        self.trainer.agent_mut().set_interrupt(Interrupt::default().or_pause_when(pauses));
    }

    /// Trains until the run ends or something stops it, then saves the checkpoint and the policy.
    ///
    /// It also saves after an environment's error or NaN, which the agent has not learned from.
    /// After any other error, the files keep what was last saved.
    pub fn train(&mut self, extra: &mut [&mut dyn Callback]) -> Result<Summary> {
        let started = Instant::now();
        let learned = self.learn(extra);
        let train_seconds = started.elapsed().as_secs_f64();
        self.display.iter().for_each(|display| display.finish(self.trainer.agent()));
        let can_save = learned.as_ref().err().is_none_or(tolman_train::Error::is_of_environment);
        // A run that never took a step has nothing to keep.
        let saved = match can_save && (learned.is_ok() || self.trainer.agent().steps() > 0) {
            true => self.checkpoint.save(&mut self.trainer),
            false => Ok(()),
        };
        learned.and(saved)?;
        self.folder.follow()?;

        let agent = self.trainer.agent();
        Ok(Summary {
            steps: agent.steps(),
            updates: agent.clock().updates,
            train_seconds,
            finished: agent.is_finished(),
        })
    }

    fn learn(&mut self, extra: &mut [&mut dyn Callback]) -> tolman_train::Result<()> {
        let mut has_stopped = false;
        if let Some(evaluate) = self.evaluate.as_mut().filter(|one| one.is_due(&self.trainer)) {
            has_stopped = evaluate.after_step(&mut self.trainer)? == Control::Stop;
            self.checkpoint.save(&mut self.trainer)?;
        }
        // A run that was killed just after it met a condition must not go on past it.
        for stop in &mut self.stops {
            has_stopped |= stop.after_step(&mut self.trainer)? == Control::Stop;
        }
        let mut show = |trainer: &mut Trainer| {
            self.display.iter().for_each(|display| display.update(trainer.agent()));
            Ok(Control::Continue)
        };
        let mut callbacks: Vec<&mut dyn Callback> = vec![&mut show];
        callbacks.extend(self.evaluate.iter_mut().map(|evaluate| evaluate as &mut dyn Callback));
        callbacks.extend(self.stops.iter_mut().map(|stop| stop as &mut dyn Callback));
        callbacks.extend(extra.iter_mut().map(|callback| &mut **callback as &mut dyn Callback));
        callbacks.push(&mut self.checkpoint);
        if has_stopped { Ok(()) } else { self.trainer.learn(&mut callbacks) }
    }

    /// Every setting, with the seed filled in.
    pub fn config(&self) -> &RunConfig {
        &self.config
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    /// Where the best-evaluated policy is kept, once there has been an evaluation.
    pub fn best_policy_path(&self) -> PathBuf {
        self.folder.file(BEST_POLICY)
    }

    /// The trainer, with its policy and counters.
    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }
}

/// For a run of several agents, makes its games, spells its settings out for them and finds its
/// players, which a run that has begun keeps beside its `policy`.
fn cast(
    config: &mut RunConfig,
    policy: Option<&Path>,
    options: &RunOptions,
) -> Result<Option<((Games, Roles), Casting)>> {
    let Some(games) = options.training_games(config)? else { return Ok(None) };
    *config = config.clone().for_games(&games)?;
    let casting = config.casting(&games, policy)?;
    let roles = Roles::new(&games, &casting)?;
    Ok(Some(((games, roles), casting)))
}
