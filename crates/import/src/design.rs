//! The sizes of a model's networks, as its tensors have them.

use serde_json::{Value, json};
use tolman_policy::{
    Activation, CellKind, CnnKind, CnnSpec, EncoderSpec, FieldSpec, Graph, MemorySpec, MlpSpec,
};
use tolman_spaces::Layout;

use crate::algorithm::Family;
use crate::error::{Fault, Result};
use crate::model::Sb3Model;

impl Sb3Model {
    /// The length of a tensor's first axis, if there is such a tensor.
    fn rows(&self, name: &str) -> Option<usize> {
        self.tensors.get(name)?.shape.first().copied()
    }

    pub(crate) fn has(&self, start: &str) -> bool {
        self.tensors.keys().any(|name| name.starts_with(start))
    }

    /// The widths of the layers in a network's `nn.Sequential`, every other module of which is an
    /// activation.
    fn widths(&self, network: &str) -> Vec<usize> {
        let layers = self.kind.family.layers(network);
        (0..).map_while(|number| self.rows(&format!("{layers}.{}.weight", 2 * number))).collect()
    }

    /// The same without a last layer that the sequence holds too.
    fn hidden(&self, network: &str) -> Vec<usize> {
        let mut widths = self.widths(network);
        if !matches!((self.kind.family, network), (Family::OnPolicy, _) | (Family::Sac, "actor")) {
            widths.pop();
        }
        widths
    }

    /// How many features come of each image, if Nature CNNs read them.
    fn features_dim(&self) -> Option<usize> {
        let key = self.observations.key(*self.observations.images().first()?);
        let within = if key.is_empty() { String::new() } else { format!("extractors.{key}.") };
        let family = self.kind.family;
        let rows =
            self.rows(&format!("{}.{within}linear.0.weight", family.extractor(family.actor())));
        rows.filter(|_| self.options.extractor.is_none())
    }

    /// The size and the number of the actor's recurrent layers.
    fn memory(&self) -> Option<(usize, usize)> {
        let gates = |layer| self.rows(&format!("lstm_actor.weight_hh_l{layer}"));
        Some((gates(0)? / 4, (0..).map_while(gates).count()))
    }

    /// How many numbers QR-DQN has for each action; 1 for the others.
    pub(crate) fn quantiles(&self) -> usize {
        let outputs = self.widths("q_net").pop().filter(|_| self.kind.family == Family::QrDqn);
        outputs.map_or(1, |outputs| (outputs / self.actions.features()).max(1))
    }

    /// Whether the critic has a feature extractor with weights that are not the actor's.
    pub(crate) fn has_second_extractor(&self) -> bool {
        let module = format!("{}.", self.kind.family.extractor("critic"));
        self.order.iter().any(|name| name.starts_with(&module))
    }

    /// The sizes as a run file's `[policy]` gives them.
    pub(crate) fn sizes(&self) -> Value {
        let family = self.kind.family;
        let actor = self.hidden(family.actor());
        let mut table = match family {
            Family::OnPolicy => json!({
                "net_arch": { "shared": self.hidden("shared"), "pi": actor, "vf": self.hidden("critic") },
                "share_features_extractor": !self.has_second_extractor(),
            }),
            Family::Sac | Family::Td3 => json!({
                "net_arch": { "pi": actor, "vf": self.hidden("critic.qf0") },
                "n_critics": (0..).take_while(|critic| self.has(&format!("critic.qf{critic}."))).count(),
                "n_quantiles": self.widths("critic.qf0").pop().filter(|_| self.kind.algo == "tqc"),
            }),
            Family::Dqn => json!({ "net_arch": actor }),
            Family::QrDqn => json!({ "net_arch": actor, "n_quantiles": self.quantiles() }),
            Family::Search => {
                json!({ "net_arch": actor, "with_bias": self.has("action_net.0.bias") })
            }
        };
        table["features_dim"] = json!(self.features_dim());
        if self.features_dim().is_some()
            || self.observations.fields().iter().any(|leaf| leaf.is_image())
        {
            table["encoder"] = json!(self.features_dim().map_or("flatten", |_| "nature"));
        }
        if let Some((size, layers)) = self.memory() {
            let marks = [("lstm_critic.", "own"), ("critic.", "linear")];
            let critic = marks
                .into_iter()
                .find(|(start, _)| self.has(start))
                .map_or("shared", |(_, kind)| kind);
            table["memory"] =
                json!({ "kind": "lstm", "size": size, "layers": layers, "critic": critic });
        }
        table
    }

    /// The actor, under the names that it has in a model, for observations that are prepared so.
    pub(crate) fn actor(&self, prepared: &Layout, outputs: usize) -> Result<Graph> {
        self.build(prepared, outputs, self.options.activation).map_err(Fault::damaged)
    }

    fn build(
        &self,
        prepared: &Layout,
        outputs: usize,
        activation: Activation,
    ) -> tolman_policy::Result<Graph> {
        let name = self.kind.family.actor();
        let fields = tolman_policy::fields(prepared);
        let mut graph = match self.features_dim() {
            None => Graph::input(fields.map(|leaf| leaf.features).sum())?,
            Some(features) => {
                let images = self.observations.images();
                let field = |(index, leaf): (usize, &tolman_spaces::Leaf)| match leaf.shape[..] {
                    [channels, height, width] if images.contains(&index) => FieldSpec::Cnn(
                        CnnSpec::new(CnnKind::Nature, [channels, height, width], features),
                    ),
                    _ => FieldSpec::Flat(leaf.features),
                };
                Graph::try_from(EncoderSpec::Fields(fields.enumerate().map(field).collect()))?
                    .within(name)
            }
        };
        if let Some((size, layers)) = self.memory() {
            let memory = MemorySpec::new(CellKind::Lstm, graph.outputs(), size, layers);
            graph = graph.then(&Graph::try_from(memory)?.within(name))?;
        }
        // Before 1.8, layers that the critic shares could come first.
        let shared =
            if self.kind.family == Family::OnPolicy { self.hidden("shared") } else { Vec::new() };
        if !shared.is_empty() {
            let layers = MlpSpec::hidden(graph.outputs(), &shared, activation);
            graph = graph.then(&Graph::try_from(layers)?.within("shared"))?;
        }
        let layers = MlpSpec::new(graph.outputs(), &self.hidden(name), outputs, activation);
        graph.then(&Graph::try_from(layers)?.within(name))
    }
}
