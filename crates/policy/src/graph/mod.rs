//! A network as a graph of steps: its description, and its forward pass on the CPU.

mod op;
mod pass;
mod plan;
mod shape;
mod step;

use std::ops::Range;

pub use op::{Filters, Op};
pub use pass::{Call, Field, Pass, Slot};
pub use plan::{Plan, Stage};
use serde::{Deserialize, Serialize, Serializer};
pub use shape::Shape;
pub use step::{Array, Start, Step};
use tolman_kernels::Renorm;
use tolman_spaces::{Layout, Leaf, Plane, check_memory};

use crate::{CustomSpec, Error, Result, Visitor};

/// The most parameters of a graph, and the most numbers in a row of any of its values.
pub(crate) const MAX_PARAMETERS: usize = 1 << 28;
const MAX_STEPS: usize = 1 << 16;

/// The description of a network: steps that each read the results of earlier ones. The last step's
/// result is the output. The parameters of all steps lie in one flat array, in their order.
///
/// It is its own builder, and checks each step as it is added.
///
/// ```
/// use tolman_policy::{Activation, Graph, Op};
///
/// // A residual block: x + W · gelu(x).
/// let mut graph = Graph::input(4)?;
/// graph.push("", Op::Activation(Activation::Gelu))?;
/// let branch = graph.push("0", Op::Dense { outputs: 4 })?;
/// graph.add("", Op::Add, &[branch, 0])?;
/// assert_eq!((graph.outputs(), graph.parameters()), (4, 20));
/// # Ok::<(), tolman_policy::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Step>")]
pub struct Graph {
    steps: Vec<Step>,
}

impl Graph {
    /// A graph that so far only puts out the rows of `width` numbers that it is given.
    pub fn input(width: usize) -> Result<Self> {
        let mut graph = Self::default();
        graph.add("", Op::Input(Shape::Row(width)), &[])?;
        Ok(graph)
    }

    /// Adds a step that reads the results of the steps `inputs`, and returns its number.
    pub fn add(&mut self, name: &str, op: Op, inputs: &[usize]) -> Result<usize> {
        self.add_step(Step::new(name, op, inputs))
    }

    /// The same for a step that may be [tied](Step::tied) or [frozen](Step::frozen).
    pub fn add_step(&mut self, mut step: Step) -> Result<usize> {
        let number = self.steps.len();
        if number == MAX_STEPS {
            return Err(Error::Setting(format!("a network may have at most {MAX_STEPS} steps")));
        }
        self.complete(&mut step).map_err(|needs| {
            let op = format!("{:?}", step.op);
            Error::Setting(format!("step {number} of the network, {op:.160}, needs {needs}"))
        })?;
        if step.parameters.end > MAX_PARAMETERS {
            return Err(Error::Setting(format!(
                "a network may have at most {MAX_PARAMETERS} weights"
            )));
        }
        self.steps.push(step);
        Ok(number)
    }

    /// Works out the shapes and places of the next step, or says what it needs.
    fn complete(&self, step: &mut Step) -> Result<(), String> {
        if !self.steps.is_empty() && matches!(step.op, Op::Input(_) | Op::Custom(_)) {
            return Err("to be the first".into());
        }
        let shapes = step.inputs.iter().map(|&input| Some(self.steps.get(input)?.shape));
        let shapes: Vec<_> = shapes.collect::<Option<_>>().ok_or("earlier steps to read")?;
        step.reads = shapes.first().copied().unwrap_or_default();
        step.shape = step.op.shape(&shapes)?;
        if !(1..=MAX_PARAMETERS).contains(&step.shape.width()) {
            let made = step.shape;
            return Err(format!("to put out from 1 to {MAX_PARAMETERS} numbers, not {made}"));
        }

        let arrays = step.arrays();
        if !step.frozen.iter().all(|name| arrays.iter().any(|array| array.name == name)) {
            return Err("to have each array that is frozen".into());
        }
        let is_sound = |Renorm { momentum, eps, .. }| {
            step.op == Op::BatchNorm
                && (0.0..=1.0).contains(&momentum)
                && (1e-12..1e12).contains(&eps)
        };
        if !step.renorm.is_none_or(is_sound) {
            return Err("to be a batch norm with a momentum from 0 to 1 and an eps above 0".into());
        }
        let is_own_layer =
            matches!(step.op, Op::Dense { .. }) && step.tied.is_none() && step.frozen.is_empty();
        if step.unit_weights && !is_own_layer {
            return Err("to be a dense layer that learns, to have weights of unit length".into());
        }
        let earlier = self.steps.last().map_or(0, |last| last.statistics.end);
        let own = if step.op == Op::BatchNorm { 2 * step.channels() } else { 0 };
        step.statistics = earlier..earlier + own;
        let first = self.parameters();
        step.parameters =
            first..arrays.iter().map(Array::elements).fold(first, usize::saturating_add);
        step.weights = match step.tied {
            None => step.parameters.clone(),
            Some(owner) => {
                let shapes = |all: Vec<Array>| Vec::from_iter(all.into_iter().map(|one| one.shape));
                // A batch norm's statistics are folded into its parameters.
                let is_like = |owner: &&Step| {
                    owner.op == step.op
                        && owner.op != Op::BatchNorm
                        && shapes(owner.arrays()) == shapes(step.used_arrays())
                };
                let owner = self.steps.get(owner).filter(is_like);
                owner.ok_or("to be tied to a like layer that is no batch norm")?.parameters.clone()
            }
        };
        step.memory = self.memory_width()..self.memory_width();
        if let Op::Memory { kind, .. } = step.op {
            step.memory.end += step.cell(kind).memory_width();
        }
        Ok(())
    }

    /// Adds a step that reads the latest result, and returns its number.
    pub fn push(&mut self, name: &str, op: Op) -> Result<usize> {
        self.add(name, op, &[self.last()])
    }

    /// This graph, and then `next` with the result for its [input](Op::Input).
    pub fn then(&self, next: &Self) -> Result<Self> {
        let mut both = self.clone();
        both.append(next, self.last())?;
        Ok(both)
    }

    /// Adds the steps of `next`, with the result of the step `input` for its [input](Op::Input),
    /// and returns the last one's number.
    pub fn append(&mut self, next: &Self, mut input: usize) -> Result<usize> {
        let given = self.steps.get(input).map(|step| step.shape);
        match (next.steps.first().map(|first| &first.op), given) {
            (Some(Op::Input(shape)), Some(given)) if shape.width() == given.width() => {}
            _ => return Err(Error::Setting("the network's parts do not fit each other".into())),
        }
        // Dense layers would take a set item by item.
        if let Some(Shape::Set { .. }) = given {
            input = self.add("", Op::Concat, &[input])?;
        }
        let offset = self.last();
        let renumbered = |number| if number == 0 { input } else { number + offset };
        for mut step in next.steps[1..].iter().cloned() {
            step.inputs.iter_mut().chain(&mut step.tied).for_each(|own| *own = renumbered(*own));
            self.add_step(step)?;
        }
        Ok(renumbered(next.last()))
    }

    /// The same, with `name` before the names of its steps.
    #[must_use]
    pub fn within(mut self, name: &str) -> Self {
        let named = self.steps.iter_mut().filter(|step| !step.name.is_empty());
        named.for_each(|step| step.name = format!("{name}.{}", step.name));
        self
    }

    /// The same steps, with the kind of one replaced. The shapes after it follow.
    pub fn with_op(&self, number: usize, op: Op) -> Result<Self> {
        let mut steps = self.steps.clone();
        let missing = || Error::Setting(format!("the network has no step {number}"));
        steps.get_mut(number).ok_or_else(missing)?.op = op;
        steps.try_into()
    }

    /// The steps, in the order in which they run.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The number of the last step.
    pub fn last(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }

    /// The width of the output.
    #[inline]
    pub fn outputs(&self) -> usize {
        self.steps.last().map_or(0, |last| last.shape.width())
    }

    /// The last dense layer, whose input is called the latent.
    pub fn last_layer(&self) -> Option<&Step> {
        self.steps.iter().rfind(|step| matches!(step.op, Op::Dense { .. }))
    }

    /// The width of the latent.
    pub fn latent(&self) -> usize {
        self.last_layer().map_or(0, |layer| layer.reads.width())
    }

    /// Where the [frozen](Step::frozen) arrays lie among the parameters.
    pub fn frozen(&self) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for step in self.steps.iter().filter(|step| !step.frozen.is_empty()) {
            let mut end = step.parameters.start;
            for array in step.arrays() {
                end += array.elements();
                places.extend(array.is_frozen.then(|| end - array.elements()..end));
            }
        }
        places
    }

    /// The length of the flat parameters.
    #[inline]
    pub fn parameters(&self) -> usize {
        self.steps.last().map_or(0, |last| last.parameters.end)
    }

    /// How many numbers it carries from one step of an episode to the next.
    #[inline]
    pub fn memory_width(&self) -> usize {
        self.steps.last().map_or(0, |last| last.memory.end)
    }

    /// Whether any step is of a kind.
    pub fn has(&self, is_of_kind: impl Fn(&Op) -> bool) -> bool {
        self.steps.iter().any(|step| is_of_kind(&step.op))
    }

    /// Its custom encoder, if it has one.
    pub fn custom(&self) -> Option<&CustomSpec> {
        if let Op::Custom(custom) = &self.steps.first()?.op { Some(custom) } else { None }
    }

    /// About how many multiplications a row takes.
    pub fn work(&self) -> u128 {
        self.steps.iter().map(|step| step.work() as u128).sum()
    }

    pub(crate) fn check_acting_memory(&self) -> Result<()> {
        let numbers = self.steps.iter().map(|step| step.shape.width() as u128).sum::<u128>();
        Ok(check_memory(numbers * size_of::<f32>() as u128, "a pass through the network")?)
    }

    /// Refuses a network that this machine could not train on minibatches of `rows`.
    pub fn check_training_memory(&self, rows: usize) -> Result<()> {
        // Weights have a gradient, moments and copies. Results have gradients, and memory has gates.
        let of_row = self.steps.iter().map(|step| match step.shape.is_grid() {
            true => step.shape.width() as u128,
            false => 4 * step.shape.width() as u128 + 16 * step.memory.len() as u128,
        });
        let numbers = of_row.sum::<u128>() * rows as u128 + 8 * self.parameters() as u128;
        let what = format!("training {} weights on {rows} rows at once", self.parameters());
        Ok(check_memory(numbers * size_of::<f32>() as u128, &what)?)
    }

    /// Shows the arrays in flat `parameters` to a visitor, under names such as `0.weight`. If there
    /// are too few parameters, they are those of the last steps.
    pub fn visit(&self, mut parameters: &mut [f32], visit: &mut Visitor<'_>) {
        let first = self.parameters().saturating_sub(parameters.len());
        for step in self.steps.iter().filter(|step| step.parameters.start >= first) {
            for array in step.arrays() {
                let values = parameters.split_off_mut(..array.elements()).expect("they are enough");
                visit(&format!("{}.{}", step.name, array.name), &array.shape, values);
            }
        }
    }

    /// An error unless it can read prepared observations of this layout. A field after their last
    /// is an action of `action_width` numbers.
    pub fn expect(&self, prepared: &Layout, action_width: usize) -> Result<()> {
        for step in &self.steps {
            match step.op {
                Op::Input(shape) => {
                    let given: usize = fields(prepared).map(|leaf| leaf.range.len()).sum();
                    if given != shape.width() {
                        let needed = shape.width();
                        return Err(Error::Setting(format!(
                            "the network reads {needed} features, not {given}"
                        )));
                    }
                }
                Op::Field { index, shape } => {
                    let fits = |leaf: &Leaf| match shape {
                        Shape::Image(grid) if leaf.plane == Plane::Bytes => {
                            leaf.shape == [grid.channels, grid.height, grid.width]
                        }
                        _ => shape.width() == leaf.range.len(),
                    };
                    let is_action =
                        || index == fields(prepared).count() && shape.width() == action_width;
                    if !fields(prepared).nth(index).map_or_else(is_action, fits) {
                        let space = prepared.space();
                        return Err(Error::Setting(format!(
                            "the network's encoder cannot read {space}"
                        )));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The fields of prepared observations that a network can read: all but an action mask.
pub fn fields(prepared: &Layout) -> impl Iterator<Item = &Leaf> + Clone {
    prepared.leaves().iter().filter(|leaf| leaf.plane != Plane::Ints)
}

impl TryFrom<Vec<Step>> for Graph {
    type Error = Error;

    fn try_from(steps: Vec<Step>) -> Result<Self> {
        let mut graph = Self::default();
        for step in steps {
            graph.add_step(step)?;
        }
        Ok(graph)
    }
}

impl Serialize for Graph {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.steps.serialize(serializer)
    }
}
