//! A state dict as `torch.save` writes it: a zip since PyTorch 1.6, and a run of pickles before.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::archive::{Archive, Budget};
use crate::array::{Dtype, View, element_count};
use crate::error::{Fault, Result};
use crate::numpy::{size, sizes};
use crate::pickle::{Object, Pickle};

pub struct Tensor {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f32>,
}

pub type Tensors = BTreeMap<String, Tensor>;

/// Reads the tensors that `wanted` picks by name. It may also refuse a name.
pub fn read(
    mut file: &[u8],
    budget: &Budget,
    wanted: impl Fn(&str) -> Result<bool>,
) -> Result<Tensors> {
    if file.starts_with(b"PK") {
        let mut archive = Archive::open(file, "data.pkl", budget)?;
        if archive.has("byteorder") && archive.read("byteorder")? != b"little" {
            return Err(Fault::Unsupported("big-endian tensors".into()));
        }
        let pickle = archive.read("data.pkl")?;
        let storage = |key: &str| archive.read(&format!("data/{key}")).map(Cow::from);
        return gather(Pickle::read(&mut &pickle[..])?.root(), budget, wanted, storage);
    }
    // A magic number, a version and a description of the system come first.
    for _ in 0..3 {
        Pickle::read(&mut file)?;
    }
    let pickle = Pickle::read(&mut file)?;
    let storages = legacy_storages(pickle.root(), file)?;
    gather(pickle.root(), budget, wanted, |key| {
        storages.get(key).map(|&bytes| bytes.into()).ok_or_else(|| no_storage(key))
    })
}

fn gather<'a>(
    state_dict: Object<'_>,
    budget: &Budget,
    wanted: impl Fn(&str) -> Result<bool>,
    mut storage: impl FnMut(&str) -> Result<Cow<'a, [u8]>>,
) -> Result<Tensors> {
    let mut tensors = Tensors::new();
    let mut storages = BTreeMap::new();
    for (name, tensor) in state_dict.entries()? {
        let name = name.text()?;
        if !wanted(name)? {
            continue;
        }
        let Record { key, dtype, offset, shape, strides } = Record::read(tensor)?;
        if !storages.contains_key(key) {
            storages.insert(key, storage(key)?);
        }
        // A stride of 0 can make a huge tensor of a tiny storage.
        budget.spend(element_count(&shape).saturating_mul(size_of::<f32>()) as u64)?;
        let view = View { dtype, shape: &shape, strides: &strides, offset };
        let elements = view.elements(&storages[key]).map_err(|fault| fault.within(name))?;
        let values = elements.map(|x| x as f32).collect();
        tensors.insert(name.into(), Tensor { shape, values });
    }
    Ok(tensors)
}

/// A pickled tensor, which is a view of the storage named `key`.
struct Record<'a> {
    key: &'a str,
    dtype: Dtype,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl<'a> Record<'a> {
    fn read(tensor: Object<'a>) -> Result<Self> {
        let (_, arguments) = tensor.call()?;
        // A seventh argument would mark the values as negated or conjugated.
        if !tensor.is_call_of("torch._utils._rebuild_tensor_v2") || arguments.items()?.len() != 6 {
            return Err(Fault::Unsupported(format!("a special tensor, `{}`", tensor.name())));
        }
        // The storage also names its device, which makes no difference to its bytes.
        let storage = arguments.item(0)?.persistent_id()?;
        let code = match storage.item(1)?.name().replace(".cuda.", ".").as_str() {
            "torch.HalfStorage" => "f2",
            "torch.FloatStorage" => "f4",
            "torch.DoubleStorage" => "f8",
            "torch.LongStorage" => "i8",
            other => return Err(Fault::Unsupported(format!("tensors of the type `{other}`"))),
        };
        Ok(Self {
            key: storage.item(2)?.text()?,
            dtype: Dtype::new(code, false)?,
            offset: size(arguments.item(1)?)?,
            shape: sizes(arguments.item(2)?)?,
            strides: sizes(arguments.item(3)?)?,
        })
    }
}

/// Splits what follows the state dict: a list of keys, then each storage's length and elements.
fn legacy_storages<'a>(
    state_dict: Object<'_>,
    mut rest: &'a [u8],
) -> Result<BTreeMap<String, &'a [u8]>> {
    let mut widths = BTreeMap::new();
    for (_, tensor) in state_dict.entries()? {
        let record = Record::read(tensor)?;
        widths.insert(record.key, record.dtype.width);
    }
    let mut storages = BTreeMap::new();
    for key in Pickle::read(&mut rest)?.root().items()? {
        let key = key.text()?;
        let storage = widths.get(key).and_then(|&width| {
            let (length, after) = rest.split_first_chunk()?;
            rest = after;
            let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
            rest.split_off(..length.checked_mul(width)?)
        });
        storages.insert(key.into(), storage.ok_or_else(|| no_storage(key))?);
    }
    Ok(storages)
}

fn no_storage(key: &str) -> Fault {
    Fault::Damaged(format!("the storage `{key}` is missing or cut short"))
}
