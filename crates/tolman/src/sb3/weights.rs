//! An agent's weights under SB3's names.

use serde::{Deserialize, Serialize};
use tolman_algos::ValueHead;
use tolman_import::{Extractor, Family, Names, Sb3Model, Shapes, TEMPERATURE, Tensor, Tensors};
use tolman_policy::Policy;
use tolman_spaces::Space;
use tolman_spaces::ndarray::ArrayD;
use tolman_train::Agent;

use crate::pretrained::{CLONE, expect_alike};
use crate::{Algo, Error, Result, RunConfig};

/// What SB3's names for an agent's weights depend on, besides its networks. Its files keep this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Naming {
    /// The order of a Dict observation's keys, if that is not the alphabet's.
    pub keys: Vec<String>,
    /// The name of the class that its `encoder_graph` was traced from.
    pub class: Option<String>,
    /// Where that graph's arrays lie in the class's tensors.
    pub extractor: Option<Extractor>,
}

impl Naming {
    /// The label that holds it, as JSON.
    pub const LABEL: &str = "tolman.sb3";

    /// An agent's.
    pub fn of(agent: &Agent) -> Result<Self> {
        let text = agent.settings().labels.get(Self::LABEL).map_or("{}", String::as_str);
        serde_json::from_str(text).map_err(|error| {
            Error::Setting(format!("the label {} is damaged: {error}", Self::LABEL))
        })
    }

    fn names(&self, policy: &Policy, arrays: &Tensors) -> Result<Names> {
        let family = match RunConfig::of_policy(policy)?.map(|config| config.algo) {
            Some(Algo::Dqn(dqn)) if dqn.policy.head == ValueHead::Quantile => Family::QrDqn,
            _ => Family::of_algo(&policy.origin().algo),
        };
        Ok(Names::new(family, policy, &self.keys, self.extractor.as_ref(), &shapes(arrays))?)
    }
}

/// Whether SB3 has nothing like its networks.
fn keeps_own_names(agent: &Agent) -> bool {
    let is_discrete = matches!(agent.action_layout().space(), Space::Discrete { .. });
    let algo = Algo::named(&agent.policy().origin().algo);
    agent.is_offline()
        || agent.adapts()
        || (is_discrete && matches!(algo, Ok(Algo::Acer(_) | Algo::Sac(_))))
}

/// The weights of an agent's networks, as the `state_dict` of SB3's policy would have them. Those
/// of offline algorithms, ACER, discrete SAC, MAML and PEARL keep their own names.
pub fn state_dict(agent: &mut Agent) -> Result<Tensors> {
    if keeps_own_names(agent) {
        return arrays(agent);
    }
    let (names, arrays) = of_policy(agent)?;
    Ok(names.to_sb3(&arrays))
}

/// Replaces those weights: all of them if it is `strict`, and else the ones that are given.
pub fn load_state_dict(agent: &mut Agent, tensors: &Tensors, strict: bool) -> Result<()> {
    if keeps_own_names(agent) {
        let missing = arrays(agent)?.into_keys().find(|name| strict && !tensors.contains_key(name));
        return match missing {
            Some(name) => Err(Error::Setting(format!("the state_dict lacks `{name}`"))),
            None => set_arrays(agent, tensors.clone()),
        };
    }
    let (names, present) = of_policy(agent)?;
    set_arrays(agent, names.to_tolman(tensors, (!strict).then_some(&present))?)
}

/// Replaces the weights of an agent's networks with those of a model that has the same ones.
pub fn take_weights(model: &Sb3Model, agent: &mut Agent) -> Result<()> {
    expect_alike(&model.preparer()?, model.action_layout(), agent)?;
    let extractor = Naming::of(agent)?.extractor;
    let weights = model.weights(&shapes(&arrays(agent)?), extractor.as_ref())?;
    set_arrays(agent, weights)
}

fn of_policy(agent: &mut Agent) -> Result<(Names, Tensors)> {
    let mut arrays = arrays(agent)?;
    arrays.remove(TEMPERATURE);
    Ok((Naming::of(agent)?.names(&agent.policy(), &arrays)?, arrays))
}

/// Its weights without the normaliser's statistics, curiosity, or a clone that holds its actor.
pub(super) fn arrays(agent: &mut Agent) -> Result<Tensors> {
    let weights = agent.weights()?.into_iter().filter(|(name, _)| {
        !["normalizer.", "curiosity.", CLONE].iter().any(|own| name.starts_with(own))
    });
    let tensor = |array: ArrayD<f32>| Tensor {
        shape: array.shape().into(),
        values: array.into_iter().collect(),
    };
    Ok(weights.map(|(name, array)| (name, tensor(array))).collect())
}

pub(super) fn shapes(arrays: &Tensors) -> Shapes {
    arrays.iter().map(|(name, array)| (name.clone(), array.shape.clone())).collect()
}

fn set_arrays(agent: &mut Agent, arrays: Tensors) -> Result<()> {
    let array = |own: Tensor| ArrayD::from_shape_vec(own.shape, own.values).expect("they fill it");
    Ok(agent.set_weights(&arrays.into_iter().map(|(name, own)| (name, array(own))).collect())?)
}
