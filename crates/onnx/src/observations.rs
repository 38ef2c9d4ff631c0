//! The first stage: raw observations are encoded, normalised and stacked, as by a [`Preparer`].

use tolman_spaces::transform::{Normalizer, Preparer, RunningMoments, is_channels_last};
use tolman_spaces::{Leaf, Plane};

use crate::graph::{Attribute, Columns, Graph, Port, Tensor};
use crate::ports::ports;

/// What the first stage hands on.
pub struct Prepared {
    /// Each field that the network reads, as a row of floats per observation.
    pub fields: Vec<Tensor>,
    /// The action mask as floats, if there is one.
    pub mask: Option<Tensor>,
    /// The frames to remember, if any, with the output that they belong in.
    pub next_frames: Option<(Port, Tensor)>,
}

/// Adds an input for the action mask and for each field that `is_read`, and prepares them.
pub fn prepare(
    graph: &mut Graph,
    preparer: &Preparer,
    is_read: impl Fn(usize) -> bool,
    scale_images: bool,
) -> Prepared {
    let raw = preparer.raw_layout();
    let encoded = preparer.frame_layout();
    let mut frame = Vec::new();
    let mut mask = None;
    let mut fields = 0..;
    for ((port, raw), encoded) in ports("obs", raw).iter().zip(raw.leaves()).zip(encoded.leaves()) {
        // The mask is no field, and so has no number.
        if !raw.is_action_mask() && !fields.next().is_some_and(&is_read) {
            continue;
        }
        let input = graph.input(port);
        let mut x = encode(graph, input, raw);
        match (encoded.plane, preparer.normalizer()) {
            (Plane::Bytes, _) if scale_images => x = graph.by_column("Div", x, &[255.0]),
            (Plane::Floats, Some(normalizer)) => x = normalize(graph, x, normalizer, encoded),
            _ => {}
        }
        if raw.is_action_mask() { mask = Some(x) } else { frame.push((x, encoded)) }
    }
    match preparer.frame_stack() {
        1 => Prepared { fields: frame.iter().map(|&(x, _)| x).collect(), mask, next_frames: None },
        depth => Prepared { mask, ..stack(graph, &frame, depth) },
    }
}

/// Flattens an array to floats, with choices one-hot and images channels-first.
fn encode(graph: &mut Graph, input: Tensor, leaf: &Leaf) -> Tensor {
    let mut x = if leaf.choices(0).is_some() { one_hot(graph, input, leaf) } else { input };
    if leaf.plane != Plane::Floats {
        x = graph.cast(x, Plane::Floats);
    }
    if leaf.is_image() && is_channels_last(&leaf.shape) {
        x = graph.op_with("Transpose", &[x], &[("perm", Attribute::Ints(&[0, 3, 1, 2]))]);
    }
    graph.reshape(x, &[leaf.features])
}

/// Compares each element with each of its choices. `OneHot` would need them all to have as many.
fn one_hot(graph: &mut Graph, input: Tensor, leaf: &Leaf) -> Tensor {
    let (elements, choices): (Vec<_>, Vec<_>) = (0..leaf.range.len())
        .flat_map(|index| {
            let (start, count) = leaf.choices(index).expect("every element is a choice");
            (start..).take(count).map(move |choice| (index as i64, choice))
        })
        .unzip();
    let flat = graph.reshape(input, &[leaf.range.len()]);
    let elements = graph.vector(&elements);
    let repeated = graph.op_with("Gather", &[flat, elements], &[("axis", Attribute::Int(1))]);
    graph.by_column("Equal", repeated, &choices)
}

fn normalize(graph: &mut Graph, x: Tensor, normalizer: &Normalizer, encoded: &Leaf) -> Tensor {
    let columns = &normalizer.columns[encoded.range.clone()];
    if columns.iter().all(Option::is_none) {
        return x;
    }
    let scalings: Vec<_> =
        columns.iter().map(|&moments| Scaling::new(moments, normalizer)).collect();
    let each = |pick: fn(&Scaling) -> f32| scalings.iter().map(pick).collect::<Vec<_>>();
    let x = graph.by_column("Sub", x, &each(|scaling| scaling.mean));
    let x = graph.by_column("Div", x, &each(|scaling| scaling.spread));
    let x = graph.by_column("Sub", x, &each(|scaling| scaling.remainder));
    graph.clamp(x, &each(|scaling| -scaling.clip), &each(|scaling| scaling.clip))
}

/// One column's normalisation in `f32`: `(x − mean) / spread − remainder`, within ± `clip`.
struct Scaling {
    mean: f32,
    spread: f32,
    /// What rounding took from the mean, in spreads. Subtracting a nearby `f32` is exact, so with
    /// this a large mean costs no precision.
    remainder: f32,
    clip: f32,
}

impl Scaling {
    fn new(moments: Option<RunningMoments>, normalizer: &Normalizer) -> Self {
        let Some(RunningMoments { mean, variance, .. }) = moments else {
            return Self { mean: 0.0, spread: 1.0, remainder: 0.0, clip: f32::INFINITY };
        };
        let rounded = mean as f32;
        let clip = normalizer.clip as f32;
        let lost = mean - f64::from(rounded);
        let spread = (variance + normalizer.epsilon).sqrt();
        Self { mean: rounded, spread: spread as f32, remainder: (lost / spread) as f32, clip }
    }
}

/// Puts each field of the frame after its older ones, which the input `frames` holds field by field.
fn stack(graph: &mut Graph, frame: &[(Tensor, &Leaf)], depth: usize) -> Prepared {
    let features: usize = frame.iter().map(|(_, leaf)| leaf.features).sum();
    let port = |name| Port::floats(name, (depth - 1) * features);
    let mut state = Columns::of(graph.input(&port("frames")));
    let mut stacks = Vec::new();
    let mut kept = Vec::new();
    for &(newest, leaf) in frame {
        // Whole images follow each other; other arrays interleave along their last axis.
        let width = match leaf.plane {
            Plane::Bytes => leaf.features,
            _ => leaf.shape[leaf.shape.len() - 1],
        };
        let lines = leaf.features / width;
        let remembered = (depth - 1) * leaf.features;
        let older = state.take(graph, remembered);
        let older = graph.reshape(older, &[lines, (depth - 1) * width]);
        let newest = graph.reshape(newest, &[lines, width]);
        let all = graph.concat(&[older, newest], 2);
        let newer = graph.slice(all, 2, width..depth * width);
        stacks.push(graph.reshape(all, &[depth * leaf.features]));
        kept.push(graph.reshape(newer, &[remembered]));
    }
    Prepared {
        fields: stacks,
        mask: None,
        next_frames: Some((port("next_frames"), graph.concat(&kept, 1))),
    }
}
