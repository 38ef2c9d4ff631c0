//! The first stage: raw observations are encoded, normalised and stacked, as by a [`Preparer`].

use tolman_policy::{Op, Policy, divisor};
use tolman_spaces::Space;
use tolman_spaces::transform::{Normalizer, Preparer, RunningMoments, is_channels_last};

use crate::code::{Code, Span, require};
use crate::ports::{Argument, Port};
use crate::tables::{Type, float};

/// The arrays of an observation that acting needs.
pub struct Observation<'a> {
    pub argument: Argument<'a>,
    preparer: &'a Preparer,
    /// The leaf of each field. The mask is no field.
    leaves: Vec<usize>,
    divisor: f32,
}

impl<'a> Observation<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        let (layout, spec) = (policy.observation_layout(), policy.network().spec());
        let is_mask = |leaf: usize| layout.leaves()[leaf].is_action_mask();
        let leaves: Vec<_> = (0..layout.leaves().len()).filter(|&leaf| !is_mask(leaf)).collect();
        let is_read = |leaf| spec.graph.has(|op| read_by(op, &leaves).contains(&leaf));
        Self {
            argument: Argument::observation(layout, |leaf| is_mask(leaf) || is_read(leaf)),
            preparer: policy.preparer(),
            leaves,
            divisor: divisor(spec.scale_images),
        }
    }

    pub fn mask(&self) -> Option<&Port<'a>> {
        self.argument.ports.iter().find(|port| port.leaf.is_action_mask())
    }

    /// Prepares the fields that a step reads, side by side in `y`.
    pub fn load(&self, code: &mut Code, op: &Op, y: &Span) {
        let mut rest = y.clone();
        let read = read_by(op, &self.leaves);
        for port in self.argument.ports.iter().filter(|port| read.contains(&port.number)) {
            let y = rest.take(self.preparer.frame_stack() * port.leaf.features);
            match port.leaf.is_image() {
                true => self.load_image(code, port, &y),
                false => self.load_numbers(code, port, &y),
            }
        }
    }

    /// Drops the oldest frames. Until then, acting again replaces the newest.
    pub fn remember(&self, code: &mut Code) {
        for port in self.argument.ports.iter().filter(|port| !port.leaf.is_action_mask()) {
            if let Some((frames, newest)) = self.frames(code, port) {
                let kept = frames.len - newest.len;
                code.copy(&frames.part(newest.len, kept), &frames.part(0, kept));
            }
        }
    }

    /// With a stack, a field's frames from the oldest on, and the last of them. Pixels stay bytes.
    fn frames(&self, code: &mut Code, port: &Port<'_>) -> Option<(Span, Span)> {
        let (depth, len) = (self.preparer.frame_stack(), port.leaf.features);
        let of = if port.leaf.is_image() { Type::Byte } else { Type::Float };
        (depth > 1).then(|| {
            let frames = code.carry(&format!("frames_{}", port.number), of, depth * len);
            let newest = frames.part((depth - 1) * len, len);
            (frames, newest)
        })
    }

    fn load_image(&self, code: &mut Code, port: &Port<'_>, y: &Span) {
        let mut pixel = match port.leaf.shape[..] {
            [height, width, channels] if is_channels_last(&port.leaf.shape) => {
                let area = height * width;
                port.span.at(&format!("i % {area} * {channels} + i / {area}"))
            }
            _ => port.span.at("i"),
        };
        if let Some((frames, newest)) = self.frames(code, port) {
            code.fill(&newest, pixel);
            pixel = frames.at("i");
        }
        code.fill(y, format_args!("(float){pixel} / {}", float(self.divisor)));
    }

    fn load_numbers(&self, code: &mut Code, port: &Port<'_>, y: &Span) {
        let encoded = &self.preparer.frame_layout().leaves()[port.number];
        let frames = self.frames(code, port);
        let newest = frames.as_ref().map_or(y, |(_, newest)| newest);
        encode(code, port, newest);
        if let Some(normalizer) = self.preparer.normalizer() {
            normalize(code, normalizer, &normalizer.columns[encoded.range.clone()], newest);
        }
        if let Some((frames, Span { len, .. })) = frames {
            let (depth, width) = (y.len / len, encoded.shape[encoded.shape.len() - 1]);
            code.line(format!("$_stack({frames}, {y}, {depth}, {len}, {width});"));
        }
    }
}

/// Those of the fields' `leaves` that a step reads.
fn read_by<'a>(op: &Op, leaves: &'a [usize]) -> &'a [usize] {
    match *op {
        Op::Input(_) => leaves,
        Op::Field { index, .. } => &leaves[index..=index],
        _ => &[],
    }
}

/// Checks an array and flattens it to floats, with choices one-hot.
pub fn encode(code: &mut Code, port: &Port<'_>, y: &Span) {
    let x = port.span.at("i");
    if port.has_choices() {
        let first = port.first_choices(code).at("i");
        port.for_each_choice(code, |count| {
            require(format_args!("$_one_hot({x}, {first}, {count}, {y} + at)"), "BAD_OBSERVATION")
        });
    } else if port.element == Type::Float {
        code.line(require(format_args!("$_finite({}, {})", port.span, y.len), "BAD_OBSERVATION"));
        code.copy(&port.span, y);
    } else {
        code.fill(y, format_args!("(float){x}"));
    }
    if port.leaf.is_action_mask() || matches!(port.leaf.space, Space::MultiBinary { .. }) {
        code.line(require(format_args!("$_are_bits({y}, {})", y.len), "BAD_OBSERVATION"));
    }
}

fn normalize(
    code: &mut Code,
    normalizer: &Normalizer,
    columns: &[Option<RunningMoments>],
    y: &Span,
) {
    if columns.iter().all(Option::is_none) {
        return;
    }
    let row = |moments: &Option<RunningMoments>| match *moments {
        None => [0.0, 0.0, 1.0, f64::INFINITY],
        Some(RunningMoments { mean, variance, .. }) => {
            let lost = mean - f64::from(mean as f32);
            [mean, lost, (variance + normalizer.epsilon).sqrt(), normalizer.clip]
        }
    };
    let table = code.tables.add(Type::Float, columns.iter().flat_map(row));
    code.line(format!("$_normalize({table}, {y}, {});", y.len));
}
