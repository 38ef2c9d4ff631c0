use burn::tensor::{Device, Tensor};
use tolman_policy::{Graph, Op, Step};

use crate::host::vector;
use crate::observations::join;
use crate::ops::Weights;
use crate::{Input, Network, Result, matrix, read, scalar};

/// How far a step with no rule of its own is moved to see how its result changes. It is well above
/// the rounding of an `f32`, and well below the size of weights and features.
const NUDGE: f32 = 1e-2;

/// A graph on one batch, ready to say how a small change of its weights moves its output. This is
/// differentiation in forward mode, which burn does not have.
///
/// It is exact but for poolings, memory and custom encoders, which take central differences.
#[derive(Debug)]
pub struct Linearized<'a> {
    steps: Vec<Local<'a>>,
    device: Device,
}

/// One step, on what it read in the batch.
#[derive(Debug)]
struct Local<'a> {
    step: Step,
    /// A network of that step and its input.
    alone: Network,
    input: Input<'a>,
    weights: Vec<f32>,
    result: Tensor<2>,
    /// An activation's, at each of its inputs.
    slopes: Option<Tensor<2>>,
}

impl<'a> Linearized<'a> {
    /// Runs the graph with these weights, as in acting.
    pub fn new(graph: &Graph, weights: &[f32], input: Input<'a>, device: &Device) -> Result<Self> {
        let mut steps = Vec::<Local<'a>>::new();
        for step in graph.steps() {
            let mut alone = Graph::default();
            let mut own = input.clone();
            let given = || step.inputs.iter().map(|&input| steps[input].result.clone());
            own.sequences =
                own.sequences.filter(|_| !step.memory.is_empty()).map(|(packing, first)| {
                    (packing, first.narrow(1, step.memory.start, step.memory.len()))
                });
            if let Some(x) = given().next() {
                (own.rows, own.observations) = (Some(x), None);
                alone.add("", Op::Input(step.reads), &[])?;
            }
            if !matches!(step.op, Op::Add | Op::Concat) {
                alone.add("", step.op.clone(), &[0][..step.inputs.len()])?;
            }
            let alone = Network::without_weights(alone, device);
            let weights = &weights[step.parameters.clone()];
            let result = match step.op {
                Op::Add => given().reduce(Tensor::add).expect("it has inputs"),
                Op::Concat => join(given()),
                _ => run(&alone, weights.into(), own.clone()),
            };
            let slopes = given().next().and_then(|x| {
                let Op::Activation(activation) = step.op else { return None };
                let at = read(if activation.is_monotonic() { &result } else { &x });
                let mut slopes = vec![1.0; at.len()];
                activation.backward(&at, &mut slopes);
                Some(matrix(slopes, step.shape.width(), device))
            });
            steps.push(Local {
                step: step.clone(),
                alone,
                input: own,
                weights: weights.into(),
                result,
                slopes,
            });
        }
        Ok(Self { steps, device: device.clone() })
    }

    /// The graph's output.
    pub fn output(&self) -> Tensor<2> {
        self.steps[self.steps.len() - 1].result.clone()
    }

    /// How fast the output changes as the weights move along `direction`, which must have an
    /// entry for each.
    pub fn change(&self, direction: &[f32]) -> Tensor<2> {
        // A result that depends on no weight has no change.
        let mut changes = Vec::<Option<Tensor<2>>>::new();
        for local @ Local { step, alone, input, weights, .. } in &self.steps {
            let along = &direction[step.parameters.clone()];
            let given = || step.inputs.iter().map(|&input| changes[input].clone());
            let passed = given().next().flatten();
            let direct = || run(alone, along.into(), input.clone());
            changes.push(match step.op {
                Op::Input(_) | Op::Field { .. } => None,
                Op::Dense { .. } | Op::Conv(_) | Op::BatchNorm => {
                    let mut unbiased = weights.clone();
                    unbiased[weights.len() - step.shape.grid().channels..].fill(0.0);
                    let passed = passed.map(|change| run(alone, unbiased, change.into()));
                    Some(passed.into_iter().fold(direct(), Tensor::add))
                }
                Op::Norm(kind) => {
                    // Standardising has a symmetric Jacobian, so its backward pass serves here too.
                    let width = step.shape.width();
                    let passed = passed.zip(input.rows.as_ref()).map(|(change, x)| {
                        let mut change = read(&change).to_vec();
                        let ones = vec![1.0; width];
                        kind.backward(width, &ones, &read(x), &mut change, &mut vec![0.0; width]);
                        matrix(change, width, &self.device)
                            * matrix(weights[..width].into(), width, &self.device)
                    });
                    Some(passed.into_iter().fold(direct(), Tensor::add))
                }
                Op::Activation(_) => {
                    passed.zip(local.slopes.clone()).map(|(change, slopes)| change * slopes)
                }
                Op::Dropout { .. } => passed,
                Op::Add => given().flatten().reduce(Tensor::add),
                Op::Concat => {
                    let or_zeros = |(change, &input): (Option<_>, &usize)| {
                        change.unwrap_or_else(|| self.steps[input].result.zeros_like())
                    };
                    Some(join(given().zip(&step.inputs).map(or_zeros)))
                }
                Op::MaxPool | Op::Memory { .. } | Op::Custom(_) => {
                    local.central_difference(along, passed)
                }
            });
        }
        changes.pop().flatten().unwrap_or_else(|| self.output().zeros_like())
    }
}

impl Local<'_> {
    fn central_difference(&self, along: &[f32], passed: Option<Tensor<2>>) -> Option<Tensor<2>> {
        let of_input = passed.iter().map(|change| scalar(&change.clone().square().mean()));
        let length = NUDGE / along.iter().map(|x| x * x).chain(of_input).sum::<f32>().sqrt();
        length.is_finite().then(|| {
            let [ahead, behind] = [length, -length].map(|length| {
                let weights = self.weights.iter().zip(along).map(|(x, along)| x + length * along);
                let mut input = self.input.clone();
                input.rows = input
                    .rows
                    .map(|x| passed.iter().fold(x, |x, change| x + change.clone() * length));
                run(&self.alone, weights.collect(), input)
            });
            (ahead - behind) / (2.0 * length)
        })
    }
}

fn run(network: &Network, weights: Vec<f32>, input: Input<'_>) -> Tensor<2> {
    let values = match weights.is_empty() {
        true => network.parameter.frozen(),
        false => vector(weights, network.device()),
    };
    network.run(vec![Weights { values, masks: None }], input, false).output
}
