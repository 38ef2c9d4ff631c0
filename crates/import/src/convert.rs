use std::path::Path;
use std::sync::Arc;

use tolman_policy::{Network, Origin, Policy};
use tolman_spaces::transform::Preparer;

use crate::archive::{Archive, Budget, read_file};
use crate::data::Data;
use crate::error::{Error, Fault, Result, printable};
use crate::options::Options;
use crate::space::{self, Observations};
use crate::{actor, algorithm, normalizer, signs, torch};

/// A converted model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The policy, which acts as the model's `predict` does.
    pub policy: Policy,
    /// What its user should know, a sentence each.
    pub warnings: Vec<String>,
}

/// Converts the zip that a Stable-Baselines3 model's `save` wrote. For a model that was trained
/// under `VecNormalize`, `vecnormalize` is the pickle that the wrapper's `save` wrote.
pub fn import_sb3(
    model: impl AsRef<Path>,
    vecnormalize: Option<&Path>,
) -> std::result::Result<Imported, Error> {
    let path = model.as_ref();
    let mut warnings = Vec::new();
    let Model { origin, mut preparer, network, seems_normalized } =
        Model::read(path, &mut warnings).map_err(|fault| fault.of_file(path))?;
    if let Some(path) = vecnormalize {
        preparer = read_file(path)
            .and_then(|pickle| normalizer::apply(&pickle, preparer, &mut warnings))
            .map_err(|fault| fault.of_file(path))?;
    } else if seems_normalized {
        warnings.push(
            "the model seems to have been trained under VecNormalize; if that normalised its \
             observations, it needs its vecnormalize.pkl to act well"
                .into(),
        );
    }
    let policy = Policy::new(origin, preparer, Arc::new(network))
        .map_err(|error| Fault::damaged(error).of_file(path))?;
    Ok(Imported { policy, warnings })
}

/// What the zip alone holds.
struct Model {
    origin: Origin,
    preparer: Preparer,
    network: Network,
    seems_normalized: bool,
}

impl Model {
    fn read(path: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let file = read_file(path)?;
        let budget = Budget::for_file(&file);
        let mut archive = Archive::open(&file, "data", &budget)?;
        if archive.has("parameter_list") {
            return Err(Fault::Unsupported("the format of the TensorFlow Stable Baselines".into()));
        }
        let data = Data::parse(&archive.read("data")?).map_err(|fault| fault.within("data"))?;
        let (family, algo) = algorithm::identify(&data)?;
        let options = Options::read(&data, family)?;
        let observations =
            data.unpickle("observation_space", |space| Observations::read(space, warnings))?;
        let actions = data.unpickle("action_space", |space| space::actions(space, warnings))?;
        let layout = &observations.layout;
        if let Some(image) = layout.leaves().iter().find(|leaf| leaf.is_image()) {
            warnings.push(format!(
                "the policy takes images of the shape {:?}; if the environment puts the channels \
                 last, move them to the front as Stable-Baselines3 did",
                image.shape
            ));
        }

        // SB3's network reads it as a feature, which ours never does.
        if !matches!(layout.action_mask(), Ok(None)) {
            return Err(Fault::Unsupported("an observation with the key `action_mask`".into()));
        }
        let tensors =
            torch::read(&archive.read("policy.pth")?, &budget, |name| family.acts_with(name))
                .map_err(|fault| fault.within("policy.pth"))?;
        let actor = actor::take(tensors, family, &options, &actions)?;

        let mut origin = Origin::default();
        origin.algo = algo.into();
        origin.steps = data.number("num_timesteps")?.unwrap_or(0.0) as u64;
        origin.labels.insert("tolman.imported_from".into(), source(&mut archive)?);
        Ok(Self {
            origin,
            network: actor.network(&options, &observations, &actions)?,
            preparer: Preparer::new(layout, 1).map_err(Fault::damaged)?,
            seems_normalized: signs::of_vec_normalize(&data, family, layout),
        })
    }
}

/// The library, with its version if the zip has that.
fn source(archive: &mut Archive<'_>) -> Result<String> {
    const VERSION: &str = "_stable_baselines3_version";
    let version = if archive.has(VERSION) { archive.read(VERSION)? } else { Vec::new() };
    let source = format!("Stable-Baselines3 {}", String::from_utf8_lossy(&version));
    Ok(printable(source.trim_end()))
}
