use burn::tensor::{Device, Tensor};
use tolman_kernels::{Cell, CellPass, softmax_backward};
use tolman_policy::{Graph, Op, Step};

use crate::host::vector;
use crate::observations::join;
use crate::ops::Weights;
use crate::{Input, Network, Observations, Result, matrix, plain, read};

/// How far a custom encoder's weights are moved to see how its result changes. It is well above
/// the rounding of an `f32`, and well below the size of weights and features.
const NUDGE: f32 = 1e-2;

/// A graph on one batch, ready to say how a small change of its weights moves its output. This is
/// differentiation in forward mode, which burn does not have.
///
/// It is exact but for a custom encoder, which takes central differences. Those are taken on the
/// CPU, since a GPU may multiply in fewer bits than they need.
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
    /// An activation's or a function's, at each of its inputs.
    slopes: Option<Tensor<2>>,
    /// For a custom encoder, the observations on the CPU.
    on_cpu: Option<Observations>,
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
            if step.inputs.len() < 2 {
                alone.add("", step.op.clone(), &[0][..step.inputs.len()])?;
            }
            let alone = Network::without_weights(alone, device);
            let weights = &weights[step.weights.clone()];
            let width = step.shape.width();
            let result = match step.op {
                Op::Weights(_) => matrix(weights.repeat(input.len()), width, device),
                Op::Constant(ref values) => matrix(values.repeat(input.len()), width, device),
                Op::Add | Op::Mul | Op::Products(_) => {
                    given().reduce(|a, b| combine(&step.op, a, b)).expect("it has inputs")
                }
                Op::Concat => join(given()),
                _ => run(&alone, weights.into(), own.clone()),
            };
            let slopes = given().next().and_then(|x| {
                let mut slopes = vec![1.0; input.len() * width];
                match step.op {
                    Op::Activation(own) if own.is_monotonic() => {
                        own.backward(&read(&result), &mut slopes)
                    }
                    Op::Activation(own) => own.backward(&read(&x), &mut slopes),
                    Op::Function(own) => own.backward(&read(&x), &mut slopes),
                    _ => return None,
                }
                Some(matrix(slopes, width, device))
            });
            steps.push(Local {
                step: step.clone(),
                alone,
                on_cpu: matches!(step.op, Op::Custom(_)).then(|| own.observations().on_cpu()),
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
            let along = &direction[step.weights.clone()];
            let given = || step.inputs.iter().map(|&input| changes[input].clone());
            let passed = given().next().flatten();
            let direct = || run(alone, along.into(), input.clone());
            let width = step.shape.width();
            let x = |which: usize| self.steps[step.inputs[which]].result.clone();
            let on_host = |change: Tensor<2>, work: &dyn Fn(&mut Vec<f32>)| {
                let mut change = read(&change).to_vec();
                work(&mut change);
                matrix(change, width, &self.device)
            };
            changes.push(match step.op {
                Op::Input(_) | Op::Field { .. } | Op::Constant(_) => None,
                Op::Weights(_) => Some(matrix(along.repeat(input.len()), width, &self.device)),
                Op::Embedding(_) => Some(direct()),
                Op::Dense { .. } | Op::Conv(_) | Op::BatchNorm => {
                    let mut unbiased = weights.clone();
                    unbiased[weights.len() - step.channels()..].fill(0.0);
                    let passed = passed.map(|change| run(alone, unbiased, change.into()));
                    Some(passed.into_iter().fold(direct(), Tensor::add))
                }
                // Standardising and the softmax have symmetric Jacobians, so their backward passes
                // serve here too.
                Op::Norm(kind) => {
                    let item = step.channels();
                    let through = |change: &mut Vec<f32>| {
                        let ones = vec![1.0; item];
                        kind.backward(item, &ones, &read(&x(0)), change, &mut vec![0.0; item]);
                        change
                            .iter_mut()
                            .zip(weights[..item].iter().cycle())
                            .for_each(|(x, by)| *x *= by);
                    };
                    let passed = passed.map(|change| on_host(change, &through));
                    Some(passed.into_iter().fold(direct(), Tensor::add))
                }
                Op::Softmax => passed.map(|change| {
                    on_host(change, &|change| {
                        softmax_backward(&read(&local.result), change, step.channels())
                    })
                }),
                Op::Pool { kind, window } => passed.map(|change| {
                    on_host(change, &|change| {
                        let [x, y] = [&x(0), &local.result].map(read);
                        let dx = std::mem::replace(change, vec![0.0; y.len()]);
                        let read = step.reads.width();
                        for (row, dy) in change.chunks_exact_mut(width).enumerate() {
                            let [x, dx] = [&*x, &dx].map(|all| &all[row * read..][..read]);
                            step.pool(kind, window).change(x, &y[row * width..][..width], dx, dy);
                        }
                    })
                }),
                Op::Activation(_) | Op::Function(_) => {
                    passed.zip(local.slopes.clone()).map(|(change, slopes)| change * slopes)
                }
                Op::Gather { .. } => passed.map(|change| run(alone, Vec::new(), change.into())),
                Op::Mul | Op::Products(_) => {
                    let of_first = passed.map(|change| combine(&step.op, change, x(1)));
                    let of_second =
                        given().nth(1).flatten().map(|change| combine(&step.op, x(0), change));
                    of_first.into_iter().chain(of_second).reduce(Tensor::add)
                }
                Op::Dropout { .. } => passed,
                Op::Add => given().flatten().reduce(Tensor::add),
                Op::Concat => {
                    let or_zeros = |(change, &input): (Option<_>, &usize)| {
                        change.unwrap_or_else(|| self.steps[input].result.zeros_like())
                    };
                    Some(join(given().zip(&step.inputs).map(or_zeros)))
                }
                Op::Memory { kind, .. } => Some(local.of_memory(step.cell(kind), along, passed)),
                Op::Custom(_) => local.central_difference(along),
            });
        }
        changes.pop().flatten().unwrap_or_else(|| self.output().zeros_like())
    }
}

impl Local<'_> {
    fn of_memory(&self, cell: Cell, along: &[f32], passed: Option<Tensor<2>>) -> Tensor<2> {
        let device = self.alone.device();
        let x = self.input.rows.clone().expect("memory reads rows");
        let dx = passed.unwrap_or_else(|| x.zeros_like());
        // Side by side, they are packed alike.
        let both = Input { rows: Some(join([x, dx].into_iter())), ..self.input.clone() };
        let of_packed = |packed: Input<'_>| {
            let (Some(both), Some((packing, first))) = (packed.rows, packed.sequences) else {
                unreachable!("rows were packed")
            };
            let [x, dx] = [0, cell.inputs].map(|at| read(&both.clone().narrow(1, at, cell.inputs)));
            let mut pass = CellPass::default();
            cell.forward(&self.weights, &x, &read(&first), &packing.counts, &mut pass);
            let change = cell.change([&self.weights, along], [&x, &dx], &packing.counts, &pass);
            (matrix(change, cell.size, device), ())
        };
        both.packed(cell.memory_width(), device, of_packed).0
    }

    fn central_difference(&self, along: &[f32]) -> Option<Tensor<2>> {
        let observations = self.on_cpu.as_ref()?;
        let encoder = Network::without_weights(self.alone.graph().clone(), &Device::flex());
        let length = NUDGE / along.iter().map(|x| x * x).sum::<f32>().sqrt();
        length.is_finite().then(|| {
            let [ahead, behind] = [length, -length].map(|length| {
                let weights = self.weights.iter().zip(along).map(|(x, along)| x + length * along);
                run(&encoder, weights.collect(), observations.into())
            });
            let change = read(&((ahead - behind) / (2.0 * length))).to_vec();
            matrix(change, self.step.shape.width(), self.alone.device())
        })
    }
}

/// The result of a step that has two inputs.
fn combine(op: &Op, a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    match op {
        Op::Products(sizes) => plain::products(*sizes, a, b),
        Op::Mul => a * b,
        _ => a + b,
    }
}

fn run(network: &Network, weights: Vec<f32>, input: Input<'_>) -> Tensor<2> {
    let values = match weights.is_empty() {
        true => network.parameter.frozen(),
        false => vector(weights, network.device()),
    };
    network.run(vec![Weights::new(values)], input, false).output
}
