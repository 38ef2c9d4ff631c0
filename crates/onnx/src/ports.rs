//! The inputs or outputs that stand for the arrays of a space.

use std::collections::HashSet;
use std::iter::once;

use tolman_spaces::{Layout, Leaf, Space};

use crate::graph::Port;

/// A port for each leaf, named `ROOT` or `ROOT.PATH`.
///
/// Keys with dots can give two leaves one path, and a NUL would cut a name short in a C interface.
/// Such a leaf gets a substitute, which is never the name that another leaf has by right.
pub fn ports(root: &str, layout: &Layout) -> Vec<Port> {
    let natural = |leaf: &Leaf| match layout.space() {
        Space::Dict(_) | Space::Tuple(_) => format!("{root}.{}", leaf.path),
        _ => root.to_owned(),
    };
    let mut reserved: HashSet<_> = layout.leaves().iter().map(natural).collect();
    let mut seen = HashSet::new();
    let port = |leaf: &Leaf| {
        let mut name = natural(leaf);
        if name.contains(char::is_control) || !seen.insert(name.clone()) {
            name = substitute(&name, &mut reserved);
        }
        Port { name, plane: leaf.plane, shape: leaf.shape.clone() }
    };
    layout.leaves().iter().map(port).collect()
}

fn substitute(name: &str, reserved: &mut HashSet<String>) -> String {
    let clean = name.replace(char::is_control, "_");
    let mut candidates = once(clean.clone()).chain((2u64..).map(|n| format!("{clean}_{n}")));
    candidates.find(|candidate| reserved.insert(candidate.clone())).expect("suffixes never run out")
}
