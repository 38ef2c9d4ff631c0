//! Going on from Stable-Baselines3: its models, its names for weights, and its `policy_kwargs`.

mod arguments;
mod weights;

use std::path::Path;

pub use arguments::{policy_defaults, take_memory};
use tolman_import::Sb3Model;
use tolman_store::Reader;
use tolman_train::{Agent, Moments};
use toml::toml;
pub use weights::{Naming, load_state_dict, state_dict, take_weights};

use crate::config::table_of_json;
use crate::{Result, RunFile};

/// Whether a file is a zip that holds no file of Tolman's, as SB3's models are.
pub fn is_zip(path: impl AsRef<Path>) -> bool {
    matches!(Reader::open(path), Err(tolman_store::Error::Zip { .. }))
}

/// The settings of a model, in an environment without a name.
pub fn run_file(model: &Sb3Model) -> Result<RunFile> {
    let algo = model.algo();
    let mut file = RunFile::tidied(toml! { algo = algo env = "" })?;
    file.take_known(table_of_json(model.settings()?.run))?;
    Ok(file)
}

/// Gives a model's weights, optimizers and counts to an agent that has its [settings](run_file).
pub fn restore(model: &Sb3Model, agent: &mut Agent) -> Result<()> {
    take_weights(model, agent)?;
    let extractor = Naming::of(agent)?.extractor;
    let moments = model.moments(&weights::shapes(&weights::arrays(agent)?), extractor.as_ref())?;
    let moments = moments.into_iter().map(|(name, own)| {
        (name, Moments { mean: own.mean, square: own.square, steps: own.steps })
    });
    agent.set_optimizer_state(&moments.collect())?;
    let settings = model.settings()?;
    Ok(agent.set_past(settings.counts, settings.epsilon)?)
}
