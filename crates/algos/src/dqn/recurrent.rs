//! Features for Q-learning with memory, as in R2D2 (Kapturowski and others, 2019) from zero states.

use tolman_buffers::Traces;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Observations, Packing, Trunk, select_rows};

use super::Features;
use crate::inputs::Encoding;

/// [`Traces`] on a device.
pub(super) struct Replay<'a> {
    traces: &'a Traces,
    encoding: &'a Encoding,
    /// Absent if every trace begins with its episode.
    lead_in: Option<(Observations, Packing)>,
    obs: Observations,
    packing: Packing,
}

impl<'a> Replay<'a> {
    pub fn new(traces: &'a Traces, encoding: &'a Encoding) -> Self {
        let lead_in =
            || (encoding.observations(&traces.lead_in), Packing::new(&traces.lead_in_lengths));
        Self {
            lead_in: (traces.lead_in.rows() > 0).then(lead_in),
            obs: encoding.observations(&traces.obs),
            packing: Packing::new(&traces.lengths),
            traces,
            encoding,
        }
    }

    /// Each network passes through the traces with its own memory.
    pub fn features(&self, online: &Trunk, target: &Trunk, double_q: bool) -> Features {
        let [own, lagging] =
            [online, target].map(|trunk| trunk.memory.as_ref().expect("traces are for memory"));
        let recalled =
            own.forward(online.encoder.forward(&self.obs), &self.packing, &self.burn_in(online));
        let (of_target, _) =
            lagging.infer(target.encoder.infer(&self.obs), &self.packing, &self.burn_in(target));
        let next = |all: Tensor<2>| select_rows(all, &self.traces.next_rows);
        Features {
            next_online: double_q.then(|| next(recalled.clone().without_autodiff())),
            next_target: next(of_target),
            present: select_rows(recalled, &self.traces.rows),
        }
    }

    /// The memory after each lead-in, which passes no gradient.
    fn burn_in(&self, trunk: &Trunk) -> Tensor<2> {
        let memory = trunk.memory.as_ref().expect("traces are for memory");
        let shape = [self.traces.lengths.len(), memory.spec().memory_width()];
        self.lead_in
            .iter()
            .fold(Tensor::zeros(shape, &self.encoding.device), |zeros, (obs, packing)| {
                memory.infer(trunk.encoder.infer(obs), packing, &zeros).1
            })
    }
}
