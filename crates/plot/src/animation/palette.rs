//! Choosing the colours of a frame.

use std::array;
use std::collections::HashMap;

pub(super) type Colour = [u8; 3];

/// A GIF's palette has one more entry, for transparency.
const MAX_COLOURS: usize = 255;
/// How many of a channel's bits tell colours apart when there are too many.
const BITS: usize = 5;

/// Pixels as indices into a palette.
pub(super) struct Indexed {
    pub(super) palette: Vec<Colour>,
    pub(super) indices: Vec<u8>,
}

impl Indexed {
    /// The pixels' own colours if they fit, as a drawing's do, and otherwise near ones.
    pub(super) fn new(pixels: &[Colour]) -> Self {
        Self::exact(pixels).unwrap_or_else(|| Self::approximate(pixels))
    }

    fn exact(pixels: &[Colour]) -> Option<Self> {
        let mut palette = Vec::new();
        let mut indices = Vec::new();
        let mut known = HashMap::new();
        for run in pixels.chunk_by(|a, b| a == b) {
            let index = *known.entry(run[0]).or_insert_with(|| {
                palette.push(run[0]);
                palette.len() - 1
            });
            if index == MAX_COLOURS {
                return None;
            }
            indices.resize(indices.len() + run.len(), index as u8);
        }
        Some(Self { palette, indices })
    }

    /// Counts the pixels in a coarse grid of colours, then keeps dividing the group of cells that
    /// its mean colour serves worst. The time per pixel is two look-ups.
    fn approximate(pixels: &[Colour]) -> Self {
        let mut grid = vec![Tally::default(); 1 << (3 * BITS)];
        for colour in pixels {
            grid[cell(colour)].add(&Tally { count: 1.0, sums: colour.map(f64::from) });
        }
        let used = (0..grid.len()).filter(|&cell| grid[cell].count > 0.0);
        let mut groups = vec![Group::new(used.collect(), &grid)];
        while groups.len() < MAX_COLOURS {
            let divisible = (0..groups.len()).filter(|&index| groups[index].cells.len() > 1);
            let worst = divisible.max_by(|&a, &b| groups[a].error.total_cmp(&groups[b].error));
            let Some(worst) = worst else { break };
            let halves = groups.swap_remove(worst).divide(&grid);
            groups.extend(halves);
        }

        let mut index_of = vec![0; grid.len()];
        for (index, group) in groups.iter().enumerate() {
            group.cells.iter().for_each(|&cell| index_of[cell] = index as u8);
        }
        Self {
            palette: groups.iter().map(|group| group.mean.map(|x| x.round() as u8)).collect(),
            indices: pixels.iter().map(|colour| index_of[cell(colour)]).collect(),
        }
    }
}

fn cell(colour: &Colour) -> usize {
    colour.iter().fold(0, |cell, &channel| cell << BITS | usize::from(channel) >> (8 - BITS))
}

/// A number of pixels, and the sum of each of their channels.
#[derive(Clone, Default)]
struct Tally {
    count: f64,
    sums: [f64; 3],
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.sums = array::from_fn(|channel| self.sums[channel] + other.sums[channel]);
    }

    fn mean(&self, channel: usize) -> f64 {
        self.sums[channel] / self.count
    }
}

/// Cells that share an entry of the palette.
struct Group {
    cells: Vec<usize>,
    mean: [f64; 3],
    /// The channel that varies most, and the sum of its squared errors.
    channel: usize,
    error: f64,
}

impl Group {
    fn new(cells: Vec<usize>, grid: &[Tally]) -> Self {
        let tallies = || cells.iter().map(|&cell| &grid[cell]);
        let mut total = Tally::default();
        tallies().for_each(|tally| total.add(tally));
        let mean: [f64; 3] = array::from_fn(|channel| total.mean(channel));
        let errors: [f64; 3] = array::from_fn(|channel| {
            tallies().map(|cell| cell.count * (cell.mean(channel) - mean[channel]).powi(2)).sum()
        });
        let channel = (0..3).max_by(|&a, &b| errors[a].total_cmp(&errors[b])).unwrap_or(0);
        Self { cells, mean, channel, error: errors[channel] }
    }

    /// Two or more cells differ in the channel that varies most, so neither half is empty.
    fn divide(self, grid: &[Tally]) -> [Self; 2] {
        let below = |&cell: &usize| grid[cell].mean(self.channel) < self.mean[self.channel];
        let (low, high) = self.cells.iter().copied().partition(below);
        [low, high].map(|cells| Self::new(cells, grid))
    }
}
