use tolman_spaces::Batch;
use tolman_spaces::transform::features;

use crate::encoder::Encoder;
use crate::memory::MemoryPass;
use crate::{Error, Network, NetworkSpec, Pass, Result};

/// The working memory of passes through a [`Network`].
#[derive(Clone, Debug)]
pub(crate) struct Runner {
    encoder: Option<Encoder>,
    features: Vec<f32>,
    /// The recurrent layers' states around the latest pass.
    before: Vec<f32>,
    after: Vec<f32>,
    memory: MemoryPass,
    layers: Pass,
}

impl Runner {
    pub fn new(spec: &NetworkSpec) -> Self {
        Self {
            encoder: spec.encoder.as_ref().map(|encoder| Encoder::new(encoder, spec.scale_images)),
            features: Vec::new(),
            before: Vec::new(),
            after: Vec::new(),
            memory: MemoryPass::default(),
            layers: Pass::default(),
        }
    }

    /// The input and the output of the last layer, given each row's recurrent state.
    #[inline]
    pub fn forward<'a, 'b>(
        &'a mut self,
        network: &Network,
        prepared: &'a Batch,
        states: impl Iterator<Item = &'b [f32]>,
    ) -> Result<[&'a [f32]; 2]> {
        let (spec, [of_encoder, of_memory, of_layers, _]) = (network.spec(), network.parts());
        let mut x = match &mut self.encoder {
            Some(encoder) => encoder.forward(of_encoder, prepared)?,
            None => features(prepared, 0..prepared.rows(), spec.scale_images, &mut self.features),
        };
        if x.len() != prepared.rows() * spec.features() {
            return Err(Error::Setting(format!(
                "the actor takes rows of {} features",
                spec.features()
            )));
        }
        if let Some(memory) = &spec.memory {
            self.before.clear();
            states.for_each(|state| self.before.extend_from_slice(state));
            self.after.resize(self.before.len(), 0.0);
            x = memory.step(of_memory, x, (&self.before, &mut self.after), &mut self.memory);
        }
        spec.mlp.forward(of_layers, x, &mut self.layers);
        let (last, hidden) = self.layers.layers.split_last().expect("a network has a layer");
        Ok([hidden.last().map_or(x, |layer| &layer.output), &last.output])
    }

    /// Each row's recurrent state after the latest pass.
    pub fn states(&self) -> &[f32] {
        &self.after
    }
}
