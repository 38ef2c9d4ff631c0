//! Policies and episodes, to and from other formats.

use std::collections::HashSet;
use std::path::Path;

use tolman::buffers::{BUFFER_FORMAT, ReplayBuffer};
use tolman::policy::{CHECKPOINT_FORMAT, POLICY_FORMAT};
use tolman::store::Reader;
use tolman::train::{CheckpointHead, Dataset};
use tolman::{DataConfig, policy_path};

use crate::adapt::load_plain;
use crate::args::{ExportArgs, ImportArgs};
use crate::output::{Failure, Outcome, check_output, note, print, refuse_dash};

pub(crate) fn export(args: &ExportArgs) -> Outcome {
    if let Some(folder) = &args.minari {
        refuse_dash(folder)?;
        return export_for_minari(&args.path, folder);
    }
    let policy = policy_path(&args.path);
    let checkpoint = tolman::checkpoint_path(&args.path);
    let outputs = [(&args.onnx, None), (&args.c, None), (&args.episodes, Some(BUFFER_FORMAT.kind))];
    let mut files = HashSet::new();
    for (output, kind) in outputs {
        if let Some(output) = output
            && !files.insert(check_output(output, kind)?)
        {
            return Err(Failure::refused("--onnx, --c and --episodes need a file each"));
        }
    }
    args.onnx.iter().try_for_each(tolman_onnx::expect_replaceable).map_err(Failure::refused)?;
    args.c.iter().try_for_each(tolman_c::expect_replaceable).map_err(Failure::refused)?;
    if let Some(output) = &args.episodes {
        let episodes = stored_episodes(&checkpoint)?;
        episodes.save_as_episodes(output).map_err(Failure::failed)?;
        print(format_args!(
            "Wrote {} episodes to {}",
            episodes.episodes().count(),
            output.display()
        ))?;
    }
    if let Some(output) = &args.onnx {
        let mut policy = load_plain(&policy)?;
        let has_critic =
            Reader::open(&checkpoint).is_ok_and(|file| file.kind() == CHECKPOINT_FORMAT.kind);
        if has_critic && args.outputs.iter().any(|output| output.needs_critic()) {
            policy = tolman::load_policy_with_critic(&checkpoint).map_err(Failure::refused)?;
        }
        tolman_onnx::save_onnx_with(&policy, &args.outputs, output).map_err(
            |error| match error {
                tolman_onnx::Error::File(_) => Failure::failed(error),
                _ => Failure::refused(error),
            },
        )?;
        print(format_args!("Wrote {}", output.display()))?;
    }
    if let Some(output) = &args.c {
        let policy = load_plain(&policy)?;
        tolman_c::save_c(&policy, output).map_err(|error| match error {
            tolman_c::Error::File(_) => Failure::failed(error),
            _ => Failure::refused(error),
        })?;
        print(format_args!("Wrote {}", output.display()))?;
    }
    Ok(0)
}

fn stored_episodes(checkpoint: &Path) -> Result<ReplayBuffer, Failure> {
    let head = CheckpointHead::read(checkpoint).map_err(Failure::refused)?;
    let episodes = head.into_episodes().map_err(Failure::refused)?;
    if episodes.is_empty() {
        let path = checkpoint.display();
        return Err(Failure::refused(format!(
            "{path} holds no episodes; train with checkpoint.store_episodes"
        )));
    }
    Ok(episodes)
}

fn export_for_minari(path: &Path, folder: &Path) -> Outcome {
    let data = match crate::data::open(path, &[]).map_err(Failure::refused)? {
        Some(data) => data,
        None if Reader::open(path).is_ok_and(|file| file.kind() == BUFFER_FORMAT.kind) => {
            DataConfig::new(path).load(None).map_err(Failure::refused)?
        }
        None => Dataset::from_buffer(stored_episodes(&tolman::checkpoint_path(path))?)
            .map_err(Failure::refused)?,
    };
    tolman::data::write_minari(&data, folder).map_err(Failure::refused)?;
    print(format_args!("Wrote {} episodes to {}", data.episode_count(), folder.display()))
}

pub(crate) fn import(args: &ImportArgs) -> Outcome {
    let output = check_output(&args.output, Some(POLICY_FORMAT.kind))?;
    if args.vecnormalize.iter().any(|path| path.canonicalize().is_ok_and(|path| path == output)) {
        return Err(Failure::refused("the output would replace the normaliser that is being read"));
    }
    if Reader::open(&args.model).is_ok() {
        let path = args.model.display();
        return Err(Failure::refused(format!("{path} is Tolman's own, and needs no import")));
    }
    let imported = tolman::import::import_sb3(&args.model, args.vecnormalize.as_deref());
    let imported = imported.map_err(Failure::refused)?;
    imported.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    imported.policy.save(&args.output).map_err(Failure::failed)?;
    print(format_args!(
        "Wrote the {} policy to {}",
        imported.policy.origin().algo,
        args.output.display()
    ))
}
