//! Runs that have learned to adapt to a task.

use std::path::Path;

use tolman::policy::POLICY_FORMAT;
use tolman::prelude::*;
use tolman::train::{CheckpointHead, Scores, UNADAPTED};
use tolman::{checkpoint_path, load_agent, policy_path};

use crate::args::AdaptArgs;
use crate::eval::{env_for, print_scores};
use crate::output::{Failure, Outcome, check_output, note};

pub(crate) fn adapt(args: &AdaptArgs, options: &RunOptions) -> Outcome {
    check_output(&args.output, Some(POLICY_FORMAT.kind))?;
    let mut agent = load_agent(checkpoint_path(&args.path)).map_err(Failure::refused)?;
    let mut env = env_for(&agent.policy(), args.env.as_deref(), options)?;
    for (key, value) in &args.set {
        let option = key.strip_prefix("env_kwargs.").ok_or_else(|| {
            Failure::refused(format!("only keys of env_kwargs can be set here, not {key:?}"))
        })?;
        env.set(option, value).map_err(Failure::refused)?;
    }
    env.record_in(&mut agent).map_err(Failure::refused)?;
    let mut envs = options.envs_for(&env, &Evaluation::new(1)).map_err(Failure::refused)?;
    let failure = if agent.adapts() { Failure::failed } else { Failure::refused };
    let (policy, scores) = agent.adapt(&mut envs, args.seed).map_err(failure)?;
    policy.save(&args.output).map_err(Failure::failed)?;
    let saved = ("policy", args.output.display().to_string().into());
    print_scores(&scores, &env, vec![saved], args.json)
}

/// The agent behind a policy that is still to be adapted, if `path` is its run or its checkpoint.
pub(crate) fn adapter_of(policy: &Policy, path: &Path) -> tolman::Result<Option<Agent>> {
    let has_checkpoint = || path.is_dir() || CheckpointHead::read(path).is_ok();
    let is_wanted = policy.origin().labels.contains_key(UNADAPTED) && has_checkpoint();
    is_wanted.then(|| load_agent(checkpoint_path(path))).transpose()
}

/// Loads the policy of a run or a file, and says so if that is still to be adapted.
pub(crate) fn load_plain(path: &Path) -> Result<Policy, Failure> {
    let policy = Policy::load(policy_path(path)).map_err(Failure::refused)?;
    note_if_unadapted(&policy);
    Ok(policy)
}

pub(crate) fn note_if_unadapted(policy: &Policy) {
    if policy.origin().labels.contains_key(UNADAPTED) {
        note(
            "This is the policy before adapting. `tolman adapt` makes one for a task from its run.",
        );
    }
}

/// A sentence on the first and the last episodes of any trials.
pub(crate) fn before_and_after(scores: &Scores) -> Option<String> {
    let mean = |name| scores.adaptation().find(|(own, _)| *own == name).map(|(_, mean)| mean);
    let (before, after) = mean("before/reward").zip(mean("after/reward"))?;
    Some(format!(
        "On new tasks, an episode returns {before:.2} before adapting and {after:.2} after."
    ))
}
