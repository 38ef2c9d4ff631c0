//! A program's own burn module as the encoder of any algorithm.
//!
//! The module's weights live in one flat [`Parameter`](crate::Parameter), and are lent to it for
//! each pass. Optimizers, target networks, checkpoints and devices then treat it like any other.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tolman_policy::{CustomSpec, Encode, EncoderSpec, Policy, fields};
use tolman_spaces::{Batch, Layout, Leaf, Plane};
use tolman_train::{Algorithm, Error, Learner, Result, Setup};

use crate::host::vector;
use crate::observations::image_shape;
use crate::{Observations, read};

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
        if leaf.plane != Plane::Bytes {
            return Err(Error::Setting(format!("the observation's field {key:?} is no image")));
        }
        let ([channels, height, width], rows) = (image_shape(leaf), numbers.dims()[0]);
        Ok(numbers.reshape([rows, channels, height, width]))
    }

    fn find(&self, key: &str) -> Result<(&Leaf, Tensor<2>)> {
        let readable = || {
            let all = self.observations.fields().zip(self.is_read);
            all.filter_map(|(field, is_read)| is_read.then_some(field))
        };
        let found = readable().find(|(leaf, _)| leaf.path == key);
        found.map(|(leaf, field)| (leaf, field.numbers())).ok_or_else(|| {
            let known: Vec<_> = readable().map(|(leaf, _)| &leaf.path).collect();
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
        let (encoder, mut setup): (Box<dyn Unbound>, _) = (Box::new(self.encoder.clone()), *setup);
        setup.custom_encoder = Some(&encoder);
        let learner = self.algorithm.learner(&setup)?;
        match learner.network().spec().encoder {
            Some(EncoderSpec::Custom(_)) => Ok(learner),
            _ => Err(Error::Setting(format!("{} takes no custom encoder", self.name()))),
        }
    }
}

/// Gives a policy that was read from a file the code of its custom encoder, so that it can act.
pub fn attach_encoder(policy: Policy, encoder: &impl CustomEncoder) -> Result<Policy> {
    let (layout, spec) = (policy.preparer().layout(), policy.network().spec());
    let Some(EncoderSpec::Custom(saved)) = &spec.encoder else {
        return Err(Error::Setting("the policy has no custom encoder".into()));
    };
    let bound = encoder.bind(layout, saved.reads.clone(), spec.scale_images)?;
    Ok(policy.with_encoder(&bound.spec())?)
}

/// A [`CustomEncoder`] of any type.
pub(crate) trait Unbound {
    fn bind(
        &self,
        layout: &Layout,
        is_read: Vec<bool>,
        scale_images: bool,
    ) -> Result<Arc<dyn Bound>>;
}

/// One that has met a task.
pub(crate) trait Bound: Encode {
    fn spec(self: Arc<Self>) -> CustomSpec;
    fn first_weights(&self, seed: u64) -> Vec<f32>;
    fn forward(&self, weights: Tensor<1>, observations: &Observations) -> Tensor<2>;
}

#[derive(Debug)]
struct Bridge<E: CustomEncoder> {
    encoder: E,
    /// Only its shape counts.
    module: E::Module,
    layout: Layout,
    is_read: Vec<bool>,
    scale_images: bool,
    parameters: usize,
    outputs: usize,
}

impl<E: CustomEncoder> Unbound for E {
    fn bind(
        &self,
        layout: &Layout,
        is_read: Vec<bool>,
        scale_images: bool,
    ) -> Result<Arc<dyn Bound>> {
        let (module, weights) = draw(self, layout, &is_read, 0);
        let observations =
            &Observations::new(&Batch::new(layout, 2), scale_images, &Device::flex());
        let [rows, outputs] =
            self.forward(&module, &Fields { observations, is_read: &is_read })?.dims();
        if rows != 2 || weights.is_empty() {
            return Err(Error::Setting(format!(
                "the encoder {:?} must have weights, and give one row for each observation",
                E::NAME
            )));
        }
        let (encoder, layout, parameters) = (self.clone(), layout.clone(), weights.len());
        Ok(Arc::new(Bridge { encoder, module, layout, is_read, scale_images, parameters, outputs }))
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
    let (device, mut weights) = (Device::flex(), Collect(Vec::new()));
    device.seed(seed);
    let readable =
        fields(layout).zip(is_read).filter_map(|(leaf, is_read)| is_read.then_some(leaf));
    let module = encoder.init(&readable.collect::<Vec<_>>(), &device);
    module.visit(&mut weights);
    (module, weights.0)
}

impl<E: CustomEncoder> Bound for Bridge<E> {
    fn spec(self: Arc<Self>) -> CustomSpec {
        CustomSpec::new(E::NAME, self.is_read.clone(), self.parameters, self.outputs, self)
    }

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

impl<E: CustomEncoder> Encode for Bridge<E> {
    fn encode(&self, weights: &[f32], prepared: &Batch, features: &mut Vec<f32>) {
        let device = Device::flex();
        let observations = Observations::new(prepared, self.scale_images, &device);
        features.extend_from_slice(&read(
            &self.forward(vector(weights.to_vec(), &device), &observations),
        ));
    }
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
            let (shape, first) = (own.dims(), self.next);
            self.next += shape.iter().product::<usize>();
            self.weights.clone().narrow(0, first, self.next - first).reshape(shape)
        })
    }
}
