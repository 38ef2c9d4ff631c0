//! The second stage: from the prepared fields to one row of features, as by an [`EncoderSpec`].

use tolman_kernels::{Conv, MaxPool};
use tolman_policy::{CnnSpec, CnnStep, EncoderSpec, FieldSpec, Policy, fields};

use crate::Error;
use crate::graph::{Attribute, Graph, Tensor};
use crate::network::mlp;

/// What becomes of each of the observation's [`fields`].
pub fn field_specs(policy: &Policy) -> Result<Vec<FieldSpec>, Error> {
    match &policy.network().spec().encoder {
        None => {
            let all = fields(policy.preparer().layout());
            Ok(all.map(|leaf| FieldSpec::Flat(leaf.features)).collect())
        }
        Some(EncoderSpec::Fields(specs)) => Ok(specs.clone()),
        Some(EncoderSpec::Custom(custom)) => {
            Err(Error::Unsupported(format!("the custom encoder {:?}", custom.name)))
        }
        Some(other) => Err(Error::Unsupported(format!("the encoder {other:?}"))),
    }
}

/// Joins the features of `fields`, which has a tensor for each of `specs` that is read.
pub fn forward(
    graph: &mut Graph,
    specs: &[FieldSpec],
    mut parameters: &[f32],
    fields: &[Tensor],
) -> Tensor {
    let mut features = fields.to_vec();
    let read = specs.iter().filter(|spec| **spec != FieldSpec::Unread);
    for (spec, x) in read.zip(&mut features) {
        if let FieldSpec::Cnn(spec) = spec {
            let own = parameters.split_off(..spec.parameters()).expect("they are all there");
            *x = cnn(graph, *x, spec, own);
        }
    }
    graph.concat(&features, 1)
}

fn cnn(graph: &mut Graph, pixels: Tensor, spec: &CnnSpec, mut parameters: &[f32]) -> Tensor {
    let mut x = graph.reshape(pixels, &spec.image);
    let mut maps = vec![x];
    for step in spec.steps() {
        let own = parameters.split_off(..step.parameters()).expect("they are all there");
        x = match step {
            CnnStep::Conv { conv, .. } => convolve(graph, x, conv, own),
            CnnStep::Pool(_) => {
                let window = [MaxPool::KERNEL, MaxPool::STRIDE, MaxPool::PADDING];
                slide(graph, "MaxPool", &[x], window)
            }
            CnnStep::Relu => x,
            CnnStep::Add(skipped) => graph.op("Add", &[x, maps[skipped]]),
        };
        if matches!(step, CnnStep::Relu | CnnStep::Conv { relu: true, .. }) {
            x = graph.op("Relu", &[x]);
        }
        maps.push(x);
    }
    // ONNX's maps have the channels first, but the dense layer reads them last.
    let x = graph.op_with("Transpose", &[x], &[("perm", Attribute::Ints(&[0, 2, 3, 1]))]);
    let dense = spec.dense();
    let x = graph.reshape(x, &[dense.inputs()]);
    mlp(graph, x, &dense, parameters)
}

fn convolve(graph: &mut Graph, x: Tensor, conv: Conv, parameters: &[f32]) -> Tensor {
    let Conv { input, filters, kernel, stride, padding, .. } = conv;
    let (weights, bias) = parameters.split_at(conv.dense().inputs * filters);
    // Ours are by place, channel and filter. ONNX wants the reverse.
    let mut by_filter = Vec::with_capacity(weights.len());
    for filter in 0..filters {
        for channel in 0..input.channels {
            let places = weights.chunks_exact(input.channels * filters);
            by_filter.extend(places.map(|place| place[channel * filters + filter]));
        }
    }
    let weights = graph.constant(&[filters, input.channels, kernel, kernel], &by_filter);
    let bias = graph.vector(bias);
    slide(graph, "Conv", &[x, weights, bias], [kernel, stride, padding])
}

/// Applies an operator on square windows of this side, stride and padding.
fn slide(graph: &mut Graph, op: &str, inputs: &[Tensor], window: [usize; 3]) -> Tensor {
    let [side, stride, padding] = window.map(|size| size as i64);
    let attributes = [
        ("kernel_shape", Attribute::Ints(&[side; 2])),
        ("strides", Attribute::Ints(&[stride; 2])),
        ("pads", Attribute::Ints(&[padding; 4])),
    ];
    graph.op_with(op, inputs, &attributes)
}
