//! What `torch.save` writes: a zip since PyTorch 1.6, and a run of pickles before.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::archive::{Archive, Budget};
use crate::array::{Dtype, View, element_count};
use crate::error::{Fault, Result};
use crate::numpy::{size, sizes};
use crate::pickle::{Object, Pickle};

/// An array of numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its axes.
    pub shape: Vec<usize>,
    /// Its numbers in row-major order, as many as the axes make.
    pub values: Vec<f32>,
}

impl Tensor {
    pub(crate) fn zeros(shape: &[usize]) -> Self {
        Self { shape: shape.into(), values: vec![0.0; element_count(shape)] }
    }
}

/// Tensors by name.
pub type Tensors = BTreeMap<String, Tensor>;

/// Reads the tensor that an object of the file stands for.
pub type ReadTensor<'a> = dyn FnMut(Object<'_>) -> Result<Tensor> + 'a;

/// Shows `read` what was saved.
pub fn read<T>(
    mut file: &[u8],
    budget: &Budget,
    read: impl FnOnce(Object<'_>, &mut ReadTensor<'_>) -> Result<T>,
) -> Result<T> {
    if file.starts_with(b"PK") {
        let mut archive = Archive::open(file, "data.pkl", budget)?;
        if archive.has("byteorder") && archive.read("byteorder")? != b"little" {
            return Err(Fault::Unsupported("big-endian tensors".into()));
        }
        let pickle = archive.read("data.pkl")?;
        let storage = |key: &str| archive.read(&format!("data/{key}")).map(Cow::from);
        return read(Pickle::read(&mut &pickle[..])?.root(), &mut reader(budget, storage));
    }
    // A magic number, a version and a description of the system come first.
    for _ in 0..3 {
        Pickle::read(&mut file)?;
    }
    let pickle = Pickle::read(&mut file)?;
    let storages = legacy_storages(&pickle, file)?;
    let storage =
        |key: &str| storages.get(key).map(|&bytes| bytes.into()).ok_or_else(|| no_storage(key));
    read(pickle.root(), &mut reader(budget, storage))
}

/// The tensors of a state dict, and their names in its order. A tensor that a shared module gives
/// several names is listed under the first.
pub fn state_dict(file: &[u8], budget: &Budget) -> Result<(Tensors, Vec<String>)> {
    read(file, budget, |root, read| {
        let (mut tensors, mut order, mut seen) = (Tensors::new(), Vec::new(), BTreeSet::new());
        for (name, tensor) in root.entries()?.filter(|(_, tensor)| !tensor.is_none()) {
            let name = name.text()?;
            let Record { key, offset, .. } = Record::read(tensor)?;
            order.extend(seen.insert((key, offset)).then(|| name.to_owned()));
            tensors.insert(name.into(), read(tensor).map_err(|fault| fault.within(name))?);
        }
        Ok((tensors, order))
    })
}

fn reader<'a>(
    budget: &Budget,
    mut storage: impl FnMut(&str) -> Result<Cow<'a, [u8]>>,
) -> impl FnMut(Object<'_>) -> Result<Tensor> {
    let mut storages = BTreeMap::new();
    move |tensor| {
        let Record { key, dtype, offset, shape, strides } = Record::read(tensor)?;
        if !storages.contains_key(key) {
            storages.insert(key.to_owned(), storage(key)?);
        }
        // A stride of 0 can make a huge tensor of a tiny storage.
        budget.spend(element_count(&shape).saturating_mul(size_of::<f32>()) as u64)?;
        let view = View { dtype, shape: &shape, strides: &strides, offset };
        let values = view.elements(&storages[key])?.map(|x| x as f32).collect();
        Ok(Tensor { shape, values })
    }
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
            "torch.IntStorage" => "i4",
            "torch.BoolStorage" | "torch.ByteStorage" => "u1",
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

/// Splits what follows the pickle that was `saved`: a list of keys, then each storage's length and elements.
fn legacy_storages<'a>(
    saved: &Pickle<'_>,
    mut rest: &'a [u8],
) -> Result<BTreeMap<String, &'a [u8]>> {
    let mut widths = BTreeMap::new();
    for record in saved.objects().filter_map(|object| Record::read(object).ok()) {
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
