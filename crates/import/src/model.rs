use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tolman_policy::{Head, Network, NetworkSpec, Op, Origin, Policy};
use tolman_spaces::Layout;
use tolman_spaces::transform::Preparer;

use crate::algorithm::{Family, Kind};
use crate::archive::{Archive, Budget, read_file};
use crate::data::Data;
use crate::error::{Error, Fault, Result, printable};
use crate::link::{Extractor, Shapes};
use crate::names::{Context, Names};
use crate::optimizer::{Moments, Optimizer};
use crate::options::Options;
use crate::space::{self, Observations};
use crate::torch::Tensors;
use crate::{VecNormalize, algorithm, signs, torch};

/// The name, there and here, of the logarithm of SAC's entropy coefficient.
pub const TEMPERATURE: &str = "log_ent_coef";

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
pub fn import_sb3(model: impl AsRef<Path>, vecnormalize: Option<&Path>) -> Result<Imported, Error> {
    let model = Sb3Model::open(model)?;
    let mut warnings = model.warnings.clone();
    if let Some(image) = model.observations.layout.leaves().iter().find(|leaf| leaf.is_image()) {
        warnings.push(format!(
            "the policy takes images of the shape {:?}; if the environment puts the channels \
             last, move them to the front as Stable-Baselines3 did",
            image.shape
        ));
    }
    let mut preparer = model.preparer()?;
    match vecnormalize {
        Some(path) => preparer = VecNormalize::open(path)?.apply(preparer, &mut warnings)?,
        None => warnings.extend(model.normalizer_warning()),
    }
    let policy = model.policy(preparer)?;
    Ok(Imported { policy, warnings })
}

/// The zip that a Stable-Baselines3 model's `save` wrote, with all that learning on needs.
#[derive(Clone, Debug)]
pub struct Sb3Model {
    pub(crate) path: PathBuf,
    pub(crate) data: Data,
    pub(crate) kind: Kind,
    pub(crate) options: Options,
    pub(crate) observations: Observations,
    pub(crate) actions: Layout,
    pub(crate) tensors: Tensors,
    /// The names of the tensors, each under its first alone, in the order of the model's modules.
    pub(crate) order: Vec<String>,
    /// Acting does not need these, so any fault of theirs is kept for later.
    optimizers: Result<Vec<Optimizer>, String>,
    pub(crate) version: String,
    warnings: Vec<String>,
}

impl Sb3Model {
    /// Reads a zip.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::read(path).map_err(|fault| fault.of_file(path))
    }

    fn read(path: &Path) -> Result<Self> {
        let file = read_file(path)?;
        let budget = Budget::for_file(&file);
        let mut archive = Archive::open(&file, "data", &budget)?;
        if archive.has("parameter_list") {
            return Err(Fault::Unsupported("the format of the TensorFlow Stable Baselines".into()));
        }
        let data = Data::parse(&archive.read("data")?).map_err(|fault| fault.within("data"))?;
        let kind = algorithm::identify(&data)?;
        let options = Options::read(&data, kind)?;
        let mut warnings = Vec::new();
        let observations =
            data.unpickle("observation_space", |space| Observations::read(space, &mut warnings))?;
        let actions =
            data.unpickle("action_space", |space| space::actions(space, &mut warnings))?;
        // SB3's network reads it as a feature, which ours never does.
        if !matches!(observations.layout.action_mask(), Ok(None)) {
            return Err(Fault::Unsupported("an observation with the key `action_mask`".into()));
        }
        const VARIABLES: &str = "pytorch_variables.pth";
        let has_variables = archive.has(VARIABLES);
        let mut state_dict = |name| {
            torch::state_dict(&archive.read(name)?, &budget).map_err(|fault| fault.within(name))
        };
        let (mut tensors, mut order) = state_dict("policy.pth")?;
        if has_variables && kind.family == Family::Sac && data.value("ent_coef")?.is_string() {
            let (variables, names) = state_dict(VARIABLES)?;
            tensors.extend(variables);
            order.extend(names);
        }
        const VERSION: &str = "_stable_baselines3_version";
        let version = if archive.has(VERSION) { archive.read(VERSION)? } else { Vec::new() };
        Ok(Self {
            path: path.into(),
            optimizers: Optimizer::read_all(&mut archive, &budget).map_err(Fault::into_reason),
            version: printable(String::from_utf8_lossy(&version).trim_end()),
            data,
            kind,
            options,
            observations,
            actions,
            tensors,
            order,
            warnings,
        })
    }

    /// Tolman's name for its algorithm.
    pub fn algo(&self) -> &'static str {
        self.kind.algo
    }

    /// Whether it obeys action masks.
    pub fn is_masked(&self) -> bool {
        self.kind.is_masked
    }

    /// The layout of its actions.
    pub fn action_layout(&self) -> &Layout {
        &self.actions
    }

    /// How it prepares observations, apart from any `VecNormalize`. With action masks they are a Dict
    /// of `action_mask` and `observation`.
    pub fn preparer(&self) -> Result<Preparer, Error> {
        let prepare = || {
            let layout = match self.kind.is_masked {
                true => self.observations.with_mask(self.distribution()?.mask_width())?,
                false => self.observations.layout.clone(),
            };
            Preparer::new(&layout, 1).map_err(Fault::damaged)
        };
        prepare().map_err(|fault| fault.of_file(&self.path))
    }

    /// The keys of a Dict observation, in their order.
    pub fn keys(&self) -> Vec<&str> {
        self.observations.keys()
    }

    /// What its user should know of its spaces, a sentence each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What to say if it is to act without a normaliser, and seems to have learned with one.
    pub fn normalizer_warning(&self) -> Option<String> {
        signs::of_vec_normalize(&self.data, self.kind.family, &self.observations.layout).then(
            || {
                "the model seems to have been trained under VecNormalize; if that normalised its \
             observations, it needs its vecnormalize.pkl to act well"
                    .into()
            },
        )
    }

    /// The class of its feature extractor, if that is a script's own, and the arguments that it was
    /// given. Any that are no plain data are tables with the key `:object:`.
    pub fn own_extractor(&self) -> Option<(&str, serde_json::Value)> {
        let arguments = self.options.arguments.value("features_extractor_kwargs");
        Some((self.options.extractor.as_deref()?, arguments.unwrap_or_default()))
    }

    /// Its tensors, under SB3's names.
    pub fn tensors(&self) -> &Tensors {
        &self.tensors
    }

    /// Its weights for a model with these arrays. `extractor` describes one that was traced.
    pub fn weights(
        &self,
        shapes: &Shapes,
        extractor: Option<&Extractor>,
    ) -> Result<Tensors, Error> {
        // Only a model that tunes its temperature has one.
        let mut shapes = shapes.clone();
        shapes.retain(|name, _| name != TEMPERATURE || self.tensors.contains_key(name));
        let weights = (self.names(&shapes, extractor))
            .and_then(|names| names.arrays(&self.tensors, None, |name| name == TEMPERATURE));
        weights.map_err(|fault| fault.into_mismatch().of_file(&self.path))
    }

    /// The state of its optimizers, for each such array that has any.
    pub fn moments(
        &self,
        shapes: &Shapes,
        extractor: Option<&Extractor>,
    ) -> Result<BTreeMap<String, Moments>, Error> {
        let mut moments = BTreeMap::new();
        let mut fill = || {
            let names = self.names(shapes, extractor)?;
            self.optimizers()?
                .iter()
                .try_for_each(|own| own.fill(&self.order, &names, extractor, &mut moments))
        };
        fill().map_err(|fault| fault.of_file(&self.path))?;
        Ok(moments)
    }

    pub(crate) fn optimizers(&self) -> Result<&[Optimizer]> {
        self.optimizers.as_deref().map_err(Fault::damaged)
    }

    fn head(&self) -> Result<Head> {
        self.options.head(self.kind.family, &self.actions)
    }

    fn distribution(&self) -> Result<tolman_policy::Distribution> {
        self.head()?.distribution(&self.actions).map_err(|error| match error {
            tolman_policy::Error::Distribution(_) => {
                Fault::Unsupported(format!("squashed actions in {}", self.actions.space()))
            }
            error => Fault::damaged(error),
        })
    }

    fn names(&self, shapes: &Shapes, extractor: Option<&Extractor>) -> Result<Names> {
        if let (Some(class), None) = (&self.options.extractor, extractor) {
            return Err(Fault::Unsupported(format!(
                "the feature extractor `{class}` without its class"
            )));
        }
        let (family, observations) = (self.kind.family, &self.observations);
        let outputs = self.distribution()?.head_width();
        Context { family, head: self.head()?, observations, outputs, extractor, shapes }.names()
    }

    /// Its actor, behind its [`preparer`](Self::preparer) or one that also normalises.
    pub fn policy(&self, preparer: Preparer) -> Result<Policy, Error> {
        self.convert(preparer).map_err(|fault| fault.of_file(&self.path))
    }

    fn convert(&self, preparer: Preparer) -> Result<Policy> {
        let (head, distribution) = (self.head()?, self.distribution()?);
        let (outputs, quantiles) = (head.outputs(&distribution), self.quantiles());
        let mut graph = self.actor(preparer.layout(), outputs.saturating_mul(quantiles))?;

        let mut arrays = Vec::new();
        for step in graph.steps() {
            arrays.extend(
                step.arrays()
                    .into_iter()
                    .map(|own| (format!("{}.{}", step.name, own.name), own.shape)),
            );
        }
        let of_head = head.parameters(graph.latent(), distribution.gaussians());
        arrays.extend((of_head > 0).then(|| ("log_std".into(), vec![of_head])));
        let has_biases = self.kind.family != Family::Search || self.has("action_net.0.bias");
        let saved = arrays.iter().filter(|(name, _)| has_biases || !name.ends_with(".bias"));
        let names = self.names(&saved.cloned().collect(), None)?;
        let found =
            names.arrays(&self.tensors, None, |name| self.kind.family.only_trains_with(name))?;

        let mut weights = Vec::new();
        for (name, shape) in &arrays {
            match found.get(name) {
                Some(array) => weights.extend(&array.values),
                None => weights.resize(weights.len() + shape[0], 0.0),
            }
        }
        if quantiles > 1 {
            // An action's value is the mean of its quantiles.
            let last_layer = weights.split_off(graph.steps()[graph.last()].parameters.start);
            let mean = |own: &[f32]| {
                (own.iter().copied().map(f64::from).sum::<f64>() / quantiles as f64) as f32
            };
            weights.extend(last_layer.chunks_exact(quantiles).map(mean));
            graph = graph.with_op(graph.last(), Op::Dense { outputs }).map_err(Fault::damaged)?;
        }

        let mut origin = Origin::default();
        origin.algo = self.kind.algo.into();
        origin.steps = self.data.number("num_timesteps")?.unwrap_or(0.0) as u64;
        let source = format!("Stable-Baselines3 {}", self.version);
        origin.labels.insert("tolman.imported_from".into(), source.trim_end().into());
        let spec = NetworkSpec::new(graph, head, self.options.scale_images);
        let network = Network::new(spec, &self.actions, &weights).map_err(Fault::damaged)?;
        Policy::new(origin, preparer, Arc::new(network)).map_err(Fault::damaged)
    }
}
