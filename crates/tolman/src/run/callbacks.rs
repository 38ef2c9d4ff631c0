use std::time::Duration;

use tolman_train::callbacks::{Checkpoint, Evaluate, Stop};
use tolman_train::{Evaluation, check};

use super::folder::{CHECKPOINT, Folder, POLICY};
use crate::{Error, Result, RunConfig, RunOptions, StopConfig};

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(120);

/// The callbacks that the settings ask for. Building them checks those settings, and needs no folder.
pub(super) struct Callbacks {
    pub evaluate: Option<Evaluate>,
    pub stops: Vec<Stop>,
}

impl Callbacks {
    pub fn new(config: &RunConfig, options: &RunOptions) -> Result<Self> {
        config
            .checkpoint
            .every
            .iter()
            .try_for_each(|&steps| check::count("checkpoint.every", steps))?;
        if config.eval.is_some() && config.data.is_some() && config.env.name().is_empty() {
            return Err(Error::Setting("[eval] needs an environment to evaluate in".into()));
        }
        let evaluate = config.eval.map(|eval| -> Result<_> {
            let evaluation = Evaluation::from(eval);
            let (env, every) = (&config.env, eval.every);
            Ok(match config.is_game() {
                true => Evaluate::in_games(options.games_for(env, &evaluation)?, every, evaluation),
                false => Evaluate::new(options.envs_for(env, &evaluation)?, every, evaluation),
            }?)
        });
        Ok(Self { evaluate: evaluate.transpose()?, stops: stops(config)? })
    }
}

pub(super) fn checkpoint(config: &RunConfig, folder: &Folder) -> Result<Checkpoint> {
    let checkpoint = match config.checkpoint.every {
        Some(steps) => Checkpoint::every_steps(CHECKPOINT, steps)?,
        None => Checkpoint::every_interval(CHECKPOINT, CHECKPOINT_PERIOD),
    };
    Ok(checkpoint.with_policy(POLICY).in_folder(folder.anchor.clone()))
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
