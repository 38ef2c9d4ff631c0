//! The state of PyTorch's optimizers.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::archive::{Archive, Budget};
use crate::data::plain;
use crate::error::{Fault, Result};
use crate::link::Extractor;
use crate::names::Names;
use crate::pickle::Object;
use crate::torch::{self, ReadTensor, Tensor};

/// The file of each optimizer, and what the names of its parameters begin with. One of the whole
/// policy leaves any target network out.
const FILES: [(&str, &str); 4] = [
    ("policy.optimizer.pth", ""),
    ("actor.optimizer.pth", "actor."),
    ("critic.optimizer.pth", "critic."),
    ("ent_coef_optimizer.pth", crate::TEMPERATURE),
];

/// An optimizer's state for one of Tolman's arrays.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// The running mean of its gradient; zeros for RMSprop.
    pub mean: Vec<f32>,
    /// The running mean square.
    pub square: Vec<f32>,
    /// How many steps the optimizer has taken.
    pub steps: u64,
}

#[derive(Clone, Debug)]
pub struct Optimizer {
    start: &'static str,
    /// Its constants, such as `lr` and `eps`.
    pub group: Value,
    /// That of each parameter which has had a gradient.
    states: Vec<Option<State>>,
}

#[derive(Clone, Debug)]
struct State {
    mean: Option<Tensor>,
    square: Tensor,
    steps: u64,
}

impl Optimizer {
    pub fn read_all(archive: &mut Archive<'_>, budget: &Budget) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (file, start) in FILES {
            if archive.has(file) {
                let read =
                    |root: Object<'_>, read: &mut ReadTensor<'_>| Self::read(root, read, start);
                all.push(
                    torch::read(&archive.read(file)?, budget, read)
                        .map_err(|fault| fault.within(file))?,
                );
            }
        }
        Ok(all)
    }

    fn read(root: Object<'_>, read: &mut ReadTensor<'_>, start: &'static str) -> Result<Self> {
        let groups = root.get("param_groups")?;
        if groups.items()?.len() != 1 {
            return Err(Fault::damaged("the optimizer has several groups of parameters"));
        }
        let mut saved: BTreeMap<_, _> =
            root.get("state")?.entries()?.map(|(key, state)| (key.integer(), state)).collect();
        let mut of_parameter = |key: Object<'_>| {
            let Some(state) = saved.remove(&key.integer()) else { return Ok(None) };
            // Optimizers without these are refused by their class.
            let Ok(square) = state.get("exp_avg_sq").or_else(|_| state.get("square_avg")) else {
                return Ok(None);
            };
            let steps = state.get("step")?;
            let steps = steps.number().or_else(|_| {
                read(steps).map(|own| own.values.iter().copied().map(f64::from).sum())
            })?;
            let mean = state.get("exp_avg").ok().map(&mut *read).transpose()?;
            Ok(Some(State { mean, square: read(square)?, steps: steps as u64 }))
        };
        let states = groups
            .item(0)?
            .get("params")?
            .items()?
            .map(&mut of_parameter)
            .collect::<Result<_>>()?;
        Ok(Self { start, group: plain(groups.item(0)?)?, states })
    }

    /// Adds its state to `moments`. `order` has the names of all tensors, as the modules list them.
    pub fn fill(
        &self,
        order: &[String],
        names: &Names,
        extractor: Option<&Extractor>,
        moments: &mut BTreeMap<String, Moments>,
    ) -> Result<()> {
        let is_own = |name: &&String| {
            let is_buffer = extractor.zip(name.split_once("features_extractor.")).is_some_and(
                |(extractor, (_, inner))| !extractor.parameters.iter().any(|own| own == inner),
            );
            let network = name.split('.').next().unwrap_or_default();
            name.starts_with(self.start) && !network.ends_with("_target") && !is_buffer
        };
        let parameters = Vec::from_iter(order.iter().filter(is_own));
        // DQN's once also listed those of its target, after its own.
        let lists_target = order.iter().any(|name| name.starts_with("q_net_target."))
            && self.states.len() == 2 * parameters.len();
        if parameters.len() != self.states.len() && !lists_target {
            return Err(Fault::Damaged(format!(
                "an optimizer has {} parameters, but its networks have {}",
                self.states.len(),
                parameters.len()
            )));
        }
        for (array, link) in &names.links {
            let index = parameters.iter().position(|name| link.names.contains(name));
            let Some(State { mean, square, steps }) =
                index.and_then(|index| self.states[index].as_ref())
            else {
                continue;
            };
            if mean.iter().chain([square]).any(|moment| moment.shape != link.shape) {
                return Err(Fault::Damaged(format!(
                    "the optimizer's state does not fit `{}`",
                    link.names[0]
                )));
            }
            let zeros = || vec![0.0; names.len_of(array)];
            let own = moments.entry(array.clone()).or_insert_with(|| Moments {
                mean: zeros(),
                square: zeros(),
                steps: *steps,
            });
            mean.iter().for_each(|mean| link.take(&mean.values, &mut own.mean));
            link.take(&square.values, &mut own.square);
        }
        Ok(())
    }
}
