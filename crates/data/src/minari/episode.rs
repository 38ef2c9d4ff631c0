//! One episode, whichever format holds it.

use tolman_buffers::DatasetBuilder;
use tolman_spaces::{Batch, Ending, Layout, Space};

use super::Attempt;
use super::stored::Stored;

/// One step on the way to an array.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    Name(&'a str),
    /// A field of a Tuple.
    Index(usize),
}

pub trait Episode {
    fn steps(&self) -> Attempt<usize>;

    /// The array that the keys lead to, which must have `rows` rows of this shape.
    fn array(&self, keys: &[Key<'_>], rows: usize, shape: &[usize]) -> Attempt<Stored>;
}

/// The keys of each array of a space, in the order of a layout's leaves.
fn leaf_keys<'a>(space: &'a Space, keys: Vec<Key<'a>>) -> Vec<Vec<Key<'a>>> {
    let below = |key, field| leaf_keys(field, [&keys[..], &[key]].concat());
    match space {
        Space::Dict(fields) => {
            fields.iter().flat_map(|(name, f)| below(Key::Name(name), f)).collect()
        }
        Space::Tuple(fields) => {
            (0..).zip(fields).flat_map(|(i, f)| below(Key::Index(i), f)).collect()
        }
        _ => vec![keys],
    }
}

fn values(episode: &dyn Episode, name: &str, layout: &Layout, rows: usize) -> Attempt<Batch> {
    let mut batch = Batch::try_new(layout, rows)?;
    for (leaf, keys) in layout.leaves().iter().zip(leaf_keys(layout.space(), vec![Key::Name(name)]))
    {
        let stored = episode.array(&keys, rows, &leaf.shape);
        let dot = if leaf.path.is_empty() { "" } else { "." };
        stored
            .and_then(|stored| stored.copy_to(leaf, &mut batch))
            .map_err(|error| format!("`{name}{dot}{}`: {error}", leaf.path))?;
    }
    Ok(batch)
}

/// Adds an episode of this many steps.
pub fn add(
    episode: &dyn Episode,
    steps: usize,
    [observations, actions]: [&Layout; 2],
    data: &mut DatasetBuilder,
) -> Attempt<()> {
    let number = Layout::new(&Space::unbounded(&[]))?;
    let ends = |name| -> Attempt<bool> {
        let flags = values(episode, name, &number, steps)?;
        match flags.planes().floats.iter().position(|&flag| flag != 0.0) {
            Some(step) if step + 1 < steps => {
                Err(format!("`{name}` is true at step {step}, before the last").into())
            }
            found => Ok(found.is_some()),
        }
    };
    let ending = Ending::from_flags(ends("terminations")?, ends("truncations")?);
    Ok(data.add_episode(
        &values(episode, "observations", observations, steps + 1)?,
        &values(episode, "actions", actions, steps)?,
        values(episode, "rewards", &number, steps)?.planes().floats,
        ending.unwrap_or(Ending::Truncated),
    )?)
}
