//! Which of Stable-Baselines3's tensors each of Tolman's arrays is.

use std::collections::BTreeSet;

use tolman_policy::Head;
use tolman_spaces::Layout;

use crate::algorithm::Family;
use crate::array::element_count;
use crate::error::{Error, Fault, Result};
use crate::link::{Extractor, Link, Shapes};
use crate::space::Observations;
use crate::torch::{Tensor, Tensors};

/// The channels of the Nature CNN's last map.
const NATURE_CHANNELS: usize = 64;

/// Translates a model's weights to and from a `state_dict` of Stable-Baselines3. An array that SB3
/// has no like of keeps its own name and layout.
#[derive(Clone, Debug)]
pub struct Names {
    shapes: Shapes,
    /// The links of each array.
    pub(crate) links: Vec<(String, Link)>,
    has_own_extractor: bool,
}

/// What the names depend on.
pub(crate) struct Context<'a> {
    pub family: Family,
    pub head: Head,
    pub observations: &'a Observations,
    /// How many logits or means an action has.
    pub outputs: usize,
    pub extractor: Option<&'a Extractor>,
    pub shapes: &'a Shapes,
}

impl Names {
    /// For a model with this policy and these arrays. `keys` is the order in which SB3 would join the
    /// fields of a Dict, and `extractor` describes one that was traced.
    pub fn new(
        family: Family,
        policy: &tolman_policy::Policy,
        keys: &[String],
        extractor: Option<&Extractor>,
        shapes: &Shapes,
    ) -> Result<Self, Error> {
        let network = policy.network();
        let prepared: &Layout = policy.preparer().layout();
        let observations = &Observations::in_order(prepared.clone(), keys);
        let (head, outputs) = (network.spec().head, network.distribution().head_width());
        let context = Context { family, head, observations, outputs, extractor, shapes };
        context.names().map_err(Fault::of_weights)
    }

    /// The tensors that some of the model's arrays make.
    pub fn to_sb3(&self, arrays: &Tensors) -> Tensors {
        let mut tensors = Tensors::new();
        for (name, link) in &self.links {
            let Some(array) = arrays.get(name).filter(|array| array.shape == self.shapes[name])
            else {
                continue;
            };
            for name in &link.names {
                let tensor =
                    tensors.entry(name.clone()).or_insert_with(|| Tensor::zeros(&link.shape));
                link.give(&array.values, &mut tensor.values);
            }
        }
        tensors
    }

    /// The arrays that some tensors make. One that is unknown or of another shape is an error. So
    /// is one that is missing, unless there are `present` arrays to take its numbers from.
    pub fn to_tolman(
        &self,
        tensors: &Tensors,
        present: Option<&Tensors>,
    ) -> Result<Tensors, Error> {
        self.arrays(tensors, present, |_| false).map_err(Fault::of_weights)
    }

    /// The same, but tensors for which `is_spare` holds need not be known.
    pub(crate) fn arrays(
        &self,
        tensors: &Tensors,
        present: Option<&Tensors>,
        is_spare: impl Fn(&str) -> bool,
    ) -> Result<Tensors> {
        let known: BTreeSet<_> = self.links.iter().flat_map(|(_, link)| &link.names).collect();
        // A module's buffers are constants of its graph.
        let is_buffer = |name: &str| self.has_own_extractor && name.contains("features_extractor.");
        if let Some(name) =
            tensors.keys().find(|name| !(known.contains(name) || is_spare(name) || is_buffer(name)))
        {
            return Err(Fault::Unsupported(format!("the unknown tensor `{name}`")));
        }
        let mut arrays = Tensors::new();
        for (name, link) in &self.links {
            let own =
                present.and_then(|all| all.get(name)).filter(|own| own.shape == self.shapes[name]);
            let tensor = match (link.find(tensors)?, own) {
                (Some(tensor), _) => tensor,
                (None, Some(_)) => continue,
                (None, None) => {
                    return Err(Fault::Damaged(format!(
                        "the tensor `{}` is missing",
                        link.names[0]
                    )));
                }
            };
            let first = || own.cloned().unwrap_or_else(|| Tensor::zeros(&self.shapes[name]));
            let array = arrays.entry(name.clone()).or_insert_with(first);
            link.take(&tensor.values, &mut array.values);
        }
        Ok(arrays)
    }

    pub(crate) fn len_of(&self, array: &str) -> usize {
        element_count(&self.shapes[array])
    }
}

impl Context<'_> {
    pub fn names(&self) -> Result<Names> {
        let features = self.feature_places();
        let mut links = Vec::new();
        for (name, shape) in self.shapes {
            let own = self.links(name, shape, &features);
            for link in own.unwrap_or_else(|| vec![Link::alike(name, shape)]) {
                if !link.fits(element_count(shape)) {
                    return Err(Fault::Damaged(format!(
                        "`{}` cannot have the shape {:?}",
                        link.names[0], link.shape
                    )));
                }
                links.push((name.clone(), link));
            }
        }
        Ok(Names {
            shapes: self.shapes.clone(),
            links,
            has_own_extractor: self.extractor.is_some(),
        })
    }

    fn has(&self, start: &str) -> bool {
        self.shapes.keys().any(|name| name.starts_with(start))
    }

    /// The fields that Nature CNNs read, if every image has one.
    fn images(&self) -> Vec<usize> {
        let images = self.observations.images();
        let first =
            |cnn| self.shapes.get(&format!("{}.encoder.cnn{cnn}.0.weight", self.family.actor()));
        let is_nature = |cnn| first(cnn).is_some_and(|shape| shape.starts_with(&[8, 8]));
        if (0..images.len()).all(is_nature) { images } else { Vec::new() }
    }

    /// For each of the features that the first layers read, its place among SB3's.
    fn feature_places(&self) -> Vec<usize> {
        let actor = self.family.actor();
        let images = self.images();
        if self.extractor.is_some() || (images.is_empty() && self.has(&format!("{actor}.encoder.")))
        {
            return Vec::new();
        }
        self.observations.feature_places(|field| {
            let cnn = images.iter().position(|&image| image == field)?;
            self.shapes.get(&format!("{actor}.encoder.cnn{cnn}.3.bias"))?.first().copied()
        })
    }

    /// None for an array that SB3 has no like of.
    fn links(&self, name: &str, shape: &[usize], features: &[usize]) -> Option<Vec<Link>> {
        if name == "log_std" {
            return Some(vec![self.log_std(shape, features)?]);
        }
        let (network, rest) = name.split_once('.')?;
        if let Some(inner) = rest.strip_prefix("encoder.") {
            return self.of_extractor(network, inner, shape);
        }
        let (layer, array) =
            name.rsplit_once('.').filter(|(_, array)| ["weight", "bias"].contains(array))?;
        let dense = |name: String, rows: &[usize]| Some(vec![transposed(vec![name], shape, rows)]);
        if let Some((number, side)) =
            rest.strip_prefix("memory.").and_then(|rest| rest.split_once('.'))
        {
            let is_input = side.starts_with("input");
            let side = if is_input { "ih" } else { "hh" };
            let rows = if is_input && number == "0" { features } else { &[] };
            return dense(format!("lstm_{network}.{array}_{side}_l{number}"), rows)
                .filter(|_| self.family == Family::OnPolicy);
        }
        if layer == "critic.linear.0" {
            return dense(format!("critic.{array}"), features);
        }

        let (network, number) = layer.rsplit_once('.')?;
        let number: usize = number.parse().ok()?;
        let rows = if number == 0 && self.reads_features(network) { features } else { &[] };
        let is_last = !self.shapes.contains_key(&format!("{network}.{}.weight", number + 1));
        let plain = format!("{}.{}.{array}", self.family.layers(network), 2 * number);
        match (self.family, network, self.head) {
            _ if !is_last => dense(plain, rows),
            (Family::OnPolicy, "actor", _) => dense(format!("action_net.{array}"), rows),
            (Family::OnPolicy, "critic", _) => dense(format!("value_net.{array}"), rows),
            // Clipping puts the layer into a sequence.
            (Family::Sac, "actor", Head::Sde { clip_mean: Some(_), .. }) => {
                dense(format!("actor.mu.0.{array}"), rows)
            }
            (Family::Sac, "actor", Head::Sde { .. }) => dense(format!("actor.mu.{array}"), rows),
            (Family::Sac, "actor", _) => {
                let half = [&shape[..shape.len() - 1], &[self.outputs]].concat();
                let of_half = |(name, first_column)| Link {
                    first_column,
                    ..transposed(vec![format!("actor.{name}.{array}")], &half, rows)
                };
                Some([("mu", 0), ("log_std", self.outputs)].map(of_half).into())
            }
            (Family::QrDqn, ..) if shape[shape.len() - 1].is_multiple_of(self.outputs) => {
                // SB3 has each quantile's actions together, and we each action's quantiles.
                let mut link = transposed(vec![plain], shape, rows);
                let quantiles = (link.columns.len() / self.outputs).max(1);
                let theirs = |column| {
                    link.columns
                        .get(column % quantiles * self.outputs + column / quantiles)
                        .copied()
                };
                link.columns = (0..link.columns.len()).map(theirs).collect::<Option<_>>()?;
                Some(vec![link])
            }
            _ => dense(plain, rows),
        }
    }

    /// Whether a network's first layer reads the features.
    fn reads_features(&self, network: &str) -> bool {
        network == "shared"
            || !(self.has("shared.") || self.has(&format!("{}.memory.", self.family.actor())))
    }

    fn log_std(&self, shape: &[usize], features: &[usize]) -> Option<Link> {
        let name = if self.family == Family::Sac { "actor.log_std" } else { "log_std" };
        if self.head.sde().is_none() {
            return Some(Link::alike(name, shape));
        }
        let layers = (0..).map_while(|number| self.shapes.get(&format!("actor.{number}.weight")));
        let (number, last) = layers.enumerate().last()?;
        let axes = [last[0], element_count(shape) / last[0]];
        let mut link = Link::strided(vec![name.into()], &axes, &axes, 0, &[axes[1], 1]);
        if number == 0 && self.reads_features("actor") {
            link.rows.iter_mut().zip(features).for_each(|(row, place)| *row = place * axes[1]);
        }
        Some(link)
    }

    fn of_extractor(&self, network: &str, inner: &str, shape: &[usize]) -> Option<Vec<Link>> {
        let mut modules = vec![self.family.extractor(network)];
        if (self.family, network) == (Family::OnPolicy, "actor") {
            modules.push("pi_features_extractor".into());
            modules.extend((!self.has("critic.encoder.")).then(|| self.family.extractor("critic")));
        }
        let names = |tensor: &str| {
            Vec::from_iter(modules.iter().map(|module| format!("{module}.{tensor}")))
        };
        if let Some(extractor) = self.extractor {
            // An array without a tensor, such as an absent bias, is left as it is.
            let view = extractor.arrays.get(inner);
            return Some(Vec::from_iter(view.map(|view| {
                Link::strided(names(&view.tensor), &view.shape, shape, view.offset, &view.strides)
            })));
        }
        let [cnn, number, array] = Vec::from_iter(inner.strip_prefix("cnn")?.split('.'))[..] else {
            return None;
        };
        let key = self.observations.key(*self.images().get(cnn.parse::<usize>().ok()?)?);
        let within = if key.is_empty() { String::new() } else { format!("extractors.{key}.") };
        let number: usize = number.parse().ok()?;
        let layer = if number == 3 { "linear.0".into() } else { format!("cnn.{}", 2 * number) };
        let names = names(&format!("{within}{layer}.{array}"));
        Some(vec![match *shape {
            [rows, columns, channels, filters] => {
                let strides = [columns, 1, rows * columns, rows * columns * channels];
                Link::strided(names, &[filters, channels, rows, columns], shape, 0, &strides)
            }
            [inputs, _] => {
                // PyTorch flattens a map channel by channel.
                let places = inputs / NATURE_CHANNELS;
                let theirs = |row| row % NATURE_CHANNELS * places + row / NATURE_CHANNELS;
                transposed(names, shape, &Vec::from_iter((0..inputs).map(theirs)))
            }
            _ => transposed(names, shape, &[]),
        }])
    }
}

/// For a layer's weights or its bias. `inputs` has SB3's places for the first of its inputs.
fn transposed(names: Vec<String>, shape: &[usize], inputs: &[usize]) -> Link {
    let &[rows, columns] = shape else { return Link::strided(names, shape, shape, 0, &[1]) };
    let mut link = Link::strided(names, &[columns, rows], shape, 0, &[1, rows]);
    if inputs.len() <= rows {
        link.rows[..inputs.len()].copy_from_slice(inputs);
    }
    link
}
