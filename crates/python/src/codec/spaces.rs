use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use tolman::spaces::{Layout, Leaf, Plane, Space};

use super::Node;
use crate::error::OrRaise;

/// Far past what a layout allows, and far short of the stack's end.
const MAX_DEPTH: usize = 64;

const SEQUENCE: &str = "a Sequence space needs a greatest length: wrap the environment in \
    tolman.common.wrappers.PadSequences(env, max_length), or set env_kwargs.max_sequence_length";

/// `leaves` counts the arrays that came before, in a layout's order.
pub(super) fn from_gymnasium(
    space: &Bound<'_, PyAny>,
    leaves: &mut usize,
    depth: usize,
) -> PyResult<(Space, Node)> {
    let spaces = space.py().import("gymnasium.spaces")?;
    let is = |class| space.is_instance(&spaces.getattr(class)?);
    if depth > MAX_DEPTH {
        return Err(PyValueError::new_err("the space nests too deeply"));
    }
    if is("Dict")? {
        let mut fields = Vec::new();
        for item in space.call_method0("items")?.try_iter()? {
            let (key, field): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item?.extract()?;
            let not_text =
                |_| PyTypeError::new_err(format!("a Dict space's key must be a str, not {key}"));
            fields.push((key.extract::<String>().map_err(not_text)?, field));
        }
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let mut ours = Vec::new();
        let mut nodes = Vec::new();
        for (key, field) in fields {
            let (field, node) = from_gymnasium(&field, leaves, depth + 1)?;
            nodes.push((PyString::intern(space.py(), &key).unbind(), node));
            ours.push((key, field));
        }
        return Ok((Space::dict(ours), Node::Dict(nodes)));
    }
    if is("Tuple")? {
        let fields = space.try_iter()?.map(|field| from_gymnasium(&field?, leaves, depth + 1));
        let (ours, nodes): (Vec<_>, _) = fields.collect::<PyResult<_>>()?;
        return Ok((Space::Tuple(ours), Node::Tuple(nodes)));
    }

    let shape = || space.getattr("shape")?.extract::<Vec<usize>>();
    let flat = |name| space.getattr(name)?.call_method0("ravel")?.call_method0("tolist");
    let dtype = || PyResult::Ok(space.getattr("dtype")?.cast_into::<PyArrayDescr>()?);
    let ours = if is("Box")? {
        let plane = match dtype().map(|dtype| (dtype.kind(), dtype.itemsize()))? {
            (b'f', _) => Plane::Floats,
            (b'u' | b'b', 1) => Plane::Bytes,
            _ => Plane::Ints,
        };
        let (low, high): (Vec<f64>, Vec<f64>) = (flat("low")?.extract()?, flat("high")?.extract()?);
        match plane {
            Plane::Floats => Space::box_of_f64(&shape()?, &low, &high),
            _ => Space::new_box(plane, &shape()?, &low, &high),
        }
    } else if is("Discrete")? {
        Space::discrete_from(space.getattr("start")?.extract()?, space.getattr("n")?.extract()?)
    } else if is("MultiDiscrete")? {
        let counts = flat("nvec")?.extract()?;
        let starts = flat("start")?.extract()?;
        Space::MultiDiscrete { shape: shape()?, counts, starts }
    } else if is("MultiBinary")? {
        Space::multi_binary(&shape()?)
    } else if is("Sequence")? {
        return Err(PyTypeError::new_err(SEQUENCE));
    } else {
        return Err(PyTypeError::new_err(format!(
            "a space of the type {} is not supported: use Gymnasium's Box, Discrete, \
             MultiDiscrete, MultiBinary, Dict or Tuple",
            space.get_type().fully_qualified_name()?
        )));
    };
    *leaves += 1;
    Ok((ours, Node::Leaf(*leaves - 1, dtype()?.unbind())))
}

pub(super) fn to_gymnasium<'py>(py: Python<'py>, space: &Space) -> PyResult<Bound<'py, PyAny>> {
    let spaces = py.import("gymnasium.spaces")?;
    match space {
        Space::Dict(fields) => {
            let dict = PyDict::new(py);
            for (key, field) in fields {
                dict.set_item(key, to_gymnasium(py, field)?)?;
            }
            spaces.call_method1("Dict", (dict,))
        }
        Space::Tuple(fields) => {
            let fields = fields.iter().map(|field| to_gymnasium(py, field));
            spaces.call_method1("Tuple", (fields.collect::<PyResult<Vec<_>>>()?,))
        }
        Space::Discrete { n, start } => {
            spaces.call_method("Discrete", (n,), Some(&[("start", start)].into_py_dict(py)?))
        }
        Space::MultiDiscrete { shape, counts, starts } => {
            let counts = PyArray1::from_iter(py, counts.iter().map(|&count| count as i64));
            let starts = PyArray1::from_slice(py, starts).reshape(&shape[..])?;
            let keywords = [("start", starts)].into_py_dict(py)?;
            spaces.call_method("MultiDiscrete", (counts.reshape(&shape[..])?,), Some(&keywords))
        }
        // Gymnasium tells a length from a shape of one axis.
        Space::MultiBinary { shape } => match shape[..] {
            [length] => spaces.call_method1("MultiBinary", (length,)),
            _ => spaces.call_method1("MultiBinary", (shape,)),
        },
        _ => {
            let layout = Layout::new(space).or_raise()?;
            let leaf = &layout.leaves()[0];
            let elements = 0..leaf.range.len();
            let unrounded: Option<Vec<_>> =
                elements.clone().map(|index| unrounded(leaf, index)).collect();
            let is_f64 = unrounded.is_some();
            let bounds =
                unrounded.unwrap_or_else(|| elements.map(|index| leaf.bounds(index)).collect());
            let (low, high): (Vec<_>, Vec<_>) = bounds.into_iter().unzip();
            let array = |bounds: Vec<f64>| match leaf.plane {
                Plane::Floats if is_f64 => PyArray1::from_vec(py, bounds).into_any(),
                Plane::Floats => {
                    PyArray1::from_iter(py, bounds.iter().map(|&x| x as f32)).into_any()
                }
                Plane::Bytes => PyArray1::from_iter(py, bounds.iter().map(|&x| x as u8)).into_any(),
                Plane::Ints => PyArray1::from_iter(py, bounds.iter().map(|&x| x as i64)).into_any(),
            };
            let shaped = |bounds| array(bounds).call_method1("reshape", (&leaf.shape,));
            let low = shaped(low)?;
            let high = shaped(high)?;
            spaces.call_method1("Box", (&low, high, py.None(), low.getattr("dtype")?))
        }
    }
}

/// The bounds of an element of a float64 Box, if `f32` cannot hold all of that Box's.
pub(super) fn unrounded(leaf: &Leaf, index: usize) -> Option<(f64, f64)> {
    let Space::Box(space) = &leaf.space else { return None };
    space.unrounded_bounds(index)
}
