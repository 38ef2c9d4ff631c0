//! Numbers in raw memory, as NumPy and PyTorch both keep them.

use crate::error::{Fault, Result};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dtype {
    pub kind: Kind,
    /// In bytes.
    pub width: usize,
    pub big_endian: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Float,
    Signed,
    Unsigned,
}

impl Dtype {
    /// From one of NumPy's codes, such as `f4`.
    pub fn new(code: &str, big_endian: bool) -> Result<Self> {
        let kind = match code {
            "f2" | "f4" | "f8" => Kind::Float,
            "i1" | "i2" | "i4" | "i8" => Kind::Signed,
            "b1" | "u1" | "u2" | "u4" | "u8" => Kind::Unsigned,
            _ => return Err(Fault::Unsupported(format!("the NumPy type `{code}`"))),
        };
        Ok(Self { kind, width: usize::from(code.as_bytes()[1] - b'0'), big_endian })
    }

    fn decode(self, bytes: &[u8]) -> f64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match self.big_endian {
            true => bytes.iter().fold(0, append),
            false => bytes.iter().rev().fold(0, append),
        };
        let unused = 64 - 8 * self.width;
        match (self.kind, self.width) {
            (Kind::Float, 2) => half(bits),
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, _) => ((bits << unused) as i64 >> unused) as f64,
            (Kind::Unsigned, _) => bits as f64,
        }
    }
}

/// The value of an IEEE 754 binary16.
fn half(bits: u64) -> f64 {
    let fraction = (bits & 0x3ff) as f64 / 1024.0;
    let size = match (bits >> 10 & 0x1f) as i32 {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1.0 + fraction) * 2f64.powi(exponent - 15),
    };
    if bits & 0x8000 == 0 { size } else { -size }
}

/// The number of elements in an array of this shape, or `usize::MAX` if it is more.
pub fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// Where an array's elements lie in memory. Offsets and strides count elements.
pub struct View<'a> {
    pub dtype: Dtype,
    pub shape: &'a [usize],
    pub strides: &'a [usize],
    pub offset: usize,
}

impl View<'_> {
    /// The elements in row-major order, if all lie within `memory`.
    pub fn elements(&self, memory: &[u8]) -> Result<impl Iterator<Item = f64>> {
        let Self { dtype, shape, strides, offset } = *self;
        let last = shape.iter().zip(strides).fold(offset, |last, (size, &stride)| {
            last.saturating_add(size.saturating_sub(1).saturating_mul(stride))
        });
        if shape.len() != strides.len() || last >= memory.len() / dtype.width {
            return Err(Fault::Damaged(format!(
                "an array of the shape {shape:?} does not fit its {} bytes",
                memory.len()
            )));
        }
        Ok((0..element_count(shape)).map(move |mut index| {
            let mut place = offset;
            for (size, stride) in shape.iter().zip(strides).rev() {
                place += index % size * stride;
                index /= size;
            }
            dtype.decode(&memory[place * dtype.width..][..dtype.width])
        }))
    }
}
