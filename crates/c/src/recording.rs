//! Plays a few steps in the runtime, for the self-test to repeat.

use std::sync::Arc;

use tolman_policy::{Head, Network, NetworkSpec, Op, Policy, Predictor, Result};
use tolman_spaces::{Batch, Layout, Leaf, Plane, Rng, Space, ValueMut};

/// How far a network's outputs may be from the recorded ones, as a share of 1 plus the largest.
const TOLERANCE: f32 = 1e-4;
/// A Box with more elements repeats this many. A prime, so that an image's rows differ.
const PERIOD: usize = 61;
/// How many observations are tried for a step. An embedding, for one, refuses some.
const ATTEMPTS: usize = 16;

/// One step of the runtime.
pub struct Record {
    pub observation: Batch,
    pub outputs: Vec<f32>,
    /// How far each of those may be off.
    pub tolerance: f32,
    /// The least and the greatest value that rounding could give each element of the action.
    pub action: Vec<(f64, f64)>,
}

/// After how many elements a recorded array repeats, which keeps that of an image small.
pub fn period(leaf: &Leaf) -> usize {
    let repeats = leaf.choices(0).is_none() && !leaf.is_action_mask();
    if repeats { leaf.range.len().min(PERIOD) } else { leaf.range.len() }
}

/// The first steps of an episode: enough to fill any small stack, and to use any memory.
pub fn record(policy: &Policy) -> Result<Vec<Record>> {
    // The critic is not exported, so it need not be able to run.
    let policy = with_network(policy, policy.network().clone())?;
    let mut players = [policy.predictor(), probe(&policy)?.predictor()];
    let mut rng = Rng::new(0);
    let mut step = || {
        let mut attempt = |number| play(&policy, &mut players, draw(&policy, number, &mut rng));
        let found = (1..ATTEMPTS).rev().find_map(|left| attempt(left).ok());
        found.map_or_else(|| attempt(0), Ok)
    };
    (0..(policy.preparer().frame_stack() + 1).clamp(4, 8)).map(|_| step()).collect()
}

fn with_network(policy: &Policy, network: Arc<Network>) -> Result<Policy> {
    Policy::new(policy.origin().clone(), policy.preparer().clone(), network)
}

/// A policy whose action is this one's raw output. Choices and clipped numbers would hide most
/// faults, and the runtime shows no logits.
fn probe(policy: &Policy) -> Result<Policy> {
    let NetworkSpec { graph, scale_images, .. } = policy.network().spec();
    let mut graph = graph.clone();
    let mut actions = vec![Space::unbounded(&[graph.outputs()])];
    // A mask needs choices to apply to.
    if let width @ 1.. = policy.preparer().mask_width() {
        let parts = [graph.last(), graph.add("", Op::Constant(vec![0.0; width]), &[])?];
        graph.add("", Op::Concat, &parts)?;
        actions.push(Space::discrete(width));
    }
    let weights = &policy.network().weights()[..graph.parameters()];
    let spec = NetworkSpec::new(graph, Head::Mode { squash: false }, *scale_images);
    let network = Network::new(spec, &Layout::new(&Space::tuple(actions))?, weights)?;
    with_network(policy, Arc::new(network))
}

/// A random observation. With 1 or 0 attempts `left`, its numbers are as near to that as they can be.
fn draw(policy: &Policy, left: usize, rng: &mut Rng) -> Batch {
    let preparer = policy.preparer();
    let mut batch = Batch::new(preparer.raw_layout(), 1);
    let mut row = batch.row_mut(0);
    for (leaf, encoded) in
        preparer.raw_layout().leaves().iter().zip(preparer.frame_layout().leaves())
    {
        if leaf.is_action_mask() {
            draw_mask(policy, leaf, rng, &mut row);
            continue;
        }
        let is_numbers = encoded.plane == Plane::Floats && leaf.choices(0).is_none();
        let normalizer = preparer.normalizer().filter(|_| is_numbers);
        let mut value = |index| {
            let (low, high) = leaf.bounds(index);
            let value = match normalizer.and_then(|own| own.columns[encoded.range.start + index]) {
                _ if left <= 1 => left as f64,
                Some(moments) => moments.mean + moments.variance.sqrt() * rng.normal(),
                None if leaf.plane != Plane::Floats && high - low < 1e6 => {
                    rng.integer(low as i64, high as i64) as f64
                }
                // Wider bounds are seldom reached, and would saturate the network.
                None if high - low <= 20.0 => rng.uniform(low, high),
                None => 0f64.clamp(low, high) + rng.normal(),
            };
            value.clamp(low, high)
        };
        let values: Vec<_> = (0..period(leaf)).map(&mut value).collect();
        for (index, &value) in (0..leaf.range.len()).zip(values.iter().cycle()) {
            row.set_element(leaf, index, value);
        }
    }
    batch
}

/// Forbids some of the entries, but never all that an element of the action has.
fn draw_mask(policy: &Policy, leaf: &Leaf, rng: &mut Rng, row: &mut ValueMut<'_>) {
    let mut mask = vec![1; leaf.range.len()];
    for _ in 0..(mask.len() / 2).min(PERIOD) {
        let entry = rng.below(mask.len());
        mask[entry] = 0;
        mask[entry] = i64::from(!policy.network().distribution().mask_allows_any(&mask));
    }
    mask.iter().enumerate().for_each(|(index, &entry)| row.set_element(leaf, index, entry as f64));
}

fn play(
    policy: &Policy,
    [player, probe]: &mut [Predictor; 2],
    observation: Batch,
) -> Result<Record> {
    let raw = observation.row(0);
    let values = player.assess(raw)?.action_values();
    let action = player.predict(raw)?;
    let exact = action.layout().elements().map(|(leaf, index)| action.element(leaf, index));
    let outputs = probe.predict(raw)?.planes().floats.to_vec();

    let distribution = policy.network().distribution();
    let mut head = values.unwrap_or_else(|_| outputs[..distribution.head_width()].to_vec());
    if let Head::Sde { clip_mean: Some(limit), .. } = policy.network().spec().head {
        head.iter_mut().for_each(|mean| *mean = mean.max(-limit).min(limit));
    }
    let slack = tolerance(&head).max(tolerance(&outputs));
    if let Some(leaf) = raw.layout().action_mask()? {
        let mut mask = vec![0; leaf.range.len()];
        raw.read_mask(leaf, &mut mask)?;
        distribution.apply_mask(&mask, &mut head);
    }
    let action = ranges(policy, exact, &head, slack);
    Ok(Record { tolerance: tolerance(&outputs), observation, outputs, action })
}

fn tolerance(values: &[f32]) -> f32 {
    let sizes = values.iter().filter(|value| value.is_finite()).map(|value| value.abs());
    TOLERANCE * (1.0 + sizes.fold(0.0, f32::max))
}

/// Widens the `exact` action to what it becomes when each number of the head is off by `slack`.
fn ranges(
    policy: &Policy,
    exact: impl Iterator<Item = f64>,
    head: &[f32],
    slack: f32,
) -> Vec<(f64, f64)> {
    let distribution = policy.network().distribution();
    let mut ranges: Vec<_> = exact.map(|value| (value, value)).collect();
    let mut sample = vec![0.0; distribution.sample_width()];
    let mut action = Batch::new(distribution.layout(), 1);
    // Any two places differ in some bit, so each pair of logits is moved apart and together.
    for (bit, side) in (0..=head.len().ilog2()).flat_map(|bit| [(bit, 0), (bit, 1)]) {
        let moved = |(place, x): (usize, &f32)| {
            if (place >> bit) & 1 == side { x + slack } else { x - slack }
        };
        distribution.mode(&Vec::from_iter(head.iter().enumerate().map(moved)), &mut sample);
        distribution.to_action(&sample, action.row_mut(0));
        for ((leaf, index), range) in distribution.layout().elements().zip(&mut ranges) {
            let value = action.row(0).element(leaf, index);
            *range = (range.0.min(value), range.1.max(value));
        }
    }
    let widen = |((leaf, index), (least, most)): ((&Leaf, usize), (f64, f64))| {
        let (low, high) = leaf.bounds(index);
        match leaf.plane {
            // A tie may be among more than two.
            _ if leaf.choices(index).is_some() && least < most => (low, high),
            Plane::Floats if distribution.is_squashed() => {
                let rounding = 1e-6 * low.abs().max(high.abs());
                (least - rounding, most + rounding)
            }
            _ => (least, most),
        }
    };
    distribution.layout().elements().zip(ranges).map(widen).collect()
}
