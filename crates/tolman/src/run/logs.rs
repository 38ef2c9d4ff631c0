use std::fs::File;

use tolman_log::{
    CsvWriter, Metrics, MonitorWriter, Sheet, Start, TIME_KEY, TensorBoardWriter, Writer,
};
use tolman_train::Agent;
use toml::Value;

use super::folder::{Folder, MONITOR, PROGRESS};
use crate::{Result, RunConfig};

/// Opens a folder's logs, cut back to where the agent stands, and sends the agent's log there.
pub(super) fn log_to_folder(agent: &mut Agent, folder: &Folder, config: &RunConfig) -> Result<()> {
    // Format 1 has only the number of episodes that ended, of which the file holds all or fewer.
    let episodes = agent.logged_episodes().unwrap_or(agent.clock().episodes);
    let steps = Start::KeepUpTo(agent.steps());
    let episodes = Start::KeepUpTo(episodes);
    agent.log_to(CsvWriter::open(folder.file(PROGRESS), steps)?);
    agent.count_time_from(logged_seconds(folder).unwrap_or(0.0));
    agent.log_episodes_to(MonitorWriter::open(
        folder.file(MONITOR),
        Some(config.env.name()),
        episodes,
    )?);

    let is_new = agent.steps() == 0;
    let mut events =
        TensorBoardWriter::open(&folder.path, if is_new { Start::Overwrite } else { steps })?;
    if is_new {
        events.write_hparams(
            &hyper_parameters(config)?,
            &["rollout/ep_rew_mean", "eval/mean_reward"],
        )?;
    }
    agent.log_to(events);
    Ok(())
}

/// The time of the log's last row. It is no reason to refuse a run that someone took it out.
fn logged_seconds(folder: &Folder) -> Option<f64> {
    let sheet = File::open(folder.file(PROGRESS)).and_then(Sheet::read).ok()?;
    Some(sheet.series(TIME_KEY).ok()?.last()?.1).filter(|seconds| seconds.is_finite())
}

fn hyper_parameters(config: &RunConfig) -> Result<Metrics> {
    let mut hparams = Metrics::default();
    for (key, value) in config.flattened()? {
        match value {
            Value::Integer(number) => hparams.record(key, number),
            Value::Float(number) => hparams.record(key, number),
            Value::Boolean(flag) => hparams.record(key, flag),
            Value::String(text) => hparams.record(key, text),
            list => hparams.record(key, list.to_string()),
        }
    }
    Ok(hparams)
}
