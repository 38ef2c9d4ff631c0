//! Where the numbers of one of Tolman's arrays lie in a tensor of PyTorch's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::array::element_count;
use crate::error::{Fault, Result};
use crate::torch::{Tensor, Tensors};

/// The axes of each of a model's arrays of weights, by Tolman's names.
pub type Shapes = BTreeMap<String, Vec<usize>>;

/// How the arrays of a traced feature extractor come of its module's tensors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extractor {
    /// For each array that has a tensor, under what follows `encoder.` in its name.
    pub arrays: BTreeMap<String, View>,
    /// The names of all of the module's parameters, whether or not it uses them.
    pub parameters: Vec<String>,
}

/// An array as a strided view of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct View {
    /// The tensor's name within its module.
    pub tensor: String,
    /// The tensor's axes.
    pub shape: Vec<usize>,
    /// Where the array's first number lies in it.
    pub offset: usize,
    /// The step along each of the array's axes.
    pub strides: Vec<usize>,
}

/// Some columns of an array, whose last axis has the columns, and the tensor that holds them.
#[derive(Clone, Debug)]
pub struct Link {
    /// The tensor's names, of which a shared module's has several.
    pub names: Vec<String>,
    pub shape: Vec<usize>,
    /// A number lies in the tensor at the sum of its row's and its column's place.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    pub first_column: usize,
}

impl Link {
    /// For an array with these axes that is a view of the tensor.
    pub fn strided(
        names: Vec<String>,
        shape: &[usize],
        axes: &[usize],
        offset: usize,
        strides: &[usize],
    ) -> Self {
        let places = |axes: &[usize], strides: &[usize], first| {
            axes.iter().zip(strides).fold(vec![first], |places: Vec<usize>, (&size, &stride)| {
                let along = |&place: &usize| {
                    (0..size).map(move |i| place.saturating_add(i.saturating_mul(stride)))
                };
                places.iter().flat_map(along).collect()
            })
        };
        let last = axes.len().min(strides.len()).saturating_sub(1);
        let rows = places(&axes[..last], strides, offset);
        let columns = places(&axes[last..], &strides[last..], 0);
        Self { names, shape: shape.into(), rows, columns, first_column: 0 }
    }

    /// For an array that lies as its tensor does.
    pub fn alike(name: &str, shape: &[usize]) -> Self {
        Self::strided(vec![name.into()], shape, &[element_count(shape)], 0, &[1])
    }

    /// Its tensor, if that is there. One of another shape is an error.
    pub fn find<'a>(&self, tensors: &'a Tensors) -> Result<Option<&'a Tensor>> {
        let found = self.names.iter().find_map(|name| tensors.get_key_value(name));
        match found {
            Some((name, Tensor { shape, .. })) if *shape != self.shape => Err(Fault::Damaged(
                format!("`{name}` has the shape {shape:?}, not {:?}", self.shape),
            )),
            _ => Ok(found.map(|(_, tensor)| tensor)),
        }
    }

    /// Each number's index in an array of `len` numbers, and in the tensor.
    fn pairs(&self, len: usize) -> impl Iterator<Item = (usize, usize)> {
        let width = len / self.rows.len();
        self.rows.iter().enumerate().flat_map(move |(row, start)| {
            let ours = row * width + self.first_column..;
            ours.zip(self.columns.iter().map(move |column| start + column))
        })
    }

    /// Whether every place lies within an array of `len` numbers, and within the tensor.
    pub fn fits(&self, len: usize) -> bool {
        let [row, column] = [&self.rows, &self.columns].map(|all| all.iter().max().copied());
        let width = len.checked_div(self.rows.len()).unwrap_or(0);
        self.first_column + self.columns.len() <= width
            && row.zip(column).is_some_and(|(row, column)| {
                row.saturating_add(column) < element_count(&self.shape)
            })
    }

    pub fn take(&self, tensor: &[f32], array: &mut [f32]) {
        self.pairs(array.len()).for_each(|(ours, theirs)| array[ours] = tensor[theirs]);
    }

    pub fn give(&self, array: &[f32], tensor: &mut [f32]) {
        self.pairs(array.len()).for_each(|(ours, theirs)| tensor[theirs] = array[ours]);
    }
}
