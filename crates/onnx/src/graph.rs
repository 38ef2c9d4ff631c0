//! Builds a graph of operators on batches. It knows nothing of policies.

use std::iter::once;
use std::ops::Range;

use tolman_spaces::Plane;

use crate::proto::{
    self, AttributeProto, Dimension, GraphProto, NodeProto, TensorProto, TensorShapeProto,
    TensorType, TypeProto, ValueInfoProto,
};

/// The version of the operators. It is an old one, so that old runtimes and game engines have it.
pub const OPSET: i64 = 13;
/// The version of the file format that came with [`OPSET`].
pub const IR_VERSION: i64 = 7;

/// An input, a constant or a result in a [`Graph`].
#[derive(Clone, Copy)]
pub struct Tensor(usize);

/// An input or an output.
pub struct Port {
    /// Must be unique and start with a lower-case letter, which the graph's own names never do.
    pub name: String,
    pub plane: Plane,
    /// The axes after the batch's.
    pub shape: Vec<usize>,
}

/// A setting of an operator.
#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Float(f32),
    Int(i64),
    Ints(&'a [i64]),
}

/// A type that constants can have.
pub trait Number: Copy + PartialEq {
    const PLANE: Plane;

    fn bytes(self) -> impl IntoIterator<Item = u8>;
}

impl Number for f32 {
    const PLANE: Plane = Plane::Floats;

    fn bytes(self) -> impl IntoIterator<Item = u8> {
        self.to_le_bytes()
    }
}

impl Number for i64 {
    const PLANE: Plane = Plane::Ints;

    fn bytes(self) -> impl IntoIterator<Item = u8> {
        self.to_le_bytes()
    }
}

/// A graph under construction.
#[derive(Default)]
pub struct Graph {
    proto: GraphProto,
    /// The name of each [`Tensor`].
    names: Vec<String>,
}

impl Graph {
    pub fn input(&mut self, port: &Port) -> Tensor {
        self.proto.input.push(port.describe());
        self.tensor(port.name.clone())
    }

    /// Puts out `x`, which must have the port's type and number of elements. Bytes are given as
    /// floats, since TensorRT takes a cast to `uint8` only as the last operator.
    pub fn output(&mut self, port: &Port, x: Tensor) {
        let shaped = self.reshape(x, &port.shape);
        if port.plane == Plane::Bytes {
            self.cast(shaped, Plane::Bytes);
        }
        let last = self.proto.node.last_mut().expect("a node was just added");
        last.output = vec![port.name.clone()];
        self.proto.output.push(port.describe());
    }

    pub fn constant<T: Number>(&mut self, shape: &[usize], values: &[T]) -> Tensor {
        let name = self.fresh_name("Constant");
        self.proto.initializer.push(TensorProto {
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: data_type(T::PLANE),
            name: name.clone(),
            raw_data: values.iter().flat_map(|value| value.bytes()).collect(),
        });
        self.tensor(name)
    }

    pub fn vector<T: Number>(&mut self, values: &[T]) -> Tensor {
        self.constant(&[values.len()], values)
    }

    pub fn op(&mut self, op: &str, inputs: &[Tensor]) -> Tensor {
        self.op_with(op, inputs, &[])
    }

    pub fn op_with(
        &mut self,
        op: &str,
        inputs: &[Tensor],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Tensor {
        let name = self.fresh_name(op);
        self.proto.node.push(NodeProto {
            input: inputs.iter().map(|input| self.names[input.0].clone()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: op.into(),
            attribute: attributes.iter().map(|(name, value)| value.describe(name)).collect(),
        });
        self.tensor(name)
    }

    /// Applies a binary operator to `x` and a constant for each column, or one for all.
    pub fn by_column<T: Number>(&mut self, op: &str, x: Tensor, values: &[T]) -> Tensor {
        let shared = values.iter().all(|value| *value == values[0]);
        let constant = self.vector(if shared { &values[..1] } else { values });
        self.op(op, &[x, constant])
    }

    /// Holds each column within its bounds. `Clip` would take only one pair for all.
    pub fn clamp(&mut self, mut x: Tensor, lows: &[f32], highs: &[f32]) -> Tensor {
        for (op, bounds) in [("Max", lows), ("Min", highs)] {
            if bounds.iter().any(|bound| bound.is_finite()) {
                x = self.by_column(op, x, bounds);
            }
        }
        x
    }

    pub fn cast(&mut self, x: Tensor, to: Plane) -> Tensor {
        self.op_with("Cast", &[x], &[("to", Attribute::Int(data_type(to).into()))])
    }

    /// Gives each row of the batch a new shape.
    pub fn reshape(&mut self, x: Tensor, shape: &[usize]) -> Tensor {
        let sizes: Vec<_> = once(-1).chain(shape.iter().map(|&size| size as i64)).collect();
        let sizes = self.vector(&sizes);
        self.op("Reshape", &[x, sizes])
    }

    pub fn slice(&mut self, x: Tensor, axis: usize, range: Range<usize>) -> Tensor {
        let [start, end, axis] = [range.start, range.end, axis].map(|n| self.vector(&[n as i64]));
        self.op("Slice", &[x, start, end, axis])
    }

    pub fn concat(&mut self, parts: &[Tensor], axis: usize) -> Tensor {
        match parts {
            [only] => *only,
            _ => self.op_with("Concat", parts, &[("axis", Attribute::Int(axis as i64))]),
        }
    }

    pub fn finish(self, name: &str) -> GraphProto {
        GraphProto { name: name.into(), ..self.proto }
    }

    fn fresh_name(&self, kind: &str) -> String {
        format!("{kind}_{}", self.names.len())
    }

    fn tensor(&mut self, name: String) -> Tensor {
        self.names.push(name);
        Tensor(self.names.len() - 1)
    }
}

/// Hands out the columns of a matrix, from left to right.
pub struct Columns {
    matrix: Tensor,
    taken: usize,
}

impl Columns {
    pub fn of(matrix: Tensor) -> Self {
        Self { matrix, taken: 0 }
    }

    pub fn take(&mut self, graph: &mut Graph, count: usize) -> Tensor {
        self.taken += count;
        graph.slice(self.matrix, 1, self.taken - count..self.taken)
    }
}

impl Port {
    /// A port with `width` floats in each row.
    pub fn floats(name: &str, width: usize) -> Self {
        Self { name: name.into(), plane: Plane::Floats, shape: vec![width] }
    }

    fn describe(&self) -> ValueInfoProto {
        let batch = Dimension { dim_value: None, dim_param: Some("batch".into()) };
        let fixed = |&size: &usize| Dimension { dim_value: Some(size as i64), dim_param: None };
        let dim = once(batch).chain(self.shape.iter().map(fixed)).collect();
        let tensor =
            TensorType { elem_type: data_type(self.plane), shape: Some(TensorShapeProto { dim }) };
        ValueInfoProto {
            name: self.name.clone(),
            r#type: Some(TypeProto { tensor_type: Some(tensor) }),
        }
    }
}

impl Attribute<'_> {
    fn describe(self, name: &str) -> AttributeProto {
        let (r#type, f, i, ints) = match self {
            Self::Float(f) => (proto::ATTRIBUTE_FLOAT, Some(f), None, Vec::new()),
            Self::Int(i) => (proto::ATTRIBUTE_INT, None, Some(i), Vec::new()),
            Self::Ints(ints) => (proto::ATTRIBUTE_INTS, None, None, ints.to_vec()),
        };
        AttributeProto { name: name.into(), f, i, ints, r#type }
    }
}

fn data_type(plane: Plane) -> i32 {
    match plane {
        Plane::Floats => proto::FLOAT,
        Plane::Bytes => proto::UINT8,
        Plane::Ints => proto::INT64,
    }
}
