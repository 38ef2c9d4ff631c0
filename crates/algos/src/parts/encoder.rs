//! Which steps turn an observation into features.

use serde::{Deserialize, Serialize};
use tolman_policy::{CnnKind, CnnSpec, EncoderSpec, Extractor, FieldSpec, Graph, Op, fields};
use tolman_spaces::transform::is_channels_last;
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
        if let Some(graph) = &self.encoder_graph {
            let is_alone = self.extractors.is_empty();
            check::that(is_alone, "extractors", "given", "left out with an encoder_graph")?;
            check_graph(graph, layout, &is_read)?;
            return Ok(graph.clone());
        }
        let extractors = self.all_extractors(layout);
        let is_taken = |leaf: &Leaf| extractors.iter().any(|extractor| extractor.reads(&leaf.path));
        let field = |(leaf, &is_read)| match is_read && !is_taken(leaf) {
            true => self.field(leaf, layout),
            false => FieldSpec::Unread,
        };
        let specs: Vec<_> = fields(layout).zip(&is_read).map(field).collect();
        let has_image = |leaf| self.image(leaf, layout).is_some();
        if let Some(kind) = self.encoder.named().filter(|_| !fields(layout).any(has_image)) {
            return Err(Error::Setting(format!(
                "the {} encoder needs an image (a Box of u8 from 0 to 255, with three axes) or \
                 planes with their channels first, but the observation space is {}; describe \
                 another network in `extractors`",
                kind.name(),
                setup.observations.raw_layout().space()
            )));
        }
        if extractors.is_empty() && specs.iter().all(|spec| matches!(spec, FieldSpec::Flat(_))) {
            return Ok(Graph::input(setup.observations.features())?);
        }
        let mut graph = Graph::default();
        let mut parts = Vec::new();
        for (number, extractor) in extractors.iter().enumerate() {
            let mut hidden = fields(layout).zip(&is_read).filter(|(_, is_read)| !**is_read);
            if !hidden.any(|(leaf, _)| extractor.key == leaf.path) {
                parts.push(extractor.add_to(
                    &mut graph,
                    &format!("encoder.{number}"),
                    setup.observations,
                )?);
            }
        }
        FieldSpec::add_all(&specs, &mut graph, parts)?;
        check_graph(&graph, layout, &is_read)?;
        Ok(graph)
    }

    /// Those that were given, and the usual one for any other sequence.
    fn all_extractors(&self, layout: &Layout) -> Vec<Extractor> {
        let is_left = |leaf: &&Leaf| {
            self.encoder != EncoderKind::Flatten
                && !self.extractors.iter().any(|own| own.reads(&leaf.path))
        };
        let usual =
            fields(layout).filter(is_left).filter_map(|leaf| Extractor::of_sequence(&leaf.path));
        self.extractors.iter().cloned().map(Extractor::with_usual_mask).chain(usual).collect()
    }

    /// The channels, height and width of a field that an encoder of images may read. One that is
    /// asked for by name also takes planes of numbers, if there is no image.
    fn image(&self, leaf: &Leaf, layout: &Layout) -> Option<[usize; 3]> {
        let shape: [usize; 3] = leaf.shape[..].try_into().ok()?;
        let takes_planes = self.encoder.named().is_some() && layout.widths().bytes == 0;
        (leaf.plane == Plane::Bytes || (takes_planes && !is_channels_last(&shape))).then_some(shape)
    }

    fn field(&self, leaf: &Leaf, layout: &Layout) -> FieldSpec {
        let image = self.image(leaf, layout);
        let Some((image, kind)) = image.zip(image.and_then(|image| self.encoder.for_image(image)))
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

/// Refuses an encoder that does not fit the observation, or reads what it must not.
fn check_graph(graph: &Graph, layout: &Layout, is_read: &[bool]) -> Result<()> {
    graph.expect(layout, 0)?;
    let is_hidden = |op: &Op| match *op {
        Op::Field { index, .. } => !is_read[index],
        Op::Input(_) => is_read.contains(&false),
        _ => false,
    };
    let reason = if graph.steps().is_empty() || graph.memory_width() > 0 || graph.custom().is_some()
    {
        "encoder_graph must have steps, and none of them may be memory or custom"
    } else if graph.has(is_hidden) {
        "the actor's extractor reads one of critic_only_keys"
    } else {
        return Ok(());
    };
    Err(Error::Setting(reason.into()))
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
