//! Reconciles a run folder's checkpoint with its run file.

use std::path::Path;

use tolman_env::VecEnv;
use tolman_policy::Policy;
use tolman_train::{CheckpointHead, Dataset, DeviceKind, Trainer, check};

use super::folder::{BEST_POLICY, CHECKPOINT, Folder, POLICY, RUN_FILE};
use crate::{Error, Result, RunConfig, RunFile};

/// The settings of a folder's checkpoint if it has one, and those of its run file or else the same.
pub(super) fn configs_in(folder: &Path) -> Result<(Option<RunConfig>, RunConfig)> {
    let run_file = folder.join(RUN_FILE);
    let checkpoint = folder.join(CHECKPOINT);
    let saved = checkpoint.exists().then(|| config_of_checkpoint(&checkpoint)).transpose()?;
    let written = match &saved {
        Some(saved) if !run_file.exists() => saved.clone(),
        _ => RunFile::read(&run_file)?.resolve()?,
    };
    Ok((saved, written))
}

fn config_of_checkpoint(path: &Path) -> Result<RunConfig> {
    RunConfig::of_policy(CheckpointHead::read(path)?.policy())?.ok_or_else(|| {
        Error::Folder(format!(
            "{} was saved by a program of its own, which alone can resume it",
            path.display()
        ))
    })
}

/// Starting again must not destroy results. A run that has saved its policy had a checkpoint. A
/// best policy can come just before the first one, and the same settings will make it again.
pub(super) fn expect_nothing_to_lose(folder: &Folder, config: &RunConfig) -> Result<()> {
    let best = folder.file(BEST_POLICY);
    let kept = if folder.file(POLICY).exists() {
        POLICY
    } else if best.exists()
        && RunConfig::of_policy(&Policy::load(best)?)? != Some(config.without_paths())
    {
        "best.tolman of other settings"
    } else {
        return Ok(());
    };
    let path = folder.path.display();
    Err(Error::Folder(format!("{path} has a {kept} but no {CHECKPOINT}, so it cannot be resumed")))
}

/// Loads a checkpoint that was `saved` with other settings than `config`, if those may change.
pub(super) fn load(
    checkpoint: &Path,
    saved: &RunConfig,
    config: &RunConfig,
    (envs, data): (Box<dyn VecEnv>, Option<Dataset>),
    device: DeviceKind,
) -> Result<Trainer> {
    let RunConfig { steps, n_envs, eval, checkpoint: saving, stop, workers, .. } = *config;
    let allowed = RunConfig {
        steps,
        n_envs,
        eval,
        checkpoint: saving,
        stop,
        workers,
        never_evaluates: config.never_evaluates,
        data: config.data.clone(),
        ..saved.clone()
    }
    .without_paths()
    .flattened()?;
    let asked = config.without_paths().flattened()?;
    let changed = asked
        .iter()
        .chain(&allowed)
        .find(|entry| !allowed.contains(entry) || !asked.contains(entry));
    if let Some((key, _)) = changed {
        return Err(Error::Setting(format!(
            "{key} in {RUN_FILE} differs from the checkpoint's; only steps, n_envs, [eval], [checkpoint], [stop] and [workers] can change"
        )));
    }

    let mut trainer = crate::load_trainer(checkpoint, envs, device)?;
    let agent = trainer.agent_mut();
    if agent.data_checksum() != data.as_ref().map(Dataset::checksum) {
        return Err(Error::Setting(format!(
            "the [data] of {RUN_FILE} are not those that the run has learned from; to go on with \
             other data, start a new run with --init"
        )));
    }
    data.iter().try_for_each(|data| agent.set_data(data))?;
    let at_least = format!("at least the {} already taken", agent.steps());
    check::that(steps >= agent.steps().min(saved.steps), "steps", steps, &at_least)?;
    config.apply_to(agent)?;
    Ok(trainer)
}
