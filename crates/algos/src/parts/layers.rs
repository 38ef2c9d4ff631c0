//! The settings that every algorithm's networks have, and the graphs that they stand for.

use tolman_nn::Init;
use tolman_policy::{Activation, Graph, MemorySpec, MlpSpec, Op, RowNorm, Step};
use tolman_train::{Error, Result, Setup, check};

use crate::CriticMemory;

/// How much wider than its input a block of SimBa is within.
const WIDENING: usize = 4;

/// Defines the settings of an algorithm's networks: its own, then those of [`Layers`].
///
/// They are spliced in, because a nested struct would put them one level down in run files, and
/// serde's `flatten` cannot refuse unknown keys.
macro_rules! network_settings {
    ($(#[$doc:meta])* $name:ident(activation = $activation:expr $(, layer_norm = $layer_norm:expr)?) { $($own:tt)* }) => {
        $crate::parts::layers::network_settings! {
            @splice $(#[$doc])* $name { $($own)* } {
                /// What follows each hidden layer.
                #[serde(alias = "activation_fn")]
                activation: tolman_policy::Activation = $activation,
                /// Bring each row to mean 0 and variance 1 before each hidden layer's activation.
                layer_norm: bool = [$($layer_norm,)? false][0],
                /// Bring each row to a mean square of 1 there.
                rms_norm: bool = false,
                /// Normalise each column of a minibatch there. Acting and targets use running statistics.
                batch_norm: bool = false,
                /// Renormalise each column of a minibatch before every linear layer, as CrossQ does.
                batch_renorm: Option<tolman_policy::Renorm> = None,
                /// The share of each hidden layer's outputs that are zeroed in training, before any norm.
                dropout: f64 = 0.0,
                /// How many blocks follow the hidden layers. Each adds what one more hidden layer and a
                /// linear one make of its input to that input.
                residual_blocks: usize = 0,
                /// Let each width stand for one of SimBa's residual blocks, not for one layer. Their
                /// norms are layer norms, unless another is turned on.
                simba: bool = false,
                /// After each update, scale the incoming weights of each hidden unit to length 1.
                unit_weights: bool = false,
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
        for _ in 0..self.residual_blocks {
            let (skipped, width) = (graph.last(), graph.outputs());
            self.add_hidden(&mut graph, width)?;
            self.add_renorm(&mut graph)?;
            let branch = add_linear(&mut graph, width, self.unit_weights)?;
            graph.add("", Op::Add, &[branch, skipped])?;
        }
        if !self.simba {
            self.add_renorm(&mut graph)?;
        }
        add_linear(&mut graph, outputs, false)?;
        Ok(graph)
    }

    /// Hidden layers alone.
    pub fn hidden(&self, inputs: usize, widths: &[usize]) -> Result<Graph> {
        self.check()?;
        MlpSpec::new(inputs, widths, 1, self.activation).check()?;
        let mut graph = Graph::input(inputs)?;
        match widths {
            [width, ..] if self.simba => {
                let is_even = widths.iter().all(|other| other == width);
                check::that(is_even, "net_arch", widths, "one width for all blocks, with simba")?;
                self.add_simba(&mut graph, *width, widths.len())?;
            }
            _ => widths.iter().try_for_each(|&width| self.add_hidden(&mut graph, width))?,
        }
        Ok(graph)
    }

    /// How the dense layers' first weights are drawn, where the algorithm has no way of its own.
    pub fn init(&self) -> Init {
        if self.simba { Init::Residual } else { Init::Uniform }
    }

    fn check(&self) -> Result<()> {
        let Self { layer_norm, rms_norm, batch_norm, dropout, residual_blocks, .. } = *self;
        check::that(!(layer_norm && rms_norm), "rms_norm", true, "false with layer_norm")?;
        let is_alone = !(batch_norm && (layer_norm || rms_norm));
        check::that(is_alone, "batch_norm", true, "false with layer_norm or rms_norm")?;
        if let Some(renorm) = self.batch_renorm {
            check::that(!batch_norm, "batch_norm", true, "false with batch_renorm")?;
            check::fraction("batch_renorm.momentum", renorm.momentum)?;
            check::positive("batch_renorm.eps", renorm.eps)?;
        }
        let allowed = "0 with simba, which has a block for each width of net_arch";
        check::that(
            !self.simba || residual_blocks == 0,
            "residual_blocks",
            residual_blocks,
            allowed,
        )?;
        check_dropout("dropout", dropout)
    }

    fn add_hidden(&self, graph: &mut Graph, width: usize) -> Result<()> {
        self.add_renorm(graph)?;
        let name = format!("{}.norm", layers_in(graph));
        add_linear(graph, width, self.unit_weights)?;
        self.add_dropout(graph)?;
        if let Some(norm) = self.norm() {
            graph.push(&name, norm)?;
        }
        graph.push("", Op::Activation(self.activation))?;
        Ok(())
    }

    /// A linear layer, blocks that each add to its result, and a norm (Lee and others, 2025).
    fn add_simba(&self, graph: &mut Graph, width: usize, blocks: usize) -> Result<()> {
        let add_norm = |graph: &mut Graph| match (self.norm(), self.batch_renorm) {
            (None, Some(_)) => self.add_renorm(graph),
            (norm, _) => {
                let name = format!("{}.norm", layers_in(graph));
                graph.push(&name, norm.unwrap_or(Op::Norm(RowNorm::Layer)))?;
                Ok(())
            }
        };
        self.add_renorm(graph)?;
        add_linear(graph, width, self.unit_weights)?;
        for _ in 0..blocks {
            let skipped = graph.last();
            add_norm(graph)?;
            add_linear(graph, width.saturating_mul(WIDENING), self.unit_weights)?;
            graph.push("", Op::Activation(self.activation))?;
            let branch = add_linear(graph, width, self.unit_weights)?;
            graph.add("", Op::Add, &[branch, skipped])?;
            self.add_dropout(graph)?;
        }
        add_norm(graph)
    }

    fn norm(&self) -> Option<Op> {
        let all = [
            (self.layer_norm, Op::Norm(RowNorm::Layer)),
            (self.rms_norm, Op::Norm(RowNorm::Rms)),
            (self.batch_norm, Op::BatchNorm),
        ];
        all.into_iter().find_map(|(is_on, op)| is_on.then_some(op))
    }

    fn add_renorm(&self, graph: &mut Graph) -> Result<()> {
        if self.batch_renorm.is_some() {
            let name = format!("{}.renorm", layers_in(graph));
            let mut step = Step::new(&name, Op::BatchNorm, &[graph.last()]);
            step.renorm = self.batch_renorm;
            graph.add_step(step)?;
        }
        Ok(())
    }

    fn add_dropout(&self, graph: &mut Graph) -> Result<()> {
        if self.dropout > 0.0 {
            graph.push("", Op::Dropout { rate: self.dropout as f32 })?;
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
        check::that(
            self.batch_renorm.is_none(),
            "batch_renorm",
            "given",
            &format!("left out: {reason}"),
        )?;
        let allowed = "false: these weights are not moved by an optimizer";
        check::that(!self.unit_weights, "unit_weights", true, allowed)?;
        check::that(self.dropout == 0.0, "dropout", self.dropout, &format!("0: {reason}"))
    }

    /// Refuses minibatches too small to have statistics.
    pub(crate) fn check_batch(&self, name: &str, rows: usize) -> Result<()> {
        let has_statistics = self.batch_norm || self.batch_renorm.is_some();
        check::that(
            !has_statistics || rows > 1,
            name,
            rows,
            "at least 2 with batch_norm or batch_renorm",
        )
    }
}

pub(crate) fn check_dropout(name: &str, rate: f64) -> Result<()> {
    check::that((0.0..1.0).contains(&(rate as f32)), name, rate, "at least 0 and below 1")
}

/// How many dense layers there are so far, which is the next one's name.
fn layers_in(graph: &Graph) -> usize {
    let latest = graph.last_layer().and_then(|layer| layer.name.parse::<usize>().ok());
    latest.map_or(0, |number| number + 1)
}

fn add_linear(graph: &mut Graph, outputs: usize, unit_weights: bool) -> Result<usize> {
    let mut step = Step::new(&layers_in(graph).to_string(), Op::Dense { outputs }, &[graph.last()]);
    step.unit_weights = unit_weights;
    Ok(graph.add_step(step)?)
}
