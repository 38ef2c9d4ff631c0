//! A policy's spaces and origin in JSON, as `lib/types.ts` declares them.
//!
//! A JSON library would add to the download, and would write infinite bounds as `null`.

use tolman_policy::Policy;
use tolman_spaces::{Layout, Leaf, Plane, Space};

pub fn policy(policy: &Policy) -> String {
    let origin = policy.origin();
    let labels = origin.labels.iter().map(|(key, text)| format!("{}:{}", quote(key), quote(text)));
    format!(
        r#"{{"observations":{},"actions":{},"origin":{{"algo":{},"steps":{},"labels":{{{}}}}}}}"#,
        layout(policy.observation_layout()),
        layout(policy.action_layout()),
        quote(&origin.algo),
        origin.steps,
        list(labels),
    )
}

fn layout(layout: &Layout) -> String {
    space(layout.space(), &mut layout.leaves().iter())
}

fn space(whole: &Space, leaves: &mut std::slice::Iter<'_, Leaf>) -> String {
    match whole {
        // A list keeps the order, which an object would change for keys such as "10" and "9".
        Space::Dict(fields) => {
            let entry =
                |(key, field): (&String, _)| format!("[{},{}]", quote(key), space(field, leaves));
            format!(r#"{{"type":"Dict","entries":[{}]}}"#, list(fields.iter().map(entry)))
        }
        Space::Tuple(fields) => {
            let items = fields.iter().map(|field| space(field, leaves));
            format!(r#"{{"type":"Tuple","items":[{}]}}"#, list(items))
        }
        _ => array(leaves.next().expect("a layout has a leaf for each array")),
    }
}

fn array(leaf: &Leaf) -> String {
    let kind = match leaf.space {
        Space::Discrete { .. } => "Discrete",
        Space::MultiDiscrete { .. } => "MultiDiscrete",
        Space::MultiBinary { .. } => "MultiBinary",
        _ => "Box",
    };
    let dtype = match leaf.plane {
        Plane::Floats => "float32",
        Plane::Bytes => "uint8",
        Plane::Ints => "int64",
    };
    let bounds = || (0..leaf.range.len()).map(|index| leaf.bounds(index));
    format!(
        r#"{{"type":"{kind}","dtype":"{dtype}","shape":[{}],"low":[{}],"high":[{}]}}"#,
        list(leaf.shape.iter().map(usize::to_string)),
        list(bounds().map(|(low, _)| number(low))),
        list(bounds().map(|(_, high)| number(high))),
    )
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}

/// JSON has no infinity, but `JSON.parse` rounds a number that is too large to it.
fn number(x: f64) -> String {
    if x.is_finite() { x.to_string() } else { format!("{}e999", x.signum()) }
}

fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
