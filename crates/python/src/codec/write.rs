//! From our planes to fresh NumPy arrays, in the types that the space names.

use std::ops::Range;

use numpy::{Element, PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tolman::spaces::{Batch, Leaf, Plane, Space};

use super::spaces::unrounded;
use super::{Codec, Node};

impl Codec {
    /// One row, as an environment takes it: a Discrete is a NumPy scalar.
    pub fn write<'py>(
        &self,
        py: Python<'py>,
        batch: &Batch,
        row: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.write_node(py, &self.root, batch, row..row + 1, None)
    }

    /// Every row, with the batch axis first.
    pub fn write_batch<'py>(&self, py: Python<'py>, batch: &Batch) -> PyResult<Bound<'py, PyAny>> {
        self.write_shaped(py, batch, &[batch.rows()])
    }

    /// Every row, arranged along `axes`, whose lengths multiply to the number of rows.
    pub fn write_shaped<'py>(
        &self,
        py: Python<'py>,
        batch: &Batch,
        axes: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        self.write_node(py, &self.root, batch, 0..batch.rows(), Some(axes))
    }

    fn write_node<'py>(
        &self,
        py: Python<'py>,
        node: &Node,
        batch: &Batch,
        rows: Range<usize>,
        axes: Option<&[usize]>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let field = |node| self.write_node(py, node, batch, rows.clone(), axes);
        let (leaf, dtype) = match node {
            Node::Leaf(index, dtype) => (&self.unshared.leaves()[*index], dtype.bind(py)),
            Node::Dict(fields) => {
                let dict = PyDict::new(py);
                fields.iter().try_for_each(|(key, node)| dict.set_item(key, field(node)?))?;
                return Ok(dict.into_any());
            }
            Node::Tuple(fields) => {
                let fields: Vec<_> = fields.iter().map(field).collect::<PyResult<_>>()?;
                return Ok(PyTuple::new(py, fields)?.into_any());
            }
        };
        let planes = batch.planes_of(rows);
        let widths = batch.layout().widths();
        if let (Space::Discrete { .. }, None) = (&leaf.space, axes) {
            return dtype.typeobj().call1((planes.ints[leaf.range.start],));
        }
        let flat = match leaf.plane {
            Plane::Floats if unrounded(leaf, 0).is_some() => {
                let rows = planes.floats.chunks_exact(widths.floats);
                let numbers = rows.flat_map(|row| row[leaf.range.clone()].iter().enumerate());
                let numbers = numbers.map(|(index, &number)| widen(leaf, index, number));
                PyArray1::from_iter(py, numbers).as_untyped().clone()
            }
            Plane::Floats => columns(py, planes.floats, widths.floats, &leaf.range),
            Plane::Bytes => columns(py, planes.bytes, widths.bytes, &leaf.range),
            Plane::Ints => columns(py, planes.ints, widths.ints, &leaf.range),
        };
        let shape = [axes.unwrap_or_default(), &leaf.shape].concat();
        let mut array = match flat.dtype().is_equiv_to(dtype) {
            true => flat.into_any(),
            false => flat.call_method1(intern!(py, "astype"), (dtype,))?,
        };
        if shape.len() != 1 {
            array = array.call_method1(intern!(py, "reshape"), (shape,))?;
        }
        Ok(array)
    }
}

/// The `f32` that is nearest to a bound may lie outside it, so it stands for the bound itself.
fn widen(leaf: &Leaf, index: usize, number: f32) -> f64 {
    let mut bounds = unrounded(leaf, index).into_iter().flat_map(<[f64; 2]>::from);
    bounds.find(|&bound| bound as f32 == number).unwrap_or(number.into())
}

fn columns<'py, T: Element + Copy>(
    py: Python<'py>,
    plane: &[T],
    width: usize,
    range: &Range<usize>,
) -> Bound<'py, numpy::PyUntypedArray> {
    let array = match range.len() == width {
        true => PyArray1::from_slice(py, plane),
        false => {
            let rows: Vec<_> = plane.chunks_exact(width).map(|row| &row[range.clone()]).collect();
            PyArray1::from_vec(py, rows.concat())
        }
    };
    array.as_untyped().clone()
}
