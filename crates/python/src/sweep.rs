//! The runs of a sweep, for `tolman.tune` to hand to Ray Tune.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tolman::prelude::*;
use tolman::{RunFile, Sweep};

use crate::command::Gymnasium;
use crate::error::{OrRaise, guarded};
use crate::model::lock;
use crate::settings::run_file;

/// A sweep as plain data. A trial is what was drawn for it, its run file without a seed, and its seed.
pub(crate) fn to_dict(py: Python<'_>, sweep: Sweep) -> PyResult<Bound<'_, PyDict>> {
    let plan = PyDict::new(py);
    let settings = sweep.settings;
    let shortest = sweep.trials.iter().map(|trial| trial.config.steps).min().unwrap_or(1);
    let trials = sweep.trials.into_iter().map(|mut trial| {
        let seed = trial.config.seed.take();
        Ok((trial.changes, trial.config.to_toml().or_raise()?, seed))
    });
    plan.set_item("trials", trials.collect::<PyResult<Vec<_>>>()?)?;
    plan.set_item("fresh_seeds", sweep.fresh_seeds)?;
    plan.set_item("cpus", settings.cpus)?;
    plan.set_item("early_stopping", settings.early_stopping)?;
    plan.set_item("min_steps", settings.min_steps.unwrap_or(shortest.div_ceil(5)))?;
    plan.set_item("reduction_factor", settings.reduction_factor)?;
    Ok(plan)
}

/// Draws the trials of a run file, given by its path or as its content.
#[pyfunction]
pub(crate) fn plan_sweep<'py>(source: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let mut file = match source.extract::<PathBuf>() {
        Ok(path) => RunFile::read(path).or_raise()?,
        Err(_) => run_file(source)?,
    };
    file.follow_recipe(Some(&Gymnasium)).or_raise()?;
    to_dict(source.py(), file.sweep().or_raise()?)
}

/// A run that trains from one evaluation to the next.
#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Trial {
    run: Mutex<Run>,
    options: RunOptions,
}

#[pymethods]
impl Trial {
    /// Goes on with the run in `folder` if there is one.
    #[new]
    fn new(text: &str, seed: u64, folder: PathBuf, threads: usize) -> PyResult<Self> {
        let mut options = RunOptions::default();
        options.threads = Some(threads);
        options.env_source = Some(Arc::new(Gymnasium));
        let open = || {
            if Run::is_in(&folder) {
                return Run::resume(&folder, None, &options);
            }
            let mut config = RunFile::parse(text)?.resolve()?;
            config.seed = Some(seed);
            Run::create(config, Some(&folder), &options)
        };
        Ok(Self { run: guarded(|| open().or_raise())?.into(), options })
    }

    /// Trains and saves. Returns the steps, the policy's score, and whether the run is over.
    fn advance(&self, py: Python<'_>) -> PyResult<(u64, f64, bool)> {
        guarded(|| py.detach(|| advance(&mut lock(&self.run), &self.options)).or_raise())
    }
}

fn advance(run: &mut Run, options: &RunOptions) -> tolman::Result<(u64, f64, bool)> {
    let mut paused = false;
    let mut pause = |trainer: &mut Trainer| {
        paused = trainer.agent().fresh_evaluation().is_some();
        Ok(Control::stop_if(paused))
    };
    let summary = run.train(&mut [&mut pause])?;
    let config = run.config();
    let mut evaluation = Evaluation::from(config.eval.unwrap_or_default());
    evaluation.seed = !run.trainer().agent().seed();
    // Scores against their own pools would not compare two runs.
    let score =
        match run.trainer().agent().fresh_evaluation().filter(|_| config.self_play.is_none()) {
            Some(score) => score,
            None if config.is_game() => {
                let mut games = options.games_for(&config.env, &evaluation)?;
                let lineup = tolman::Lineup::load(run.folder(), &games)?;
                lineup.evaluate(&mut games, &evaluation)?.scores.mean_return()
            }
            None => {
                let mut envs = options.envs_for(&config.env, &evaluation)?;
                run.trainer().agent().evaluate(&mut envs, &evaluation)?.mean_return()
            }
        };
    Ok((summary.steps, score, summary.finished || !paused))
}
