//! Which steps turn an observation into features.

use serde::{Deserialize, Serialize};
use tolman_policy::{CnnKind, CnnSpec, EncoderSpec, FieldSpec, Graph, fields};
use tolman_spaces::{Layout, Leaf, Plane};
use tolman_train::{Error, Result, Setup, check};

use super::Layers;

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

impl Layers {
    /// The steps from an observation, less the Dict's keys that are `unread`, to a row of features.
    /// A [custom encoder](crate::WithEncoder) in `setup` takes the place of the built-in ones.
    pub fn encoder(&self, unread: &[String], setup: &Setup<'_>) -> Result<Graph> {
        self.features_dim.iter().try_for_each(|&n| check::count("features_dim", n as u64))?;
        let layout = setup.observations.layout();
        let is_read = read_fields(layout, unread)?;
        if let Some(custom) = setup.custom_encoder {
            let custom = custom.bind(layout, is_read, self.normalize_images)?;
            return Ok(EncoderSpec::Custom(custom).try_into()?);
        }
        if let Some(kind) = self.encoder.named().filter(|_| layout.widths().bytes == 0) {
            return Err(Error::Setting(format!(
                "the {} encoder needs an image (a Box of u8 from 0 to 255, with three axes), but \
                 the observation space is {}",
                kind.name(),
                setup.observations.raw_layout().space()
            )));
        }
        let field = |(leaf, is_read)| if is_read { self.field(leaf) } else { FieldSpec::Unread };
        let specs: Vec<_> = fields(layout).zip(is_read).map(field).collect();
        Ok(match specs.iter().all(|spec| matches!(spec, FieldSpec::Flat(_))) {
            true => Graph::input(setup.observations.features())?,
            false => EncoderSpec::Fields(specs).try_into()?,
        })
    }

    fn field(&self, leaf: &Leaf) -> FieldSpec {
        let image = leaf.shape[..].try_into().ok().filter(|_| leaf.plane == Plane::Bytes);
        let Some((image, kind)) =
            image.and_then(|image| Some((image, self.encoder.for_image(image)?)))
        else {
            return FieldSpec::Flat(leaf.range.len());
        };
        let usual = match kind {
            CnnKind::Small => 128,
            CnnKind::Nature if leaf.path.is_empty() => 512,
            _ => 256,
        };
        FieldSpec::Cnn(CnnSpec::new(kind, image, self.features_dim.unwrap_or(usual)))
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
