//! A program's own burn module as the encoder of any algorithm.
//!
//! The module's weights live in one flat [`Parameter`](tolman_nn::Parameter), and are lent to it for
//! each pass. Optimizers, target networks, checkpoints and devices then treat it like any other.

use std::fmt::Debug;
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tolman_nn::burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{CustomModule, Observations, custom_step, read};
use tolman_policy::{CustomSpec, Policy, fields};
use tolman_spaces::{Batch, Layout, Leaf, Plane};
use tolman_train::{Algorithm, BindEncoder, Error, Learner, Result, Setup};

/// The settings of your own encoder. They are saved in each checkpoint.
///
/// The module must give the same output for the same weights and row: no dropout or batch norm.
pub trait CustomEncoder:
    Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// What files call it.
    const NAME: &'static str;

    /// Its layers.
    type Module: Module + Sync;

    /// A module with fresh weights, for these fields of the prepared observation.
    fn init(&self, fields: &[&Leaf], device: &Device) -> Self::Module;

    /// A row of features for each observation. It is tried once before training, and an error
    /// then is reported.
    fn forward(&self, module: &Self::Module, fields: &Fields<'_>) -> Result<Tensor<2>>;
}

/// What a [`CustomEncoder`] reads of some observations. A key is a path such as `arm.angles`, or
/// empty for an observation that is one array.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a> {
    observations: &'a Observations,
    is_read: &'a [bool],
}

impl Fields<'_> {
    /// A field's numbers, a row per observation, with choices one-hot.
    pub fn numbers(&self, key: &str) -> Result<Tensor<2>> {
        Ok(self.find(key)?.1)
    }

    /// An image, as observations × channels × height × width.
    pub fn image(&self, key: &str) -> Result<Tensor<4>> {
        let (leaf, numbers) = self.find(key)?;
        let (Plane::Bytes, &[channels, height, width]) = (leaf.plane, &leaf.shape[..]) else {
            return Err(Error::Setting(format!("the observation's field {key:?} is no image")));
        };
        let rows = numbers.dims()[0];
        Ok(numbers.reshape([rows, channels, height, width]))
    }

    fn find(&self, key: &str) -> Result<(&Leaf, Tensor<2>)> {
        let readable = || {
            let all = fields(self.observations.layout()).enumerate().zip(self.is_read);
            all.filter_map(|(field, is_read)| is_read.then_some(field))
        };
        let found = readable().find(|(_, leaf)| leaf.path == key);
        found.map(|(index, leaf)| (leaf, self.observations.field(index))).ok_or_else(|| {
            let known: Vec<_> = readable().map(|(_, leaf)| &leaf.path).collect();
            Error::Setting(format!("the encoder reads the field {key:?}, but has only {known:?}"))
        })
    }
}

/// An algorithm whose networks read observations through your own encoder.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WithEncoder<A, E> {
    /// The algorithm's settings.
    pub algorithm: A,
    /// The encoder's.
    pub encoder: E,
}

impl<A: Algorithm, E: CustomEncoder> Algorithm for WithEncoder<A, E> {
    const NAMES: &'static [&'static str] = A::NAMES;

    fn name(&self) -> &'static str {
        self.algorithm.name()
    }

    fn gamma(&self) -> f64 {
        self.algorithm.gamma()
    }

    fn stats_window_size(&self) -> usize {
        self.algorithm.stats_window_size()
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let encoder = Unbound(&self.encoder);
        let mut setup = *setup;
        setup.custom_encoder = Some(&encoder);
        let learner = self.algorithm.learner(&setup)?;
        match learner.network().spec().graph.custom() {
            Some(_) => Ok(learner),
            None => Err(Error::Setting(format!("{} takes no custom encoder", self.name()))),
        }
    }
}

/// Gives a policy that was read from a file the code of its custom encoder, so that it can act.
pub fn attach_encoder(policy: Policy, encoder: &impl CustomEncoder) -> Result<Policy> {
    let layout = policy.preparer().layout();
    let spec = policy.network().spec();
    let Some(saved) = spec.graph.custom() else {
        return Err(Error::Setting("the policy has no custom encoder".into()));
    };
    let bound = Unbound(encoder).bind(layout, saved.reads.clone(), spec.scale_images)?;
    Ok(policy.with_encoder(&bound)?)
}

#[derive(Debug)]
struct Unbound<'a, E>(&'a E);

impl<E: CustomEncoder> BindEncoder for Unbound<'_, E> {
    fn bind(&self, layout: &Layout, is_read: Vec<bool>, scale_images: bool) -> Result<CustomSpec> {
        let (module, weights) = draw(self.0, layout, &is_read, 0);
        let observations =
            &Observations::new(&Batch::new(layout, 2), scale_images, &Device::flex());
        let [rows, outputs] =
            self.0.forward(&module, &Fields { observations, is_read: &is_read })?.dims();
        if rows != 2 || weights.is_empty() {
            return Err(Error::Setting(format!(
                "the encoder {:?} must have weights, and give one row for each observation",
                E::NAME
            )));
        }
        let bound = Bound {
            encoder: self.0.clone(),
            module,
            layout: layout.clone(),
            is_read: is_read.clone(),
        };
        Ok(custom_step(E::NAME, bound, is_read, outputs, scale_images))
    }
}

/// An encoder that has met a task.
#[derive(Debug)]
struct Bound<E: CustomEncoder> {
    encoder: E,
    /// Only its shape counts.
    module: E::Module,
    layout: Layout,
    is_read: Vec<bool>,
}

impl<E: CustomEncoder> CustomModule for Bound<E> {
    fn first_weights(&self, seed: u64) -> Vec<f32> {
        draw(&self.encoder, &self.layout, &self.is_read, seed).1
    }

    fn forward(&self, weights: Tensor<1>, observations: &Observations) -> Tensor<2> {
        let module = self.module.clone().map(&mut Lend { weights, next: 0 });
        let fields = Fields { observations, is_read: &self.is_read };
        self.encoder
            .forward(&module, &fields)
            .expect("a custom encoder that worked once goes on working")
    }
}

/// A fresh module and its weights.
fn draw<E: CustomEncoder>(
    encoder: &E,
    layout: &Layout,
    is_read: &[bool],
    seed: u64,
) -> (E::Module, Vec<f32>) {
    // burn's generator is process-wide, and modules draw from it when their weights are first read.
    static GENERATOR: Mutex<()> = Mutex::new(());
    let _alone = GENERATOR.lock().unwrap_or_else(PoisonError::into_inner);
    let device = Device::flex();
    let mut weights = Collect(Vec::new());
    device.seed(seed);
    let readable =
        fields(layout).zip(is_read).filter_map(|(leaf, is_read)| is_read.then_some(leaf));
    let module = encoder.init(&readable.collect::<Vec<_>>(), &device);
    module.visit(&mut weights);
    (module, weights.0)
}

struct Collect(Vec<f32>);

impl ModuleVisitor for Collect {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.0.extend_from_slice(&read(&param.val()));
    }
}

struct Lend {
    weights: Tensor<1>,
    next: usize,
}

impl ModuleMapper for Lend {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|own| {
            let shape = own.dims();
            let first = self.next;
            self.next += shape.iter().product::<usize>();
            self.weights.clone().narrow(0, first, self.next - first).reshape(shape)
        })
    }
}
