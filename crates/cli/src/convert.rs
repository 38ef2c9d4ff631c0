//! Policies and episodes, to and from other formats.

use tolman::policy::Policy;
use tolman::policy_path;
use tolman::train::CheckpointHead;

use crate::args::{ExportArgs, ImportArgs};
use crate::output::{Failure, Outcome, check_output, note, print};

pub(crate) fn export(args: &ExportArgs) -> Outcome {
    let policy = policy_path(&args.path);
    let checkpoint = tolman::checkpoint_path(&args.path);
    for output in args.onnx.iter().chain(&args.episodes) {
        check_output(output, [policy.clone(), checkpoint.clone()])?;
    }
    if args.onnx == args.episodes {
        return Err(Failure::refused("--onnx and --episodes need a file each"));
    }
    if let Some(output) = &args.episodes {
        let head = CheckpointHead::read(&checkpoint).map_err(Failure::refused)?;
        let episodes = head.into_episodes().map_err(Failure::refused)?;
        if episodes.is_empty() {
            let path = checkpoint.display();
            return Err(Failure::refused(format!(
                "{path} holds no episodes; train with checkpoint.store_episodes"
            )));
        }
        episodes.save_as_episodes(output).map_err(Failure::failed)?;
        print(format_args!(
            "Wrote {} episodes to {}",
            episodes.episodes().count(),
            output.display()
        ))?;
    }
    if let Some(output) = &args.onnx {
        let policy = Policy::load(policy).map_err(Failure::refused)?;
        let model = tolman_onnx::to_onnx(&policy).map_err(Failure::refused)?;
        tolman_store::write_bytes(output, &model).map_err(Failure::failed)?;
        print(format_args!("Wrote {}", output.display()))?;
    }
    Ok(0)
}

pub(crate) fn import(args: &ImportArgs) -> Outcome {
    check_output(&args.output, [&args.model].into_iter().chain(&args.vecnormalize).cloned())?;
    let imported = tolman_import::import_sb3(&args.model, args.vecnormalize.as_deref());
    let imported = imported.map_err(Failure::refused)?;
    imported.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    imported.policy.save(&args.output).map_err(Failure::failed)?;
    print(format_args!(
        "Wrote the {} policy to {}",
        imported.policy.origin().algo,
        args.output.display()
    ))
}
