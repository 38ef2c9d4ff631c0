//! The last stage: from a network's output to the action that the environment takes.

use tolman_policy::{Function, Head, Network, Support};
use tolman_spaces::Space;

use crate::Error;
use crate::code::{Code, Span, require};
use crate::functions::apply;
use crate::observations::encode;
use crate::ports::{Argument, Port};
use crate::tables::Type;

/// The logits, means or action values, apart from the output, which stays as it is.
pub fn head(code: &mut Code, network: &Network, output: &Span) -> Result<Span, Error> {
    code.line(require(format_args!("$_finite({output}, {})", output.len), "NOT_FINITE"));
    let head = code.scratch.take(network.distribution().head_width());
    match network.spec().head {
        Head::Sde { clip_mean: Some(limit), .. } => {
            code.fill(&head, apply(&output.at("i"), Function::Clamp { low: -limit, high: limit }));
        }
        Head::Values { support: Some(support @ Support { atoms, .. }), .. } => {
            let returns = code.tables.floats(&Vec::from_iter(support.returns()));
            code.fill(&head, format_args!("$_expect({output} + i * {atoms}, {returns}, {atoms})"));
        }
        Head::Independent { .. }
        | Head::Sde { clip_mean: None, .. }
        | Head::MeanAndStd
        | Head::Deterministic
        | Head::Mode { .. }
        | Head::Values { support: None, .. } => code.copy(output, &head),
        head => return Err(Error::Unsupported(format!("the head {head:?}"))),
    }
    Ok(head)
}

/// Checks a mask, and replaces logits in `head` so that only what it allows can be taken.
pub fn apply_mask(code: &mut Code, mask: &Port<'_>, action: &Argument<'_>, head: &Span) {
    let mut entries = code.scratch.take(mask.span.len);
    encode(code, mask, &entries);
    let mut head = head.clone();
    for port in &action.ports {
        let logits = head.take(port.leaf.features);
        if port.has_choices() {
            let own = entries.take(logits.len);
            port.for_each_choice(code, |count| {
                let call = format!("$_mask_choice({own} + at, {logits} + at, {count})");
                require(call, "EMPTY_MASK")
            });
        } else if let Space::MultiBinary { .. } = port.leaf.space {
            let own = entries.take(2 * logits.len);
            let call = format!("$_mask_bits({own}, {logits}, {})", logits.len);
            code.line(require(call, "EMPTY_MASK"));
        }
    }
}

/// Writes each array of the most likely action. Nothing here can fail.
pub fn put_out(
    code: &mut Code,
    action: &Argument<'_>,
    head: &Span,
    squash: bool,
) -> Result<(), Error> {
    let mut head = head.clone();
    for port @ Port { leaf, element, span, .. } in &action.ports {
        let own = head.take(leaf.features);
        let x = own.at("i");
        match &leaf.space {
            Space::Box(_) if *element == Type::Float => {
                let [low, high] = port.bounds(code, Type::Float).map(|table| table.at("i"));
                let confine = if squash { "$_squash" } else { "$_clamp" };
                code.fill(span, format_args!("{confine}({x}, {low}, {high})"));
            }
            Space::Box(_) => {
                let [low, high] = port.bounds(code, Type::Double).map(|table| table.at("i"));
                let confine = if squash { "$_squash_whole" } else { "$_clamp_whole" };
                code.fill(span, format_args!("({element}){confine}((double){x}, {low}, {high})"));
            }
            Space::Discrete { .. } | Space::MultiDiscrete { .. } => {
                let (y, first) = (span.at("i"), port.first_choices(code).at("i"));
                port.for_each_choice(code, |count| {
                    format!("{y} = {first} + $_best({own} + at, {count});")
                });
            }
            Space::MultiBinary { .. } => code.fill(span, format_args!("{x} > 0.0f")),
            space => return Err(Error::Unsupported(format!("actions of {space}"))),
        }
    }
    Ok(())
}
