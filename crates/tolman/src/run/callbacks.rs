use std::path::Path;
use std::time::Duration;

use tolman_train::callbacks::{Checkpoint, Evaluate, Stop};
use tolman_train::{Evaluation, check};

use super::folder::{BEST_POLICY, CHECKPOINT, POLICY};
use crate::{Error, Result, RunConfig, StopConfig};

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(120);

/// The callbacks that the settings ask for. Building them checks those settings.
pub(super) fn callbacks(
    config: &RunConfig,
    folder: &Path,
) -> Result<(Option<Evaluate>, Vec<Stop>, Checkpoint)> {
    let evaluate = config.eval.map(|eval| -> Result<_> {
        let mut evaluation = Evaluation::new(eval.episodes);
        evaluation.deterministic = eval.deterministic;
        let envs = config.env.vector_for(&evaluation)?;
        Ok(Evaluate::new(envs, eval.every, evaluation)?.keep_best(folder.join(BEST_POLICY)))
    });
    let checkpoint = match config.checkpoint.every {
        Some(steps) => Checkpoint::every_steps(folder.join(CHECKPOINT), steps)?,
        None => Checkpoint::every(folder.join(CHECKPOINT), CHECKPOINT_PERIOD),
    };
    Ok((evaluate.transpose()?, stops(config)?, checkpoint.with_policy(folder.join(POLICY))))
}

fn stops(config: &RunConfig) -> Result<Vec<Stop>> {
    let StopConfig { score, max_no_improvement_evals, min_evals, seconds } = config.stop;
    if config.eval.is_none() && (score.is_some() || max_no_improvement_evals.is_some()) {
        return Err(Error::Setting(
            "stopping on a score or on no improvement needs evaluations: set eval.every".into(),
        ));
    }
    if min_evals.is_some() && max_no_improvement_evals.is_none() {
        return Err(Error::Setting("stop.min_evals needs stop.max_no_improvement_evals".into()));
    }
    score.iter().try_for_each(|&score| check::finite("stop.score", score))?;
    seconds.iter().try_for_each(|&seconds| check::positive("stop.seconds", seconds))?;
    let stops = [
        score.map(Stop::at_score),
        max_no_improvement_evals
            .map(|patience| Stop::without_improvement(patience, min_evals.unwrap_or(0))),
        seconds.map(|seconds| {
            Stop::after(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }),
    ];
    Ok(stops.into_iter().flatten().collect())
}
