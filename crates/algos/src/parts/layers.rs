//! The settings that every algorithm's networks have, and the graphs that they stand for.

use tolman_policy::{Activation, Graph, MemorySpec, MlpSpec, Op, RowNorm};
use tolman_train::{Error, Result, Setup, check};

use crate::CriticMemory;

/// Defines the settings of an algorithm's networks: its own, then those of [`Layers`].
///
/// They are spliced in, because a nested struct would put them one level down in run files, and
/// serde's `flatten` cannot refuse unknown keys.
macro_rules! network_settings {
    ($(#[$doc:meta])* $name:ident(activation = $activation:expr) { $($own:tt)* }) => {
        $crate::parts::layers::network_settings! {
            @splice $(#[$doc])* $name { $($own)* } {
                /// What follows each hidden layer.
                #[serde(alias = "activation_fn")]
                activation: tolman_policy::Activation = $activation,
                /// Bring each row to mean 0 and variance 1 before each hidden layer's activation.
                layer_norm: bool = false,
                /// Bring each row to a mean square of 1 there.
                rms_norm: bool = false,
                /// Normalise each column of a minibatch there. Acting and targets use running statistics.
                batch_norm: bool = false,
                /// The share of each hidden layer's outputs that are zeroed in training, before any norm.
                dropout: f64 = 0.0,
                /// How many blocks follow the hidden layers. Each adds what one more hidden layer and a
                /// linear one make of its input to that input.
                residual_blocks: usize = 0,
                /// What reads images.
                encoder: $crate::EncoderKind = $crate::EncoderKind::Auto,
                /// How many features come of each image, if not the encoder's usual number.
                features_dim: Option<usize> = None,
                /// Layers of your own for some arrays of the observation. The others go to the `encoder`.
                #[serde(skip_serializing_if = "Vec::is_empty")]
                extractors: Vec<tolman_policy::Extractor> = Vec::new(),
                /// Steps from the observation's fields to features, in place of `encoder` and `extractors`.
                #[serde(skip_serializing_if = "Option::is_none")]
                encoder_graph: Option<tolman_policy::Graph> = None,
                /// Recurrent layers between the encoder and the hidden layers.
                memory: Option<$crate::Memory> = None,
                /// Divide pixels by 255.
                normalize_images: bool = true,
            }
        }
    };
    (
        @splice $(#[$doc:meta])* $name:ident { $($own:tt)* }
        { $($(#[$meta:meta])* $field:ident: $type:ty = $default:expr,)* }
    ) => {
        $crate::settings::settings! {
            $(#[$doc])*
            $name { $($own)* $($(#[$meta])* $field: $type = $default,)* }
        }

        impl From<&$name> for $crate::parts::Layers {
            fn from(settings: &$name) -> Self {
                Self { $($field: Clone::clone(&settings.$field),)* }
            }
        }
    };
}
pub(crate) use network_settings;

network_settings! {
    /// The form of an algorithm's networks, whatever their widths. It can serve as a run file's `[policy]`.
    Layers(activation = Activation::Relu) {}
}

impl Layers {
    /// A whole network: the [`trunk`](Self::trunk), then [`dense`](Self::dense) layers.
    pub fn graph(&self, widths: &[usize], outputs: usize, setup: &Setup<'_>) -> Result<Graph> {
        self.onto(self.trunk(&[], setup)?, widths, outputs)
    }

    /// The [`encoder`](Self::encoder) and any memory, for an algorithm whose networks share neither.
    pub fn trunk(&self, unread: &[String], setup: &Setup<'_>) -> Result<Graph> {
        if let Some(memory) = self.memory {
            let allowed = "left out: only an on-policy critic has this choice";
            check::that(
                memory.critic == CriticMemory::Own,
                "memory.critic",
                memory.critic,
                allowed,
            )?;
        }
        self.with_memory(self.encoder(unread, setup)?)
    }

    /// A graph followed by the recurrent layers, if there are any.
    pub fn with_memory(&self, graph: Graph) -> Result<Graph> {
        let Some(memory) = self.memory else { return Ok(graph) };
        let layers = MemorySpec::new(memory.kind, graph.outputs(), memory.size, memory.layers);
        Ok(graph.then(&layers.try_into()?)?)
    }

    /// A graph followed by [`dense`](Self::dense) layers.
    pub fn onto(&self, graph: Graph, widths: &[usize], outputs: usize) -> Result<Graph> {
        Ok(graph.then(&self.dense(graph.outputs(), widths, outputs)?)?)
    }

    /// Hidden layers, any residual blocks, and a linear layer.
    pub fn dense(&self, inputs: usize, widths: &[usize], outputs: usize) -> Result<Graph> {
        MlpSpec::new(inputs, widths, outputs, self.activation).check()?;
        let mut graph = self.hidden(inputs, widths)?;
        let mut number = widths.len();
        for _ in 0..self.residual_blocks {
            let skipped = graph.last();
            let width = graph.outputs();
            self.add_hidden(&mut graph, number, width)?;
            let branch = graph.push(&(number + 1).to_string(), Op::Dense { outputs: width })?;
            graph.add("", Op::Add, &[branch, skipped])?;
            number += 2;
        }
        graph.push(&number.to_string(), Op::Dense { outputs })?;
        Ok(graph)
    }

    /// Hidden layers alone.
    pub fn hidden(&self, inputs: usize, widths: &[usize]) -> Result<Graph> {
        let Self { layer_norm, rms_norm, batch_norm, dropout, .. } = *self;
        check::that(!(layer_norm && rms_norm), "rms_norm", true, "false with layer_norm")?;
        let is_alone = !(batch_norm && (layer_norm || rms_norm));
        check::that(is_alone, "batch_norm", true, "false with layer_norm or rms_norm")?;
        check::that(
            (0.0..1.0).contains(&(dropout as f32)),
            "dropout",
            dropout,
            "at least 0 and below 1",
        )?;
        MlpSpec::new(inputs, widths, 1, self.activation).check()?;
        let mut graph = Graph::input(inputs)?;
        for (number, &width) in widths.iter().enumerate() {
            self.add_hidden(&mut graph, number, width)?;
        }
        Ok(graph)
    }

    fn add_hidden(&self, graph: &mut Graph, number: usize, outputs: usize) -> Result<()> {
        graph.push(&number.to_string(), Op::Dense { outputs })?;
        let norm = format!("{number}.norm");
        for (is_on, name, op) in [
            (self.dropout > 0.0, "", Op::Dropout { rate: self.dropout as f32 }),
            (self.layer_norm, &norm, Op::Norm(RowNorm::Layer)),
            (self.rms_norm, &norm, Op::Norm(RowNorm::Rms)),
            (self.batch_norm, &norm, Op::BatchNorm),
            (true, "", Op::Activation(self.activation)),
        ] {
            if is_on {
                graph.push(name, op)?;
            }
        }
        Ok(())
    }

    /// Refuses the layers that make a network's output depend on more than its weights and a row.
    pub(crate) fn check_deterministic(&self, reason: &str, setup: &Setup<'_>) -> Result<()> {
        if self.encoder(&[], setup)?.has(|op| matches!(op, Op::BatchNorm | Op::Dropout { .. })) {
            return Err(Error::Setting(format!(
                "the extractor must have no batch norm or dropout: {reason}"
            )));
        }
        check::that(!self.batch_norm, "batch_norm", true, &format!("false: {reason}"))?;
        check::that(self.dropout == 0.0, "dropout", self.dropout, &format!("0: {reason}"))
    }

    /// Refuses minibatches too small to have statistics.
    pub(crate) fn check_batch(&self, name: &str, rows: usize) -> Result<()> {
        check::that(!self.batch_norm || rows > 1, name, rows, "at least 2 with batch_norm")
    }
}
