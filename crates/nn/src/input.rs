//! What a network is given: rows or observations, and for memory how they form sequences.

use std::cmp::Reverse;

use burn::tensor::{Device, Tensor};

use crate::{Observations, select_rows};

/// What a [`Network`](crate::Network) runs on. It is made from a matrix or from [`Observations`].
#[derive(Clone, Debug)]
pub struct Input<'a> {
    pub(crate) rows: Option<Tensor<2>>,
    pub(crate) observations: Option<&'a Observations>,
    pub(crate) sequences: Option<(&'a Packing, Tensor<2>)>,
}

impl From<Tensor<2>> for Input<'_> {
    fn from(rows: Tensor<2>) -> Self {
        Self { rows: Some(rows), observations: None, sequences: None }
    }
}

impl<'a> From<&'a Observations> for Input<'a> {
    fn from(observations: &'a Observations) -> Self {
        Self { rows: None, observations: Some(observations), sequences: None }
    }
}

impl<'a> Input<'a> {
    /// The same rows as sequences, with a row of `first` for the memory that each starts from.
    /// Without this, each row is the first of an episode.
    #[must_use]
    pub fn in_sequences(self, packing: &'a Packing, first: Tensor<2>) -> Self {
        Self { sequences: Some((packing, first)), ..self }
    }

    pub(crate) fn len(&self) -> usize {
        let of_rows = self.rows.as_ref().map(|rows| rows.dims()[0]);
        of_rows.or(self.observations.map(Observations::rows)).unwrap_or(0)
    }

    pub(crate) fn device(&self) -> Device {
        let of_rows = self.rows.as_ref().map(Tensor::device);
        of_rows.unwrap_or_else(|| self.observations().device()).without_autodiff()
    }

    pub(crate) fn observations(&self) -> &'a Observations {
        self.observations.expect("a network with an encoder runs on observations")
    }

    /// Calls `run` with the rows in the order that recurrent layers take them, and puts the rows of
    /// its first result back in the given order.
    pub(crate) fn packed<R>(
        self,
        memory_width: usize,
        device: &Device,
        run: impl FnOnce(Input<'_>) -> (Tensor<2>, R),
    ) -> (Tensor<2>, R) {
        let Some((packing, first)) = self.sequences else {
            let alone = Packing::new(&vec![1; self.len()]);
            let shape = [self.len(), memory_width];
            return run(self.in_sequences(&alone, Tensor::zeros(shape, device)));
        };
        let observations = self.observations.map(|all| all.select(&packing.given));
        let (output, rest) = run(Input {
            rows: self.rows.map(|rows| select_rows(rows, &packing.given)),
            observations: observations.as_ref(),
            sequences: Some((packing, select_rows(first, &packing.order))),
        });
        (select_rows(output, &packing.packed), rest)
    }
}

/// How rows divide into sequences, which follow each other and are not padded.
///
/// Recurrent layers take them packed: the first step of each, then the second, and so on.
#[derive(Clone, Debug)]
pub struct Packing {
    /// The sequences, longest first.
    order: Vec<usize>,
    /// How many have each step.
    pub(crate) counts: Vec<usize>,
    /// The given row for each packed one, and the reverse.
    given: Vec<usize>,
    packed: Vec<usize>,
    /// For each sequence, its last among the first states and those after each packed row.
    pub(crate) ends: Vec<usize>,
}

impl Packing {
    /// Sequences of these lengths, which may be 0.
    pub fn new(lengths: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..lengths.len()).collect();
        order.sort_by_key(|&sequence| Reverse(lengths[sequence]));
        let starts =
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
        let starts: Vec<usize> = starts.collect();

        let mut counts = Vec::new();
        let mut given = Vec::new();
        let mut ends = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &sequence)| ends[sequence] = place);
        for step in 0..lengths.iter().copied().max().unwrap_or(0) {
            let count = order.partition_point(|&sequence| lengths[sequence] > step);
            counts.push(count);
            for &sequence in &order[..count] {
                ends[sequence] = order.len() + given.len();
                given.push(starts[sequence] + step);
            }
        }
        let mut packed = vec![0; given.len()];
        given.iter().enumerate().for_each(|(place, &row)| packed[row] = place);
        Self { order, counts, given, packed, ends }
    }
}
