//! A whole graph as one operation. A pass may have two parts, each of which gets half of the
//! threads: two networks, or the halves of one network's batch.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use tolman_kernels::join;
use tolman_policy::{Call, Op, Pass, Plan};

use super::autodiff::{Input, record};
use super::backward::Gradients;
use super::fields::HostField;
use super::join::{columns, interleave};
use super::lease::Lease;
use super::steps::sum;
use crate::host::{Host, vector};
use crate::matrix;
use crate::ops::{Ran, Weights};

/// A pass of fewer multiplications than this would gain nothing from a second thread.
const WORTH_SHARING: usize = 400_000;

/// The working memory of one part, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Buffers {
    pass: Pass,
    gradients: Gradients,
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<Buffers>>> = const { RefCell::new(Vec::new()) };
    /// Maps are large, so that not every spare should come to hold room for them.
    static SPARE_FOR_MAPS: RefCell<Vec<Vec<Buffers>>> = const { RefCell::new(Vec::new()) };
}

/// Some rows of the input, through one network.
struct Part {
    weights: Host,
    masks: Option<Vec<Vec<f32>>>,
    running: Option<(Host, u64)>,
    rows: Range<usize>,
    wants_parameters: bool,
}

/// What the parts of a pass have in common.
struct Batch {
    plan: Arc<Plan>,
    input: Option<Host>,
    wants_input: bool,
    fields: Vec<HostField>,
    counts: Vec<usize>,
    first: Option<Host>,
}

/// One or two parts, with their working memory.
struct Parts {
    batch: Batch,
    parts: Vec<Part>,
    buffers: Lease<Vec<Buffers>>,
}

impl Parts {
    fn each(&mut self, work: impl Fn(usize, &Part, &Call<'_>, &mut Buffers) + Sync) {
        let Self { batch, parts, buffers } = self;
        let run = |index: usize, buffers: &mut Buffers| {
            let part = &parts[index];
            let call = Call {
                plan: &batch.plan,
                weights: &part.weights,
                rows: part.rows.clone(),
                input: batch.input.as_deref().unwrap_or_default(),
                field: &|index| batch.fields[index].field(),
                counts: &batch.counts,
                first: batch.first.as_deref().unwrap_or_default(),
                masks: part.masks.as_deref(),
                running: part.running.as_ref().map(|(all, batches)| (&**all, *batches)),
                keeps_all: part.wants_parameters || batch.wants_input,
            };
            work(index, part, &call, buffers);
        };
        buffers.0.resize_with(2, Buffers::default);
        let [own, other] = &mut buffers.0[..] else { unreachable!("there are two") };
        match parts.get(1) {
            Some(second) if is_worth_sharing(&batch.plan, 2 * second.rows.len()) => {
                join(|| run(0, own), || run(1, other));
            }
            second => {
                run(0, own);
                second.iter().for_each(|_| run(1, other));
            }
        }
    }

    /// A result of each part. It is empty where there is no such part.
    fn gather<'a>(&'a self, result: impl Fn(&'a Buffers, &Part) -> &'a [f32]) -> [&'a [f32]; 2] {
        [0, 1].map(|index| {
            self.parts.get(index).map_or(&[][..], |part| result(&self.buffers.0[index], part))
        })
    }

    /// The gradients of the weights and then of any input, from that of the output.
    fn backward(mut self, gradient: &[f32], is_pair: bool) -> Vec<Vec<f32>> {
        let width = self.batch.plan.graph().outputs();
        let wants_input = self.batch.wants_input;
        self.each(|index, part, call, Buffers { pass, gradients }| {
            let dy = gradients.of_output(call);
            match is_pair {
                true => columns(gradient, 2 * width, index * width..(index + 1) * width, dy),
                false => {
                    dy.copy_from_slice(&gradient[part.rows.start * width..part.rows.end * width])
                }
            }
            gradients.backward(call, pass, part.wants_parameters, wants_input);
        });
        let of_weights = self.gather(|buffers, part| {
            buffers.gradients.of_parameters(if part.wants_parameters {
                part.weights.len()
            } else {
                0
            })
        });
        let inputs = if wants_input { self.batch.plan.stages()[0].step.shape.width() } else { 0 };
        let of_input =
            self.gather(|buffers, part| buffers.gradients.of_input(part.rows.len() * inputs));
        match self.parts.len() {
            1 => vec![of_weights[0].to_vec(), of_input[0].to_vec()],
            _ if is_pair => vec![of_weights[0].to_vec(), of_weights[1].to_vec(), sum(of_input)],
            _ => vec![sum(of_weights), of_input.concat()],
        }
    }
}

fn is_worth_sharing(plan: &Plan, rows: usize) -> bool {
    rows.saturating_mul(plan.row_work()) >= WORTH_SHARING
}

pub(crate) fn network(
    plan: &Arc<Plan>,
    weights: Vec<Weights>,
    input: crate::Input<'_>,
    remembers: bool,
) -> Ran {
    let graph = plan.graph();
    let rows = input.len();
    let is_pair = weights.len() == 2;
    let mut tracked = Vec::with_capacity(3);
    let mut parts = Vec::with_capacity(2);
    for Weights { values, masks, running } in weights {
        let values = Input::new(values);
        assert_eq!(values.values.len(), graph.parameters());
        let wants_parameters = values.is_tracked();
        let running = running.map(|(all, batches)| (Host::of(&all), batches));
        parts.push(Part {
            weights: values.values.clone(),
            masks,
            running,
            rows: 0..rows,
            wants_parameters,
        });
        tracked.push(values);
    }
    let measures = parts[0].running.is_some() && graph.has(|op| matches!(op, Op::BatchNorm));
    if !is_pair
        && !measures
        && graph.memory_width() == 0
        && rows >= 16
        && is_worth_sharing(plan, rows)
    {
        // The cut depends on sizes alone, never on threads, since it sets the order in which gradients
        // add up. It is even because products are slow on a single last row.
        let cut = rows / 4 * 2;
        let first = &mut parts[0];
        first.rows.end = cut;
        let second = Part {
            weights: first.weights.clone(),
            masks: first.masks.clone(),
            running: None,
            rows: cut..rows,
            ..*first
        };
        parts.push(second);
    }

    let has_fields = graph.has(|op| matches!(op, Op::Field { .. }));
    let fields = has_fields
        .then(|| input.observations().places().map(|(_, place)| HostField::of(place)).collect());
    let given = input.rows.map(|rows| {
        assert_eq!(rows.dims()[1], graph.steps()[0].shape.width());
        Input::new(rows)
    });
    let (packing, first) = input.sequences.unzip();
    let batch = Batch {
        plan: plan.clone(),
        input: given.as_ref().map(|given| given.values.clone()),
        wants_input: given.as_ref().is_some_and(Input::is_tracked),
        fields: fields.unwrap_or_default(),
        counts: packing.map_or(Vec::new(), |packing| packing.counts.clone()),
        first: first.as_ref().map(Host::of),
    };
    tracked.extend(given);
    let has_maps = !plan.maps().is_empty();
    let mut both = Parts {
        batch,
        parts,
        buffers: Lease::new(if has_maps { &SPARE_FOR_MAPS } else { &SPARE }),
    };
    both.each(|_, _, call, buffers| buffers.pass.forward(call));

    let last = plan.stages().len() - 1;
    let width = graph.outputs();
    let outputs =
        both.gather(|buffers, part| buffers.pass.result(plan, &[], last, part.rows.len()));
    let output = if is_pair { interleave(outputs, [width; 2]) } else { outputs.concat() };
    let passes = both.buffers.0.iter().map(|buffers| &buffers.pass);
    let moments = passes
        .take(if measures { both.parts.len() } else { 0 })
        .map(|pass| moments(plan, pass))
        .collect();
    let memory = packing.filter(|_| remembers).map(|packing| {
        let mut memory = vec![0.0; packing.ends.len() * graph.memory_width()];
        both.buffers.0[0].pass.memory(plan, packing.ends.iter().copied(), &mut memory);
        matrix(memory, graph.memory_width(), &Device::flex())
    });
    let shape = [rows, output.len() / rows];
    let output = record(&tracked, output, shape, move |gradient| both.backward(gradient, is_pair));
    Ran { output, moments, memory }
}

fn moments(plan: &Plan, pass: &Pass) -> Tensor<1> {
    let norms =
        plan.stages().iter().zip(&pass.slots).filter(|(stage, _)| stage.step.op == Op::BatchNorm);
    vector(norms.flat_map(|(_, slot)| slot.norm.moments()).copied().collect(), &Device::flex())
}
