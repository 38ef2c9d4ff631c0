//! The fourth stage: from features to the logits, means or action values of a [`Network`].

use tolman_kernels::{Activation, Dense, LayerNorm};
use tolman_policy::{Head, MlpSpec, Network, Support};

use crate::Error;
use crate::graph::{Attribute, Graph, Tensor};

/// Runs the layers and the head. Each row of the result begins with the distribution's parameters.
pub fn forward(graph: &mut Graph, network: &Network, features: Tensor) -> Result<Tensor, Error> {
    let [_, _, of_layers, _] = network.parts();
    let x = mlp(graph, features, &network.spec().mlp, of_layers);
    Ok(match network.spec().head {
        Head::Sde { clip_mean: Some(limit), .. } => graph.clamp(x, &[-limit], &[limit]),
        Head::Values { support: Some(support), .. } => {
            expectations(graph, x, support, network.distribution().head_width())
        }
        Head::Independent { .. }
        | Head::Sde { clip_mean: None, .. }
        | Head::MeanAndStd
        | Head::Deterministic
        | Head::Mode { .. }
        | Head::Values { support: None, .. } => x,
        head => return Err(Error::Unsupported(format!("the head {head:?}"))),
    })
}

/// Runs a stack of dense layers.
pub fn mlp(graph: &mut Graph, mut x: Tensor, spec: &MlpSpec, mut parameters: &[f32]) -> Tensor {
    for layer in spec.layers() {
        let own = parameters.split_off(..layer.parameters()).expect("a parameter per weight");
        let (of_dense, of_norm) = own.split_at(layer.dense.parameters());
        x = dense(graph, x, layer.dense, of_dense);
        if let Some(norm) = layer.norm {
            x = layer_norm(graph, x, norm, of_norm);
        }
        if let Some(activation) = layer.activation {
            x = activate(graph, x, activation);
        }
    }
    x
}

/// Applies one layer's weights and bias.
pub fn dense(graph: &mut Graph, x: Tensor, dense: Dense, parameters: &[f32]) -> Tensor {
    let (weights, bias) = parameters.split_at(dense.inputs * dense.outputs);
    let weights = graph.constant(&[dense.inputs, dense.outputs], weights);
    let bias = graph.vector(bias);
    graph.op("Gemm", &[x, weights, bias])
}

/// Spelt out, since `LayerNormalization` needs opset 17.
fn layer_norm(graph: &mut Graph, x: Tensor, norm: LayerNorm, parameters: &[f32]) -> Tensor {
    let along_rows = [("axes", Attribute::Ints(&[1]))];
    let mean = graph.op_with("ReduceMean", &[x], &along_rows);
    let centred = graph.op("Sub", &[x, mean]);
    let squares = graph.op("Mul", &[centred, centred]);
    let variance = graph.op_with("ReduceMean", &[squares], &along_rows);
    let variance = graph.by_column("Add", variance, &[LayerNorm::EPSILON]);
    let spread = graph.op("Sqrt", &[variance]);
    let standard = graph.op("Div", &[centred, spread]);

    let (scale, shift) = parameters.split_at(norm.width);
    let scaled = graph.by_column("Mul", standard, scale);
    graph.by_column("Add", scaled, shift)
}

fn activate(graph: &mut Graph, x: Tensor, activation: Activation) -> Tensor {
    match activation {
        Activation::Tanh => graph.op("Tanh", &[x]),
        Activation::Relu => graph.op("Relu", &[x]),
        Activation::LeakyRelu => {
            graph.op_with("LeakyRelu", &[x], &[("alpha", Attribute::Float(Activation::LEAK))])
        }
        Activation::Elu => graph.op("Elu", &[x]),
        other => unreachable!("{other:?} is new here"),
    }
}

/// The expected return of each choice, from its logits over the support.
fn expectations(graph: &mut Graph, logits: Tensor, support: Support, choices: usize) -> Tensor {
    let logits = graph.reshape(logits, &[choices, support.atoms]);
    let chances = graph.op_with("Softmax", &[logits], &[("axis", Attribute::Int(2))]);
    let returns = graph.constant(&[support.atoms, 1], &support.returns().collect::<Vec<_>>());
    let values = graph.op("MatMul", &[chances, returns]);
    graph.reshape(values, &[choices])
}
