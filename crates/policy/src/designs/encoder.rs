use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_spaces::Batch;

use crate::{CnnSpec, Error, Graph, Op, Result, Shape};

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
pub trait Encode: Any + Debug + Send + Sync {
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

impl FieldSpec {
    /// Adds the steps for each field in turn. Then it puts the results of the steps `parts` and
    /// theirs side by side.
    pub fn add_all(fields: &[Self], graph: &mut Graph, mut parts: Vec<usize>) -> Result<()> {
        let mut cnns = 0..;
        for (index, field) in fields.iter().enumerate() {
            parts.push(match *field {
                Self::Flat(width) => {
                    graph.add("", Op::Field { index, shape: Shape::Row(width) }, &[])?
                }
                Self::Cnn(cnn) => {
                    let number = cnns.next().expect("they do not end");
                    cnn.add_to(graph, &format!("encoder.cnn{number}"), index)?
                }
                Self::Unread => continue,
            });
        }
        if parts != [graph.last()] {
            graph.add("", Op::Concat, &parts)?;
        }
        Ok(())
    }
}

impl TryFrom<EncoderSpec> for Graph {
    type Error = Error;

    fn try_from(encoder: EncoderSpec) -> Result<Self> {
        let mut graph = Self::default();
        match encoder {
            EncoderSpec::Custom(custom) => _ = graph.add("encoder", Op::Custom(custom), &[])?,
            EncoderSpec::Fields(fields) => FieldSpec::add_all(&fields, &mut graph, Vec::new())?,
        }
        Ok(graph)
    }
}
