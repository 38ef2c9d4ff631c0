//! Loads a model from file format 1, which has the same arrays in another order and other sections.
//!
//! There, each optimizer follows the weights that it changes and their targets. Dense layers come
//! before encoders and memory, and each batch norm lies with its layer.

use std::ops::Range;

use tolman_store::{Reader, Result};

use crate::host::vector;
use crate::parameter::expect_finite;
use crate::state::Arrays;
use crate::{Block, Item, Name, Optimizer, State};

/// An optimizer and what follows it in a [`State`].
#[derive(Default)]
struct Group<'a> {
    optimizer: Option<&'a mut Optimizer>,
    blocks: Vec<Block<'a>>,
    arrays: Vec<Array>,
    passes: Option<&'a mut u64>,
}

struct Array {
    name: String,
    block: usize,
    /// How many networks and lone parameters have begun so far.
    network: usize,
    place: Range<usize>,
}

pub(crate) fn load<S: State + ?Sized>(state: &mut S, file: &mut Reader<'_>) -> Result<()> {
    let mut groups = vec![Group::default()];
    state.visit(Name::default(), &mut |name, item| {
        let group = groups.last_mut().expect("there is one");
        match item {
            Item::Weights(block) => group.push(name, block),
            Item::Count(passes) => group.passes = Some(passes),
            Item::Random(_) => {}
            Item::Optimizer(own) => groups.push(Group { optimizer: Some(own), ..Group::default() }),
        }
    });
    groups.into_iter().try_for_each(|group| group.load(file))
}

impl<'a> Group<'a> {
    fn push(&mut self, name: Name<'_>, mut block: Block<'a>) {
        let begins = usize::from(matches!(block.arrays, Arrays::One | Arrays::Steps(_)));
        let network = self.arrays.last().map_or(0, |last| last.network) + begins;
        let mut end = 0;
        block.visit_arrays(name, &mut |name, _, values| {
            let place = end..end + values.len();
            end = place.end;
            self.arrays.push(Array { name: name.into(), block: self.blocks.len(), network, place });
        });
        self.blocks.push(block);
    }

    fn sort(&mut self) {
        let has_critic = self.arrays.iter().any(|array| array.name.starts_with("critic."));
        let has_batch_norm = self.blocks.iter().any(Block::is_statistic);
        let has = |array: &Array, part: &str| array.name.split('.').any(|own| own == part);
        // Noise has unused entries for a norm, which a batch norm did not have.
        self.arrays.retain(|array| !(has_batch_norm && has(array, "noise") && has(array, "norm")));
        self.arrays.sort_by_cached_key(|array| {
            let is_trunk = has(array, "encoder") || has(array, "memory");
            let comes_last = match has_critic {
                true => array.name == "embedding",
                false => array.name == "log_std" || self.blocks[array.block].is_target,
            };
            let layer = array.name.split('.').find_map(|part| part.parse::<usize>().ok());
            let within = (layer, has(array, "norm"), has(array, "noise"));
            (comes_last, is_trunk, array.network, (has_batch_norm && !is_trunk).then_some(within))
        });
    }

    fn load(mut self, file: &mut Reader<'_>) -> Result<()> {
        self.sort();
        let [saved] = read_sections(file, "parameter", &self.arrays)?;
        for (index, block) in self.blocks.iter_mut().enumerate() {
            block.parameter.edit(|values| pick(&saved, &self.arrays, index, values));
        }
        if let Some(passes) = self.passes {
            *passes = file.value("passes")?;
        }
        let Some(optimizer) = self.optimizer else { return Ok(()) };
        optimizer.steps = file.value("optimizer_steps")?;
        self.arrays.retain(|array| self.blocks[array.block].is_learned());
        let saved: [_; 2] = read_sections(file, "moment", &self.arrays)?;
        let learned = (0..self.blocks.len()).filter(|&index| self.blocks[index].is_learned());
        for (index, moments) in learned.zip(&mut optimizer.moments) {
            for (moment, saved) in moments.iter_mut().zip(&saved) {
                let mut values = vec![0.0; moment.dims()[0]];
                pick(saved, &self.arrays, index, &mut values);
                *moment = vector(values, &moment.device());
            }
        }
        Ok(())
    }
}

/// Reads `N` streams, whose sections take turns, until each has a number for all of `arrays`.
fn read_sections<const N: usize>(
    file: &mut Reader<'_>,
    name: &str,
    arrays: &[Array],
) -> Result<[Vec<f32>; N]> {
    let len = arrays.iter().map(|array| array.place.len()).sum();
    let mut streams = [(); N].map(|()| Vec::new());
    while streams[0].len() < len {
        for stream in &mut streams {
            stream.append(&mut file.array(name)?);
        }
    }
    for stream in &streams {
        if stream.len() != len {
            return Err(file.damaged(format!("its sections `{name}` do not fit its networks")));
        }
        expect_finite(stream, name, file)?;
    }
    Ok(streams)
}

/// Copies one block's arrays out of a stream that holds all of `arrays`.
fn pick(mut stream: &[f32], arrays: &[Array], block: usize, values: &mut [f32]) {
    for array in arrays {
        let own = stream.split_off(..array.place.len()).expect("its length was checked");
        if array.block == block {
            values[array.place.clone()].copy_from_slice(own);
        }
    }
}
