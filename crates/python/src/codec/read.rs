//! From whatever an environment returns to our planes.

use numpy::{
    Element, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyFloat, PyMapping, PyTuple};
use tolman::spaces::{Batch, Leaf, Plane, ValueMut};

use super::offsets::Offsets;
use super::{Codec, Node};
use crate::error::{OrRaise, unless_refused};

impl Codec {
    /// Reads one value. `what` names it in errors.
    pub fn read(
        &self,
        value: &Bound<'_, PyAny>,
        mut out: ValueMut<'_>,
        what: &str,
    ) -> PyResult<()> {
        self.each_array(&self.root, value, what, &mut |array| {
            array.expect(alike(array.shape(), &array.leaf.shape), &[])?;
            array.copy(0, out.reborrow())
        })
    }

    /// Reads as many values as `out` has rows, from arrays with the batch axis first.
    pub fn read_batch(
        &self,
        values: &Bound<'_, PyAny>,
        out: &mut Batch,
        what: &str,
    ) -> PyResult<()> {
        self.each_array(&self.root, values, what, &mut |array| {
            array.expect(array.rows() == Some(out.rows()), &[out.rows()])?;
            (0..out.rows()).try_for_each(|row| array.copy(row, out.row_mut(row)))
        })
    }

    /// Reads observations that are each one value or a batch. Also returns the batch axis, if any.
    pub fn read_frames(&self, frames: &[Bound<'_, PyAny>]) -> PyResult<(Vec<Batch>, Vec<usize>)> {
        let read = frames.iter().map(|frame| self.read_either(frame, "the observation"));
        let (frames, rows): (Vec<_>, Vec<_>) = read.collect::<PyResult<_>>()?;
        if rows.contains(&Some(0)) {
            return Err(PyValueError::new_err("the batch of observations is empty"));
        }
        Ok((frames, rows.into_iter().flatten().take(1).collect()))
    }

    fn read_either(
        &self,
        values: &Bound<'_, PyAny>,
        what: &str,
    ) -> PyResult<(Batch, Option<usize>)> {
        let mut rows = None;
        self.each_array(&self.root, values, what, &mut |array| {
            let shape = array.shape();
            let own = &array.leaf.shape[..];
            let is_batch =
                shape.get(1..) == Some(own) || (shape.len() > own.len() && !alike(shape, own));
            rows.get_or_insert(array.rows().filter(|_| is_batch));
            Ok(())
        })?;
        let rows = rows.flatten();
        let mut batch = Batch::try_new(&self.layout, rows.unwrap_or(1)).or_raise()?;
        match rows {
            Some(_) => self.read_batch(values, &mut batch, what)?,
            None => self.read(values, batch.row_mut(0), what)?,
        }
        Ok((batch, rows))
    }

    fn each_array(
        &self,
        node: &Node,
        value: &Bound<'_, PyAny>,
        what: &str,
        visit: &mut dyn FnMut(&Array<'_, '_>) -> PyResult<()>,
    ) -> PyResult<()> {
        let misfit = |needed: &str, field: &Node| {
            let found = value.get_type().name()?;
            let path = &self.first_leaf(field).path;
            Err(PyValueError::new_err(format!(
                "{what} has no `{path}`: found a {found}, but its space needs {needed}"
            )))
        };
        match node {
            Node::Leaf(index, _) => {
                let leaf = &self.layout.leaves()[*index];
                let Some(numbers) = unless_refused(value.py(), Numbers::of(value))? else {
                    let name = name(what, leaf);
                    let found = value.get_type().name()?;
                    return Err(PyTypeError::new_err(format!(
                        "{name} is not an array of numbers (its type is {found})"
                    )));
                };
                visit(&Array { numbers, leaf, what, offsets: self.offsets.as_ref() })
            }
            Node::Dict(fields) => fields.iter().try_for_each(|(key, field)| {
                let item = value
                    .cast::<PyMapping>()
                    .map_err(PyErr::from)
                    .and_then(|dict| dict.get_item(key));
                match unless_refused(value.py(), item)? {
                    Some(item) => self.each_array(field, &item, what, visit),
                    None => {
                        misfit(&format!("a dict with the key {:?}", key.to_cow(value.py())?), field)
                    }
                }
            }),
            Node::Tuple(fields)
                if unless_refused(value.py(), value.len())? != Some(fields.len()) =>
            {
                misfit(&format!("a tuple of {}", fields.len()), node)
            }
            Node::Tuple(fields) => (fields.iter().enumerate()).try_for_each(|(index, field)| {
                self.each_array(field, &value.get_item(index)?, what, visit)
            }),
        }
    }

    fn first_leaf(&self, node: &Node) -> &Leaf {
        match node {
            Node::Leaf(index, _) => &self.layout.leaves()[*index],
            Node::Dict(fields) => self.first_leaf(&fields[0].1),
            Node::Tuple(fields) => self.first_leaf(&fields[0]),
        }
    }

    /// Reads a number, which may also come as an array of one element.
    pub fn number(value: &Bound<'_, PyAny>, what: &str) -> PyResult<f64> {
        match Self::if_number(value)? {
            Some(number) => Ok(number),
            None => Err(PyTypeError::new_err(format!(
                "{what} is {}, but must be one number",
                value.repr()?.to_cow()?
            ))),
        }
    }

    /// The same for a value that may well be something else.
    pub fn if_number(value: &Bound<'_, PyAny>) -> PyResult<Option<f64>> {
        if let Ok(float) = value.cast::<PyFloat>() {
            return Ok(Some(float.value()));
        }
        let item = match value.cast::<PyUntypedArray>() {
            Ok(array) => array.call_method0("item").and_then(|item| item.extract()),
            Err(_) => value.extract(),
        };
        unless_refused(value.py(), item)
    }
}

/// Whether two shapes differ only in axes of length 1, so that no element can be misplaced.
fn alike(a: &[usize], b: &[usize]) -> bool {
    a.iter().filter(|&&size| size != 1).eq(b.iter().filter(|&&size| size != 1))
}

fn name(what: &str, leaf: &Leaf) -> String {
    if leaf.path.is_empty() { what.into() } else { format!("`{}` of {what}", leaf.path) }
}

/// A row-major array of a type that needs no further help from NumPy.
enum Numbers<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F64(PyReadonlyArrayDyn<'py, f64>),
    U8(PyReadonlyArrayDyn<'py, u8>),
    I64(PyReadonlyArrayDyn<'py, i64>),
}

impl<'py> Numbers<'py> {
    fn of(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Some(numbers) = Self::as_it_is(value) {
            return Ok(numbers);
        }
        let array = value.py().import("numpy")?.call_method1("asarray", (value,))?;
        let dtype = array.cast::<PyUntypedArray>()?.dtype();
        let wanted = match (dtype.kind(), dtype.itemsize()) {
            (b'u' | b'b', 1) => "uint8",
            // A row of a DataFrame whose columns differ in type holds objects.
            (b'u' | b'i' | b'f' | b'O', _) if !value.is_none() => "float64",
            _ => return Err(PyTypeError::new_err("it holds no numbers")),
        };
        let order = [("order", "C")].into_py_dict(value.py())?;
        let copy = array.call_method("astype", (wanted,), Some(&order))?;
        Self::as_it_is(&copy).ok_or_else(|| PyTypeError::new_err("NumPy cannot convert it"))
    }

    fn as_it_is(value: &Bound<'py, PyAny>) -> Option<Self> {
        fn typed<'py, T: Element>(value: &Bound<'py, PyAny>) -> Option<PyReadonlyArrayDyn<'py, T>> {
            let array = value.cast::<PyArrayDyn<T>>().ok()?.try_readonly().ok()?;
            (array.is_c_contiguous() && array.as_slice().is_ok()).then_some(array)
        }
        (typed(value).map(Self::F32))
            .or_else(|| typed(value).map(Self::F64))
            .or_else(|| typed(value).map(Self::U8))
            .or_else(|| typed(value).map(Self::I64))
    }
}

/// The numbers that were given for a leaf.
struct Array<'a, 'py> {
    numbers: Numbers<'py>,
    leaf: &'a Leaf,
    what: &'a str,
    offsets: Option<&'a Offsets>,
}

impl Array<'_, '_> {
    fn shape(&self) -> &[usize] {
        match &self.numbers {
            Numbers::F32(array) => array.shape(),
            Numbers::F64(array) => array.shape(),
            Numbers::U8(array) => array.shape(),
            Numbers::I64(array) => array.shape(),
        }
    }

    /// How many values it holds, if it can be a batch.
    fn rows(&self) -> Option<usize> {
        let (&rows, shape) = self.shape().split_first()?;
        alike(shape, &self.leaf.shape).then_some(rows)
    }

    fn expect(&self, fits: bool, batch_axis: &[usize]) -> PyResult<()> {
        if fits {
            return Ok(());
        }
        Python::attach(|py| {
            let found = PyTuple::new(py, self.shape())?;
            let needed = PyTuple::new(py, [batch_axis, &self.leaf.shape].concat())?;
            let name = name(self.what, self.leaf);
            Err(PyValueError::new_err(format!(
                "{name} has the shape {found}, but its space needs {needed}"
            )))
        })
    }

    fn copy(&self, row: usize, out: ValueMut<'_>) -> PyResult<()> {
        let place = self.leaf.range.clone();
        let width = self.leaf.range.len();
        let span = row * width..(row + 1) * width;
        match (&self.numbers, self.leaf.plane) {
            (Numbers::F32(array), Plane::Floats) => {
                out.into_planes().floats[place].copy_from_slice(&array.as_slice()?[span])
            }
            (Numbers::U8(array), Plane::Bytes) => {
                out.into_planes().bytes[place].copy_from_slice(&array.as_slice()?[span])
            }
            (Numbers::F32(array), _) => {
                self.convert(array.as_slice()?[span].iter().map(|&x| x.into()), out)?
            }
            (Numbers::F64(array), _) => {
                self.convert(array.as_slice()?[span].iter().copied(), out)?
            }
            (Numbers::U8(array), _) => {
                self.convert(array.as_slice()?[span].iter().map(|&x| x.into()), out)?
            }
            (Numbers::I64(array), _) => {
                self.convert(array.as_slice()?[span].iter().map(|&x| x as f64), out)?
            }
        }
        Ok(())
    }

    fn convert(&self, numbers: impl Iterator<Item = f64>, mut out: ValueMut<'_>) -> PyResult<()> {
        for (index, number) in numbers.enumerate() {
            out.set_element(self.leaf, index, number);
            if self.leaf.plane != Plane::Floats && out.view().element(self.leaf, index) != number {
                let name = name(self.what, self.leaf);
                let space = &self.leaf.space;
                return Err(PyValueError::new_err(format!(
                    "{name} holds {number}, which {space} cannot"
                )));
            }
            if let Some((least, most)) =
                self.offsets.and_then(|all| all.note(self.leaf, index, number))
            {
                return Err(PyValueError::new_err(format!(
                    "element {index} of {} moves only between {least} and {most}, which float32 cannot tell \
                     apart. Subtract its offset in the environment, or return it as float32 if it does not matter",
                    name(self.what, self.leaf)
                )));
            }
        }
        Ok(())
    }
}
