//! The description of a network in file format 1. Its weights lie as those of its graph do.

use serde::Deserialize;

use crate::{EncoderSpec, Error, Graph, Head, MemorySpec, MlpSpec, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NetworkSpec {
    #[serde(default)]
    encoder: Option<EncoderSpec>,
    #[serde(default)]
    memory: Option<MemorySpec>,
    mlp: MlpSpec,
    head: Head,
    scale_images: bool,
}

impl TryFrom<NetworkSpec> for crate::NetworkSpec {
    type Error = Error;

    fn try_from(old: NetworkSpec) -> Result<Self> {
        let mut graph = Graph::try_from(old.mlp)?;
        let earlier = [old.memory.map(Graph::try_from), old.encoder.map(Graph::try_from)];
        for part in earlier.into_iter().flatten() {
            graph = part?.then(&graph)?;
        }
        Ok(Self::new(graph, old.head, old.scale_images))
    }
}
