//! The last stage: the mode of a [`Distribution`], as the action that the environment takes.

use tolman_distributions::{Distribution, MASK_PENALTY};
use tolman_spaces::{Leaf, Plane, Space};

use crate::Error;
use crate::graph::{Attribute, Columns, Graph, Tensor};
use crate::ports::ports;

/// Adds an output for each array of the action, from the logits and means in `head`.
pub fn put_out(graph: &mut Graph, distribution: &Distribution, head: Tensor) -> Result<(), Error> {
    let layout = distribution.layout();
    let squash = distribution.is_squashed();
    let mut head = Columns::of(head);
    for (port, leaf) in ports("action", layout).iter().zip(layout.leaves()) {
        let own = head.take(graph, leaf.features);
        let action = match &leaf.space {
            Space::Box(_) if leaf.plane == Plane::Floats => {
                confine(graph, own, &bounds(leaf), squash)
            }
            Space::Box(_) => integers(graph, own, leaf, squash),
            Space::Discrete { .. } | Space::MultiDiscrete { .. } => choose(graph, own, leaf),
            Space::MultiBinary { .. } => {
                let bits = graph.by_column("Greater", own, &[0.0]);
                graph.cast(bits, Plane::Floats)
            }
            space => return Err(Error::Unsupported(format!("actions of {space}"))),
        };
        graph.output(port, action);
    }
    Ok(())
}

/// Moves the logits in `head` as [`Distribution::apply_mask`] does.
pub fn apply_mask(
    graph: &mut Graph,
    distribution: &Distribution,
    mask: Tensor,
    head: Tensor,
) -> Tensor {
    let mask = graph.clamp(mask, &[0.0], &[1.0]);
    let first = graph.slice(mask, 1, 0..1);
    let one = graph.clamp(first, &[1.0], &[1.0]);
    // A missing entry is the 1 that follows the mask.
    let entries = graph.concat(&[mask, one], 1);
    let missing = distribution.mask_width();
    let [raises, lowers] = [0, 1].map(|side| {
        let places = distribution.mask_entries().map(|pair| pair[side].unwrap_or(missing) as i64);
        let places = graph.vector(&places.collect::<Vec<_>>());
        graph.op_with("Gather", &[entries, places], &[("axis", Attribute::Int(1))])
    });
    let signs = graph.op("Sub", &[raises, lowers]);
    let penalties = graph.by_column("Mul", signs, &[MASK_PENALTY]);
    let moved = graph.op("Add", &[head, penalties]);

    let least = graph.op_with("ReduceMin", &[head], &[("axes", Attribute::Ints(&[1]))]);
    let least = graph.by_column("Min", least, &[0f32]);
    let doubled = graph.op("Add", &[least, least]);
    let ceiling = graph.by_column("Sub", doubled, &[MASK_PENALTY / 2.0]);
    let floor = graph.op("Neg", &[ceiling]);
    let sides = [("Less", "Min", ceiling), ("Greater", "Max", floor)];
    sides.into_iter().fold(moved, |logits, (comparison, hold, bound)| {
        let applies = graph.by_column(comparison, signs, &[0f32]);
        let held = graph.op(hold, &[logits, bound]);
        graph.op("Where", &[applies, held, logits])
    })
}

/// Each element's best choice; the first, if several are equal.
fn choose(graph: &mut Graph, logits: Tensor, leaf: &Leaf) -> Tensor {
    let (starts, counts): (Vec<_>, Vec<_>) =
        (0..leaf.range.len()).filter_map(|index| leaf.choices(index)).unzip();
    let mut logits = Columns::of(logits);
    let mut best = Vec::new();
    // Neighbours with as many choices share their operators, which keeps the graph small.
    for run in counts.chunk_by(|a, b| a == b) {
        let own = logits.take(graph, run.len() * run[0]);
        let own = graph.reshape(own, &[run.len(), run[0]]);
        let along_choices = [("axis", Attribute::Int(2)), ("keepdims", Attribute::Int(0))];
        best.push(graph.op_with("ArgMax", &[own], &along_choices));
    }
    let best = graph.concat(&best, 1);
    graph.by_column("Add", best, &starts)
}

fn bounds(leaf: &Leaf) -> Vec<(f64, f64)> {
    (0..leaf.range.len()).map(|index| leaf.bounds(index)).collect()
}

/// Clips means to their bounds, or squashes them and stretches them to their bounds.
fn confine(graph: &mut Graph, mut x: Tensor, bounds: &[(f64, f64)], squash: bool) -> Tensor {
    let each = |pick: fn(f64, f64) -> f32| -> Vec<_> {
        bounds.iter().map(|&(low, high)| pick(low, high)).collect()
    };
    if squash {
        x = graph.op("Tanh", &[x]);
        x = graph.by_column("Mul", x, &each(|low, high| ((high - low) / 2.0) as f32));
        x = graph.by_column("Add", x, &each(|low, high| ((high + low) / 2.0) as f32));
    }
    graph.clamp(x, &each(|low, _| low as f32), &each(|_, high| high as f32))
}

/// Confines and rounds the means of a Box of integers, or of bytes, which it gives as floats.
///
/// An `f32` cannot tell large integers apart, so each element is worked out as its distance from
/// an origin: its allowed value nearest to zero. That keeps its sign, and so the way halves round.
fn integers(graph: &mut Graph, mut means: Tensor, leaf: &Leaf, squash: bool) -> Tensor {
    let (origins, reaches): (Vec<_>, Vec<_>) = bounds(leaf)
        .into_iter()
        .map(|(low, high)| {
            let origin = 0f64.clamp(low, high);
            (origin as i64, (-reach(origin - low), reach(high - origin)))
        })
        .unzip();
    if !squash {
        let origins: Vec<_> = origins.iter().map(|&origin| origin as f32).collect();
        means = graph.by_column("Sub", means, &origins);
    }
    let distances = confine(graph, means, &reaches, squash);
    let distances = round(graph, distances);
    let integers = graph.by_column("Add", distances, &origins);
    if leaf.plane == Plane::Bytes { graph.cast(integers, Plane::Floats) } else { integers }
}

/// The most of a distance that both an `f32` and an `i64` hold, so that no action leaves its bounds.
fn reach(distance: f64) -> f64 {
    let nearest = distance as f32;
    let within = if f64::from(nearest) > distance { nearest.next_down() } else { nearest };
    within.min((i64::MAX as f32).next_down()).into()
}

/// The nearest integers, with halves away from zero. `Round` would take them to the even one.
fn round(graph: &mut Graph, x: Tensor) -> Tensor {
    // Casts drop the fraction, so twice the fraction casts to ±1 from a half on.
    let whole = graph.cast(x, Plane::Ints);
    let truncated = graph.cast(whole, Plane::Floats);
    let fraction = graph.op("Sub", &[x, truncated]);
    let doubled = graph.op("Add", &[fraction, fraction]);
    let carry = graph.cast(doubled, Plane::Ints);
    graph.op("Add", &[whole, carry])
}
