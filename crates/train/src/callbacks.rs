//! Things to do after each step of [`Trainer::learn`].
//!
//! These keep their record in the agent, so a resumed run needs only to be given the same ones.
//! Put [`Evaluate`] before the callbacks that stop on its result, and [`Checkpoint`] last.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tolman_buffers::Rollout;
use tolman_env::VecEnv;
use tolman_log::Metrics;
use tolman_spaces::{Rng, Stream};
use tolman_store::Anchor;

use crate::games::Games;
use crate::{Error, Evaluation, EvaluationRecord, Result, Trainer, check};

/// Whether training goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Take another step.
    Continue,
    /// Return from [`Trainer::learn`] once the other callbacks have had their turn.
    Stop,
}

impl Control {
    /// [`Stop`](Self::Stop) if the condition holds.
    pub fn stop_if(condition: bool) -> Self {
        if condition { Self::Stop } else { Self::Continue }
    }
}

/// Something to do after each step. A closure that takes `&mut Trainer` is one.
pub trait Callback {
    /// Called after every environment has stepped, and after any update that this led to.
    fn after_step(&mut self, trainer: &mut Trainer) -> Result<Control>;

    /// Called when an on-policy algorithm has learned from a rollout, before that step's
    /// [`after_step`](Self::after_step). What it adds to `row` goes into the log.
    fn after_rollout(&mut self, _rollout: &Rollout, _row: &mut Metrics) -> Result<Control> {
        Ok(Control::Continue)
    }

    /// Called now and then while no [worker](crate::remote) has a step to report.
    fn while_waiting(&mut self) -> Control {
        Control::Continue
    }
}

impl<F: FnMut(&mut Trainer) -> Result<Control>> Callback for F {
    fn after_step(&mut self, trainer: &mut Trainer) -> Result<Control> {
        self(trainer)
    }
}

/// The folder that a callback's paths start from, wherever that is moved to.
type Base = Option<Arc<Anchor>>;

fn locate(base: &Base, path: &Path) -> Result<PathBuf> {
    let Some(folder) = base else { return Ok(path.into()) };
    let lost = |cause| tolman_store::Error::Write { file: path.display().to_string(), cause };
    Ok(folder.path().map_err(lost)?.join(path))
}

/// Evaluates the policy now and then on environments of its own, logs the result and may keep
/// the best policy. Training is the same, to the bit, with and without it.
pub struct Evaluate {
    ground: Ground,
    every: u64,
    evaluation: Evaluation,
    best_path: Option<PathBuf>,
    base: Base,
}

/// Where a policy is evaluated.
enum Ground {
    Envs(Box<dyn VecEnv>),
    Games(Box<Games>),
}

impl std::fmt::Debug for Evaluate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Evaluate")
            .field("every", &self.every)
            .field("evaluation", &self.evaluation)
            .finish_non_exhaustive()
    }
}

impl Evaluate {
    /// Evaluates every so many steps, each time on new episodes.
    pub fn new(envs: impl VecEnv + 'static, every: u64, evaluation: Evaluation) -> Result<Self> {
        Self::on(Ground::Envs(Box::new(envs)), every, evaluation)
    }

    /// The same for a run of [several agents](crate::games), where an episode is a game. In
    /// self-play the opponents are the pool, and the best policy so far must play them too.
    pub fn in_games(games: Games, every: u64, evaluation: Evaluation) -> Result<Self> {
        Self::on(Ground::Games(Box::new(games)), every, evaluation)
    }

    fn on(ground: Ground, every: u64, evaluation: Evaluation) -> Result<Self> {
        check::count("eval.every", every)?;
        check::count("eval.episodes", evaluation.episodes as u64)?;
        evaluation.max_steps.iter().try_for_each(|&steps| check::count("eval.max_steps", steps))?;
        Ok(Self { ground, every, evaluation, best_path: None, base: None })
    }

    /// Saves each policy that beats all earlier ones to this file, and those of any
    /// [other learners](crate::games::Arena::save_policies) beside it. An agent that
    /// [adapts](crate::Agent::adapts) needs more than a policy, and saves a checkpoint there.
    #[must_use]
    pub fn keep_best(self, path: impl Into<PathBuf>) -> Self {
        Self { best_path: Some(path.into()), ..self }
    }

    /// Looks for its files in this folder.
    #[must_use]
    pub fn in_folder(self, folder: Arc<Anchor>) -> Self {
        Self { base: Some(folder), ..self }
    }

    /// Whether the latest step calls for an evaluation that it has not had.
    pub fn is_due(&self, trainer: &Trainer) -> bool {
        let agent = trainer.agent();
        agent.passed_multiple_of(self.every)
            && agent.fresh_evaluation().is_none()
            && !agent.owes_update()
    }
}

impl Callback for Evaluate {
    fn after_step(&mut self, trainer: &mut Trainer) -> Result<Control> {
        let (agent, mut arena) = trainer.agent_and_arena();
        if agent.passed_multiple_of(self.every) {
            let seed = Rng::stream(agent.seed(), Stream::Evaluation, agent.steps()).next_u64();
            let mut evaluation = self.evaluation.of(agent);
            evaluation.seed ^= seed;
            let policy = agent.policy();
            let pauses = || agent.interrupt().asks_to_pause();
            let mut row = Metrics::default();
            let judged = match (&mut self.ground, &mut arena) {
                (Ground::Envs(envs), _) => agent
                    .evaluate_unless(envs, &evaluation, &pauses)
                    .map(|scores| scores.map(|scores| (scores, None))),
                (Ground::Games(games), Some(arena)) => {
                    arena.evaluate(&policy, games, &evaluation, &mut row, &pauses)
                }
                (Ground::Games(_), None) => {
                    Err(Error::Setting("an evaluation in games needs a trainer of games".into()))
                }
            };
            let Some((scores, is_best)) =
                judged.map_err(|cause| Error::during(agent.steps(), cause))?
            else {
                agent.hold_row();
                return Ok(Control::Stop);
            };
            agent.record_under("eval", &row);
            let is_best = agent.record_judged_evaluation(&scores, is_best);
            if let Some(path) = self.best_path.as_ref().filter(|_| is_best) {
                let path = locate(&self.base, path)?;
                arena.iter().try_for_each(|arena| arena.save_policies(&path))?;
                if agent.adapts() { trainer.save(path)? } else { policy.save(path)? }
            }
        }
        Ok(Control::Continue)
    }
}

/// Replaces a checkpoint file now and then, and perhaps a policy file beside it.
///
/// It also saves whenever an evaluation is the best so far. A run resumed from an older checkpoint
/// would not know of that score, and could replace the best policy with a worse one.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    path: PathBuf,
    policy_path: Option<PathBuf>,
    period: Period,
    base: Base,
}

#[derive(Clone, Debug)]
enum Period {
    Steps(u64),
    Time(Stopwatch),
}

impl Checkpoint {
    /// Saves every so many steps.
    pub fn every_steps(path: impl Into<PathBuf>, steps: u64) -> Result<Self> {
        check::count("checkpoint.every", steps)?;
        Ok(Self { path: path.into(), policy_path: None, period: Period::Steps(steps), base: None })
    }

    /// Saves whenever this much time has passed.
    pub fn every_interval(path: impl Into<PathBuf>, time: Duration) -> Self {
        Self {
            path: path.into(),
            policy_path: None,
            period: Period::Time(Stopwatch::new(time)),
            base: None,
        }
    }

    /// Also saves the policy alone, and beside it those of any
    /// [other learners](crate::games::Arena::save_policies) and [pool](crate::games::Arena::save_pool).
    #[must_use]
    pub fn with_policy(self, path: impl Into<PathBuf>) -> Self {
        Self { policy_path: Some(path.into()), ..self }
    }

    /// Looks for its files in this folder.
    #[must_use]
    pub fn in_folder(self, folder: Arc<Anchor>) -> Self {
        Self { base: Some(folder), ..self }
    }

    /// Saves now.
    pub fn save(&mut self, trainer: &mut Trainer) -> Result<()> {
        trainer.save(locate(&self.base, &self.path)?)?;
        if let Some(path) = &self.policy_path {
            let path = locate(&self.base, path)?;
            if let Some(arena) = trainer.arena() {
                arena.save_policies(&path)?;
                arena.save_pool(&path)?;
            }
            trainer.policy().save(path)?;
        }
        if let Period::Time(stopwatch) = &mut self.period {
            stopwatch.started = None;
        }
        Ok(())
    }
}

impl Callback for Checkpoint {
    fn after_step(&mut self, trainer: &mut Trainer) -> Result<Control> {
        let due = match &mut self.period {
            Period::Steps(steps) => trainer.agent().passed_multiple_of(*steps),
            Period::Time(stopwatch) => stopwatch.is_up(),
        };
        let agent = trainer.agent();
        if due || (agent.evaluations().since_best == 0 && agent.fresh_evaluation().is_some()) {
            self.save(trainer)?;
        }
        Ok(Control::Continue)
    }
}

/// Stops training when a condition is met.
#[derive(Clone, Debug)]
pub struct Stop(Condition);

#[derive(Clone, Debug)]
enum Condition {
    Score(f64),
    NoImprovement { patience: u64, min_evaluations: u64 },
    Time(Stopwatch),
}

impl Stop {
    /// When an evaluation's mean return reaches `score`.
    pub fn at_score(score: f64) -> Self {
        Self(Condition::Score(score))
    }

    /// When more than `patience` evaluations in a row bring no new best. The first
    /// `min_evaluations` do not count.
    pub fn without_improvement(patience: u64, min_evaluations: u64) -> Self {
        Self(Condition::NoImprovement { patience, min_evaluations })
    }

    /// When this much time has passed since the first step.
    pub fn after(time: Duration) -> Self {
        Self(Condition::Time(Stopwatch::new(time)))
    }
}

impl Callback for Stop {
    fn after_step(&mut self, trainer: &mut Trainer) -> Result<Control> {
        let EvaluationRecord { count, since_best, .. } = *trainer.agent().evaluations();
        let fresh = trainer.agent().fresh_evaluation();
        Ok(Control::stop_if(match &mut self.0 {
            Condition::Score(score) => fresh >= Some(*score),
            Condition::NoImprovement { patience, min_evaluations } => {
                fresh.is_some()
                    && since_best.min(count.saturating_sub(*min_evaluations)) > *patience
            }
            Condition::Time(stopwatch) => stopwatch.is_up(),
        }))
    }
}

/// Runs from the first time that it is asked.
#[derive(Clone, Debug)]
struct Stopwatch {
    limit: Duration,
    started: Option<Instant>,
}

impl Stopwatch {
    fn new(limit: Duration) -> Self {
        Self { limit, started: None }
    }

    fn is_up(&mut self) -> bool {
        self.started.get_or_insert_with(Instant::now).elapsed() >= self.limit
    }
}
