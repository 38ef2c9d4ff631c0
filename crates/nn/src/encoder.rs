use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};
use tolman_policy::{CnnKind, CnnSpec, Convolver, EncoderSpec, FieldSpec, Visitor, fields};
use tolman_spaces::{Layout, Leaf, Plane, Rng, check_memory};
use tolman_train::{Error, Result, Setup, check};

use crate::custom::{Bound, Unbound};
use crate::observations::{Field, image_shape, join};
use crate::{Init, Mlp, Observations, Parameter, ops};

/// What reads the images in an observation. Its other fields pass as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EncoderKind {
    /// For each image, `Nature` from 36×36 on, `Small` from 8×8 on, and else `Flatten`.
    #[default]
    Auto,
    /// Nothing: the pixels are the features.
    Flatten,
    /// [`CnnKind::Nature`].
    Nature,
    /// [`CnnKind::Impala`].
    Impala,
    /// [`CnnKind::Small`].
    Small,
}

impl EncoderKind {
    /// The network that it names.
    fn named(self) -> Option<CnnKind> {
        match self {
            Self::Auto | Self::Flatten => None,
            Self::Nature => Some(CnnKind::Nature),
            Self::Impala => Some(CnnKind::Impala),
            Self::Small => Some(CnnKind::Small),
        }
    }

    fn for_image(self, [_, height, width]: [usize; 3]) -> Option<CnnKind> {
        match (self, height.min(width)) {
            (Self::Auto, 36..) => Some(CnnKind::Nature),
            (Self::Auto, 8..) => Some(CnnKind::Small),
            _ => self.named(),
        }
    }
}

/// What an [`EncoderPlan`] is made from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EncoderSettings<'a> {
    /// What reads images.
    pub kind: EncoderKind,
    /// How many features come of each image. Without it, 128 for `Small`, 512 for `Nature` on an
    /// observation that is one image, and else 256.
    pub features_dim: Option<usize>,
    /// The keys of a Dict observation that it must not read.
    pub unread: &'a [String],
    /// Whether pixels are divided by 255.
    pub scale_images: bool,
}

impl Default for EncoderSettings<'_> {
    fn default() -> Self {
        Self { kind: EncoderKind::Auto, features_dim: None, unread: &[], scale_images: true }
    }
}

/// An [`Encoder`] that has been checked against a task, but has no weights yet.
#[derive(Clone, Debug)]
pub struct EncoderPlan {
    spec: Option<EncoderSpec>,
    outputs: usize,
    custom: Option<Arc<dyn Bound>>,
}

impl EncoderPlan {
    /// Plans for a task's observations. A [custom encoder](crate::WithEncoder) in `setup` takes
    /// the place of the built-in ones.
    pub fn new(settings: EncoderSettings<'_>, setup: &Setup<'_>) -> Result<Self> {
        settings.features_dim.iter().try_for_each(|&n| check::count("features_dim", n as u64))?;
        let layout = setup.observations.layout();
        let is_read = read_fields(layout, settings.unread)?;
        if let Some(custom) =
            setup.custom_encoder.and_then(|any| any.downcast_ref::<Box<dyn Unbound>>())
        {
            let bound = custom.bind(layout, is_read, settings.scale_images)?;
            let spec = bound.clone().spec();
            return Ok(Self {
                outputs: spec.outputs,
                spec: Some(EncoderSpec::Custom(spec)),
                custom: Some(bound),
            });
        }

        let field = |(leaf, is_read): (&Leaf, bool)| {
            let image = (leaf.plane == Plane::Bytes).then(|| image_shape(leaf));
            match image.and_then(|image| Some((image, settings.kind.for_image(image)?))) {
                _ if !is_read => FieldSpec::Unread,
                None => FieldSpec::Flat(leaf.range.len()),
                Some((image, kind)) => {
                    let usual = match kind {
                        CnnKind::Small => 128,
                        CnnKind::Nature if leaf.path.is_empty() => 512,
                        _ => 256,
                    };
                    FieldSpec::Cnn(CnnSpec::new(
                        kind,
                        image,
                        settings.features_dim.unwrap_or(usual),
                    ))
                }
            }
        };
        let specs: Vec<_> = fields(layout).zip(is_read).map(field).collect();
        let is_plain = specs.iter().all(|spec| matches!(spec, FieldSpec::Flat(_)));
        let spec = EncoderSpec::Fields(specs);
        spec.check()?;
        if let Some(kind) = settings.kind.named().filter(|_| layout.widths().bytes == 0) {
            return Err(Error::Setting(format!(
                "the {} encoder needs an image (a Box of u8 from 0 to 255, with three axes), but \
                 the observation space is {}",
                kind.name(),
                setup.observations.raw_layout().space()
            )));
        }
        Ok(Self { outputs: spec.outputs(), spec: (!is_plain).then_some(spec), custom: None })
    }

    /// How many features it puts out.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// About how many multiplications a row takes.
    pub fn work(&self) -> u128 {
        match &self.spec {
            Some(EncoderSpec::Custom(custom)) => custom.parameters as u128,
            _ => self.cnns().map(|cnn| u128::from(cnn.work())).sum(),
        }
    }

    /// Whether it reads all that another does, and in the same way.
    #[doc(hidden)]
    pub fn is_like(&self, other: &Self) -> bool {
        self.spec == other.spec
    }

    fn cnns(&self) -> impl Iterator<Item = &CnnSpec> {
        self.spec.iter().flat_map(EncoderSpec::cnns)
    }

    /// An encoder with fresh weights, unless it could not learn from `rows` rows at once.
    pub fn build(
        &self,
        init: Init,
        rows: usize,
        setup: &Setup<'_>,
        rng: &mut Rng,
        device: &Device,
    ) -> Result<Encoder> {
        setup.reserve_weights(self.spec.as_ref().map_or(0, EncoderSpec::parameters))?;
        let cnn = |spec: &CnnSpec| -> Result<Cnn> {
            let maps = Convolver::new(spec, true).maps_len() as u128;
            let what = format!("training an encoder on {rows} images of {:?} at once", spec.image);
            check_memory(maps * rows as u128 * 2 * size_of::<f32>() as u128, &what)?;
            // Gains of √2 would compound through IMPALA's residual blocks.
            let of_convs = if spec.kind == CnnKind::Impala { Init::Uniform } else { init };
            let weights = spec.convs().flat_map(|conv| of_convs.draw_hidden(conv.dense(), rng));
            let convs = Parameter::new(weights.collect(), device);
            Ok(Cnn { spec: *spec, convs, dense: Mlp::new(spec.dense(), init, rng, device)? })
        };
        Ok(Encoder {
            cnns: self.cnns().map(cnn).collect::<Result<_>>()?,
            custom: (self.custom.as_ref()).map(|custom| {
                (custom.clone(), Parameter::new(custom.first_weights(rng.next_u64()), device))
            }),
            spec: self.spec.clone(),
        })
    }
}

/// For each field, whether it lies outside all of the `unread` keys.
fn read_fields(layout: &Layout, unread: &[String]) -> Result<Vec<bool>> {
    let is_under = |leaf: &Leaf, key: &str| {
        !key.is_empty()
            && leaf
                .path
                .strip_prefix(key)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let known: Vec<_> =
        fields(layout).map(|leaf| &leaf.path).filter(|path| !path.is_empty()).collect();
    for key in unread {
        let exists = fields(layout).any(|leaf| is_under(leaf, key));
        let allowed = format!("a key of the observation, which has {known:?}");
        check::that(exists, "one of critic_only_keys", key, &allowed)?;
    }
    let is_read: Vec<_> =
        fields(layout).map(|leaf| !unread.iter().any(|key| is_under(leaf, key))).collect();
    if !is_read.contains(&true) {
        let besides = if unread.is_empty() { "its action mask" } else { "critic_only_keys" };
        return Err(Error::Setting(format!(
            "the observation has nothing to act on besides {besides}"
        )));
    }
    Ok(is_read)
}

/// Turns observations into rows of features. A clone changes independently.
#[derive(Clone, Debug)]
pub struct Encoder {
    spec: Option<EncoderSpec>,
    cnns: Vec<Cnn>,
    custom: Option<(Arc<dyn Bound>, Parameter)>,
}

#[derive(Clone, Debug)]
struct Cnn {
    spec: CnnSpec,
    convs: Parameter,
    dense: Mlp,
}

impl Encoder {
    /// Its description, unless it only puts the fields side by side.
    pub fn spec(&self) -> Option<&EncoderSpec> {
        self.spec.as_ref()
    }

    /// Its output, through which its weights get a gradient.
    pub fn forward(&self, obs: &Observations) -> Tensor<2> {
        self.run(obs, Parameter::tracked)
    }

    /// Its output with the weights held constant.
    pub fn infer(&self, obs: &Observations) -> Tensor<2> {
        self.run(obs, Parameter::frozen)
    }

    pub(crate) fn run(&self, obs: &Observations, values: fn(&Parameter) -> Tensor<1>) -> Tensor<2> {
        if let Some((custom, weights)) = &self.custom {
            return custom.forward(values(weights), obs);
        }
        let Some(EncoderSpec::Fields(specs)) = &self.spec else { return obs.flat() };
        let mut cnns = self.cnns.iter();
        join(specs.iter().zip(obs.fields()).filter_map(|(spec, (_, field))| match (spec, field) {
            (FieldSpec::Unread, _) => None,
            (FieldSpec::Cnn(_), Field::Image(pixels)) => {
                let Cnn { spec, convs, dense } = cnns.next().expect("each has its own");
                let maps = ops::convolutions(spec, values(convs), pixels);
                Some(ops::mlp(dense.spec(), values(&dense.parameter), maps))
            }
            (_, field) => Some(field.numbers()),
        }))
    }

    /// Its parameters, in the order of its flat weights.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let cnns = self.cnns.iter().flat_map(|cnn| [&cnn.convs, &cnn.dense.parameter]);
        cnns.chain(self.custom.iter().map(|(_, weights)| weights))
    }

    /// The same, to change them.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let cnns = self.cnns.iter_mut().flat_map(|cnn| [&mut cnn.convs, &mut cnn.dense.parameter]);
        cnns.chain(self.custom.iter_mut().map(|(_, weights)| weights))
    }

    /// Shows every array of weights to a visitor, under names such as `NAME.cnn0.2.weight`.
    pub fn visit(&mut self, name: &str, visit: &mut Visitor<'_>) {
        for (index, Cnn { spec, convs, dense }) in self.cnns.iter_mut().enumerate() {
            let name = format!("{name}.cnn{index}");
            convs.edit(|values| spec.visit(values, &name, visit));
            dense.visit(&name, spec.convs().count(), visit);
        }
        self.custom
            .iter_mut()
            .for_each(|(_, weights)| weights.visit(&format!("{name}.custom"), visit));
    }
}
