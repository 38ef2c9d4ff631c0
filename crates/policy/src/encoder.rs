use std::fmt::Debug;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_kernels::bytes_to_floats;
use tolman_spaces::{Batch, Layout, Leaf, Plane};

use crate::{CnnSpec, Convolver, Error, MlpSpec, Pass, Result};

/// How a prepared observation becomes one row of features, where that is more than putting its
/// fields side by side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EncoderSpec {
    /// What becomes of each of the observation's fields but an action mask, in order. The results lie side by
    /// side, and the parameters follow each other.
    Fields(Vec<FieldSpec>),
    /// A program's own network.
    Custom(CustomSpec),
}

/// What an encoder makes of one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FieldSpec {
    /// Its numbers, of which it has this many.
    Flat(usize),
    /// The features that a convolutional network finds in it.
    Cnn(CnnSpec),
    /// Nothing: it is for critics alone.
    Unread,
}

/// What a file records of a program's own encoder.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct CustomSpec {
    /// What the program calls it.
    pub name: String,
    /// For each of the observation's fields but an action mask, whether it may read it.
    pub reads: Vec<bool>,
    /// How many weights it has.
    pub parameters: usize,
    /// How many features it puts out.
    pub outputs: usize,
    /// What runs it. No file holds this.
    #[serde(skip)]
    pub code: Option<Arc<dyn Encode>>,
}

/// The code of a program's own encoder, as acting needs it.
pub trait Encode: Debug + Send + Sync {
    /// Appends the features of each prepared observation.
    fn encode(&self, weights: &[f32], prepared: &Batch, features: &mut Vec<f32>);
}

impl CustomSpec {
    /// Puts a description together.
    pub fn new(
        name: &str,
        reads: Vec<bool>,
        parameters: usize,
        outputs: usize,
        code: Arc<dyn Encode>,
    ) -> Self {
        Self { name: name.into(), reads, parameters, outputs, code: Some(code) }
    }
}

impl PartialEq for CustomSpec {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.reads, self.parameters, self.outputs)
            == (&other.name, &other.reads, other.parameters, other.outputs)
    }
}

/// The fields of prepared observations that a network can read: all but an action mask.
#[doc(hidden)]
pub fn fields(prepared: &Layout) -> impl Iterator<Item = &Leaf> + Clone {
    prepared.leaves().iter().filter(|leaf| leaf.plane != Plane::Ints)
}

impl FieldSpec {
    /// How many features come of the field.
    pub fn outputs(&self) -> usize {
        match *self {
            Self::Flat(width) => width,
            Self::Cnn(cnn) => cnn.outputs,
            Self::Unread => 0,
        }
    }

    fn fits(&self, leaf: &Leaf) -> bool {
        match self {
            Self::Flat(width) => *width == leaf.range.len(),
            Self::Cnn(cnn) => leaf.plane == Plane::Bytes && leaf.shape == cnn.image,
            Self::Unread => true,
        }
    }
}

impl EncoderSpec {
    /// Refuses sizes that cannot work. The other methods rely on this.
    pub fn check(&self) -> Result<()> {
        self.cnns().try_for_each(CnnSpec::check)
    }

    /// Its convolutional networks.
    pub fn cnns(&self) -> impl Iterator<Item = &CnnSpec> {
        let specs = if let Self::Fields(specs) = self { &specs[..] } else { &[] };
        specs
            .iter()
            .filter_map(|spec| if let FieldSpec::Cnn(cnn) = spec { Some(cnn) } else { None })
    }

    /// How many features it puts out.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Fields(specs) => {
                specs.iter().map(FieldSpec::outputs).fold(0, usize::saturating_add)
            }
            Self::Custom(custom) => custom.outputs,
        }
    }

    /// The length of the flat parameters.
    pub fn parameters(&self) -> usize {
        match self {
            Self::Fields(_) => self.cnns().map(CnnSpec::parameters).fold(0, usize::saturating_add),
            Self::Custom(custom) => custom.parameters,
        }
    }

    /// An error unless it can read prepared observations of this layout.
    pub(crate) fn expect(&self, prepared: &Layout) -> Result<()> {
        let Self::Fields(specs) = self else { return Ok(()) };
        if specs.len() == fields(prepared).count()
            && specs.iter().zip(fields(prepared)).all(|(spec, leaf)| spec.fits(leaf))
        {
            return Ok(());
        }
        Err(Error::Setting(format!("the network's encoder cannot read {}", prepared.space())))
    }
}

/// An encoder at work, with the memory that it needs.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    spec: EncoderSpec,
    divisor: f32,
    cnns: Vec<Cnn>,
    maps: Vec<f32>,
    /// Each image's last map.
    flat: Vec<f32>,
    features: Vec<f32>,
}

#[derive(Clone, Debug)]
struct Cnn {
    convolver: Convolver,
    conv_parameters: usize,
    dense: MlpSpec,
    pass: Pass,
}

impl Encoder {
    pub fn new(spec: &EncoderSpec, scale_images: bool) -> Self {
        let cnn = |spec: &CnnSpec| Cnn {
            convolver: Convolver::new(spec, scale_images),
            conv_parameters: spec.conv_parameters(),
            dense: spec.dense(),
            pass: Pass::default(),
        };
        Self {
            spec: spec.clone(),
            divisor: if scale_images { 255.0 } else { 1.0 },
            cnns: spec.cnns().map(cnn).collect(),
            maps: Vec::new(),
            flat: Vec::new(),
            features: Vec::new(),
        }
    }

    /// The features of each row.
    pub fn forward(&mut self, mut weights: &[f32], prepared: &Batch) -> Result<&[f32]> {
        self.spec.expect(prepared.layout())?;
        self.features.clear();
        let specs = match &self.spec {
            EncoderSpec::Fields(specs) => specs,
            EncoderSpec::Custom(CustomSpec { code, name, .. }) => {
                let code = code.as_ref().ok_or_else(|| Error::CustomEncoder(name.clone()))?;
                code.encode(weights, prepared, &mut self.features);
                return Ok(&self.features);
            }
        };
        let (width, mut first, mut cnns) = (self.spec.outputs(), 0, self.cnns.iter_mut());
        self.features.resize(prepared.rows() * width, 0.0);
        for (spec, leaf) in specs.iter().zip(fields(prepared.layout())) {
            let (place, range) = (first..first + spec.outputs(), leaf.range.clone());
            first = place.end;
            let inputs = (0..prepared.rows()).map(|row| prepared.row(row).planes());
            let outputs = self.features.chunks_exact_mut(width).map(|row| &mut row[place.clone()]);
            match (spec, leaf.plane) {
                (FieldSpec::Unread, _) => {}
                (FieldSpec::Flat(_), Plane::Bytes) => outputs.zip(inputs).for_each(|(out, row)| {
                    bytes_to_floats(&row.bytes[range.clone()], self.divisor, out);
                }),
                (FieldSpec::Flat(_), _) => outputs
                    .zip(inputs)
                    .for_each(|(out, row)| out.copy_from_slice(&row.floats[range.clone()])),
                (FieldSpec::Cnn(_), _) => {
                    let Cnn { convolver, conv_parameters, dense, pass } =
                        cnns.next().expect("each has its own");
                    let [of_convs, of_dense] = [*conv_parameters, dense.parameters()]
                        .map(|len| weights.split_off(..len).expect("they are all there"));
                    self.flat.clear();
                    self.maps.resize(convolver.maps_len(), 0.0);
                    for pixels in inputs.map(|row| &row.bytes[range.clone()]) {
                        self.flat.extend(convolver.forward(of_convs, pixels, &mut self.maps));
                    }
                    dense.forward(of_dense, &self.flat, pass);
                    let found = pass.layers[0].output.chunks_exact(place.len());
                    outputs.zip(found).for_each(|(out, row)| out.copy_from_slice(row));
                }
            }
        }
        Ok(&self.features)
    }
}
