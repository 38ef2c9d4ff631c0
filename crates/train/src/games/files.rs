//! The policy files of a run with several agents.

use std::fs;
use std::path::{Path, PathBuf};

use tolman_policy::Policy;

use super::Arena;
use crate::Result;

/// The [label](tolman_policy::Origin::labels) that holds the name of each learner but the first.
pub const LEARNER_LABEL: &str = "tolman.learner";
const POOL: &str = "pool";

/// Where the policy of a group lies, beside the first learner's: for `policy.tolman` and `archer`,
/// it is `policy.archer.tolman`. A name's characters that file systems may not take are escaped.
pub fn policy_beside(first: &Path, name: &str) -> PathBuf {
    let escape = |letter: char| match letter.is_alphanumeric() || "_-".contains(letter) {
        true => letter.to_string(),
        false => letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
    };
    first.with_extension(format!("{}.tolman", String::from_iter(name.chars().map(escape))))
}

impl Arena {
    /// Saves the policy of each learner but the first [beside](policy_beside) that one's.
    pub fn save_policies(&self, first: &Path) -> Result<()> {
        self.others()
            .try_for_each(|(name, agent)| Ok(agent.policy().save(policy_beside(first, name))?))
    }

    /// Makes the folder `pool`, beside the first learner's policy, hold any pool as `STEPS.tolman`.
    pub fn save_pool(&self, first: &Path) -> Result<()> {
        if self.pool().is_empty() {
            return Ok(());
        }
        let folder = first.with_file_name(POOL);
        let failed =
            |cause| tolman_store::Error::Write { file: folder.display().to_string(), cause };
        let path_of = |steps: u64| folder.join(format!("{steps}.tolman"));
        let steps_of = |policy: &Policy| policy.origin().steps;
        fs::create_dir_all(&folder).map_err(failed)?;
        self.pool().iter().try_for_each(|policy| policy.save(path_of(steps_of(policy))))?;
        for entry in fs::read_dir(&folder).map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            let steps = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            let has_left = |steps| {
                path == path_of(steps) && self.pool().iter().all(|own| steps_of(own) != steps)
            };
            if steps.is_some_and(has_left) {
                fs::remove_file(path).map_err(failed)?;
            }
        }
        Ok(())
    }
}
