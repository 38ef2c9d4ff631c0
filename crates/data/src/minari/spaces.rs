//! Spaces as Minari describes them in JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use tolman_spaces::{Layout, Leaf, Plane, Space};

use super::{Attempt, json};

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Described {
    Box { dtype: String, shape: Vec<usize>, low: Json, high: Json },
    Discrete { n: usize, start: i64 },
    MultiDiscrete { nvec: Json, start: Option<Json> },
    MultiBinary { n: Json },
    Dict { subspaces: BTreeMap<String, Described> },
    Tuple { subspaces: Vec<Described> },
    Text {},
}

pub fn read(text: &str) -> Attempt<Layout> {
    Ok(Layout::new(&space(json::parse(text)?)?)?)
}

fn space(described: Described) -> Attempt<Space> {
    let count = |json: &Json| usize::try_from(json.as_u64()?).ok();
    Ok(match described {
        Described::Box { dtype, shape, low, high } => {
            let (low, high) = (flat(&low, &bound)?, flat(&high, &bound)?);
            let plane = match &dtype[..] {
                "float64" => return Ok(Space::box_of_f64(&shape, &low, &high)),
                "float16" | "float32" => Plane::Floats,
                "uint8" | "bool" => Plane::Bytes,
                _ if dtype.trim_start_matches('u').starts_with("int") => Plane::Ints,
                _ => return Err(format!("a Box of `{dtype}` cannot be read").into()),
            };
            Space::new_box(plane, &shape, &low, &high)
        }
        Described::Discrete { n, start } => Space::discrete_from(start, n),
        Described::MultiDiscrete { nvec, start } => {
            let counts = flat(&nvec, &count)?;
            let starts =
                start.map_or(Ok(vec![0; counts.len()]), |start| flat(&start, &Json::as_i64))?;
            let lists = std::iter::successors(nvec.as_array(), |list| list.first()?.as_array());
            Space::MultiDiscrete { shape: lists.map(Vec::len).collect(), counts, starts }
        }
        Described::MultiBinary { n } => Space::multi_binary(&flat(&n, &count)?),
        Described::Dict { subspaces } => {
            let fields = subspaces.into_iter().map(|(key, field)| Ok((key, space(field)?)));
            Space::Dict(fields.collect::<Attempt<_>>()?)
        }
        Described::Tuple { subspaces } => {
            Space::Tuple(subspaces.into_iter().map(space).collect::<Attempt<_>>()?)
        }
        Described::Text {} => {
            return Err("it has a Text space, and Tolman reads only numbers".into());
        }
    })
}

fn bound(json: &Json) -> Option<f64> {
    match json {
        Json::Bool(flag) => Some(u8::from(*flag).into()),
        Json::String(word) => word.parse().ok(),
        _ => json.as_f64(),
    }
}

/// The elements of nested lists in row-major order.
fn flat<T>(json: &Json, element: &dyn Fn(&Json) -> Option<T>) -> Attempt<Vec<T>> {
    let (mut elements, mut stack) = (Vec::new(), vec![json]);
    while let Some(json) = stack.pop() {
        match json {
            Json::Array(items) => stack.extend(items.iter().rev()),
            _ => elements.push(element(json).ok_or_else(|| format!("{json} is out of place"))?),
        }
    }
    Ok(elements)
}

/// The text that [`read`] takes.
pub fn write(layout: &Layout) -> String {
    describe(layout.space(), &mut layout.leaves().iter())
}

fn describe(space: &Space, leaves: &mut std::slice::Iter<'_, Leaf>) -> String {
    match space {
        Space::Dict(fields) => {
            let field = |(key, field): (&String, _)| {
                format!("{}:{}", Json::from(&key[..]), describe(field, leaves))
            };
            let fields: Vec<_> = fields.iter().map(field).collect();
            format!(r#"{{"type":"Dict","subspaces":{{{}}}}}"#, fields.join(","))
        }
        Space::Tuple(fields) => {
            let fields: Vec<_> = fields.iter().map(|field| describe(field, leaves)).collect();
            format!(r#"{{"type":"Tuple","subspaces":[{}]}}"#, fields.join(","))
        }
        _ => describe_leaf(leaves.next().expect("a layout has a leaf for each array")),
    }
}

fn describe_leaf(leaf: &Leaf) -> String {
    let shape = &leaf.shape;
    match &leaf.space {
        Space::Discrete { n, start } => {
            format!(r#"{{"type":"Discrete","dtype":"int64","start":{start},"n":{n}}}"#)
        }
        Space::MultiDiscrete { counts, starts, .. } => {
            let nvec = json::nested(shape, &|index| counts[index].to_string());
            let start = json::nested(shape, &|index| starts[index].to_string());
            format!(r#"{{"type":"MultiDiscrete","dtype":"int64","nvec":{nvec},"start":{start}}}"#)
        }
        // Gymnasium tells `MultiBinary(3)` from `MultiBinary([3])`.
        Space::MultiBinary { .. } => match shape[..] {
            [n] => format!(r#"{{"type":"MultiBinary","n":{n}}}"#),
            _ => format!(r#"{{"type":"MultiBinary","n":{shape:?}}}"#),
        },
        _ => {
            let dtype = match leaf.plane {
                Plane::Floats => "float32",
                Plane::Bytes => "uint8",
                Plane::Ints => "int64",
            };
            let text = |bound: f64| match leaf.plane {
                Plane::Floats => json::real(bound),
                _ => (bound as i64).to_string(),
            };
            let low = json::nested(shape, &|index| text(leaf.bounds(index).0));
            let high = json::nested(shape, &|index| text(leaf.bounds(index).1));
            format!(
                r#"{{"type":"Box","dtype":"{dtype}","shape":{shape:?},"low":{low},"high":{high}}}"#
            )
        }
    }
}
