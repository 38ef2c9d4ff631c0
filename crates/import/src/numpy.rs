//! Pickled NumPy arrays, and the numbers and shapes that may be NumPy's or Python's.

use crate::array::{Dtype, View, element_count};
use crate::error::{Fault, Result};
use crate::pickle::Object;

const MAX_ELEMENTS: usize = 1 << 22;
const MAX_AXES: usize = 32;

pub struct Array {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

impl Array {
    /// Reads an array, or a scalar as an array without axes.
    pub fn read(object: Object<'_>) -> Result<Self> {
        let (dtype, shape, by_column, memory) = match constructor(object).as_deref() {
            Some("multiarray.scalar") => {
                let (_, arguments) = object.call()?;
                (arguments.item(0)?, Vec::new(), false, arguments.item(1)?)
            }
            Some("multiarray._reconstruct") => {
                let state = object.state()?;
                (state.item(2)?, sizes(state.item(1)?)?, state.item(3)?.bool()?, state.item(4)?)
            }
            Some("numeric._frombuffer") => {
                let (_, arguments) = object.call()?;
                let by_column = match arguments.item(3)?.text()? {
                    "C" => false,
                    "F" => true,
                    order => return Err(Fault::Unsupported(format!("the array order `{order}`"))),
                };
                (arguments.item(1)?, sizes(arguments.item(2)?)?, by_column, arguments.item(0)?)
            }
            _ => return Err(object.unexpected("a NumPy array")),
        };
        check_elements(element_count(&shape))?;
        let code = dtype.call()?.1.item(0)?.text()?;
        let order = dtype.state()?.item(1)?.text()?;
        let dtype = Dtype::new(code, order == ">")?;
        let strides: Vec<_> = (0..shape.len())
            .map(|axis| element_count(if by_column { &shape[..axis] } else { &shape[axis + 1..] }))
            .collect();
        let view = View { dtype, shape: &shape, strides: &strides, offset: 0 };
        let values = view.elements(memory.bytes()?)?.collect();
        Ok(Self { dtype, shape, values })
    }
}

pub fn check_elements(count: usize) -> Result<()> {
    if count > MAX_ELEMENTS {
        return Err(Fault::TooLarge(format!("a space or array has over {MAX_ELEMENTS} elements")));
    }
    Ok(())
}

/// The function that rebuilds a NumPy object, without the package, which NumPy 2 renamed.
fn constructor(object: Object<'_>) -> Option<String> {
    let name = object.call().ok()?.0.name();
    name.strip_prefix("numpy.core.").or(name.strip_prefix("numpy._core.")).map(String::from)
}

pub fn number(object: Object<'_>) -> Result<f64> {
    match constructor(object).as_deref() {
        Some("multiarray.scalar") => Ok(Array::read(object)?.values[0]),
        _ => object.number(),
    }
}

pub fn to_size(number: f64) -> Result<usize> {
    if number >= 0.0 && number.fract() == 0.0 {
        return Ok(number as usize);
    }
    Err(Fault::Damaged(format!("{number:?} stands where a size belongs")))
}

pub fn size(object: Object<'_>) -> Result<usize> {
    to_size(number(object)?)
}

/// A tuple with a size for each axis.
pub fn sizes(object: Object<'_>) -> Result<Vec<usize>> {
    let items = object.items()?;
    if items.len() > MAX_AXES {
        return Err(Fault::TooLarge(format!("an array has over {MAX_AXES} axes")));
    }
    items.map(size).collect()
}
