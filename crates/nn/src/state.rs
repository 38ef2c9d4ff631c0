//! One traversal of a model, from which saving, loading, naming, following and optimising all come.

use std::fmt;

use tolman_policy::{Graph, MomentVisitor, Visitor};
use tolman_spaces::Rng;
use tolman_store::{Reader, Result, Writer};

use crate::host::vector;
use crate::network::batch_norms;
use crate::{Optimizer, Parameter, format_1, read};

/// Anything that learning changes. [`state!`](crate::state!) implements it for a struct.
pub trait State {
    /// Shows each of its items, always in the same order, which is that of a checkpoint.
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>));

    /// Its blocks of weights.
    fn blocks(&mut self) -> Vec<Block<'_>> {
        let mut blocks = Vec::new();
        self.visit(Name::default(), &mut |_, item| {
            if let Item::Weights(block) = item {
                blocks.push(block);
            }
        });
        blocks
    }

    /// What an optimizer changes: all weights but running statistics and targets.
    fn parameters(&mut self) -> Vec<&mut Parameter> {
        let mut parameters = Vec::new();
        self.visit(Name::default(), &mut |_, item| match item {
            Item::Weights(block) if block.is_learned() => parameters.push(block.parameter),
            _ => {}
        });
        parameters
    }

    /// Shows every array of weights to a visitor, and keeps what it makes of them.
    fn visit_arrays(&mut self, visit: &mut Visitor<'_>) {
        self.visit(Name::default(), &mut |name, item| {
            if let Item::Weights(mut block) = item {
                block.visit_arrays(name, visit);
            }
        });
    }

    /// Shows the optimizers' state for every array to a visitor, and keeps what it makes of that.
    fn visit_optimizers(&mut self, visit: &mut MomentVisitor<'_>) {
        let mut latest = None;
        self.visit(Name::default(), &mut |name, item| match (item, &mut latest) {
            (Item::Optimizer(own), _) => latest = Some((&mut own.steps, own.moments.iter_mut())),
            (Item::Weights(mut block), Some((steps, moments))) if block.is_learned() => {
                let Some(moments) = moments.next() else { return };
                let mut both = moments.each_ref().map(|moment| read(moment).to_vec());
                let mut end = 0;
                block.visit_arrays(name, &mut |name, _, values| {
                    let place = end..end + values.len();
                    end = place.end;
                    visit(name, both.each_mut().map(|all| &mut all[place.clone()]), steps);
                });
                let device = moments[0].device();
                *moments = both.map(|all| vector(all, &device));
            }
            _ => {}
        });
    }

    /// An error if any of its optimizers has [refused a step](Optimizer::check) on a GPU.
    fn check_optimizers(&mut self) -> crate::Result<()> {
        let mut outcome = Ok(());
        self.visit(Name::default(), &mut |_, item| {
            if let Item::Optimizer(optimizer) = item {
                outcome = std::mem::replace(&mut outcome, Ok(())).and(optimizer.check());
            }
        });
        outcome
    }

    /// Adds all of it to a file.
    fn save(&mut self, file: &mut Writer<'_>) -> Result<()> {
        try_each(self, |item| match item {
            Item::Weights(block) => block.parameter.write(file),
            Item::Optimizer(optimizer) => optimizer.write(file),
            Item::Count(count) => file.value("count", count),
            Item::Random(rng) => file.value("rng", rng),
        })
    }

    /// Takes what a state of the same shape saved.
    fn load(&mut self, file: &mut Reader<'_>) -> Result<()> {
        if file.version() == 1 {
            return format_1::load(self, file);
        }
        try_each(self, |item| match item {
            Item::Weights(block) => block.parameter.read(file),
            Item::Optimizer(optimizer) => optimizer.read(file),
            Item::Count(count) => file.value("count").map(|saved| *count = saved),
            Item::Random(rng) => file.value("rng").map(|saved| *rng = saved),
        })
    }
}

fn try_each<S: State + ?Sized>(
    state: &mut S,
    mut work: impl FnMut(Item<'_>) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    state.visit(Name::default(), &mut |_, item| {
        if outcome.is_ok() {
            outcome = work(item);
        }
    });
    outcome
}

/// Declares which fields of a struct are its [`State`], and the names of their weights. An empty
/// name adds nothing to those within. The struct also becomes
/// [`Stateful`](tolman_policy::Stateful), as a training loop needs.
///
/// ```
/// use tolman_nn::{Network, Optimized, Target};
///
/// struct Networks {
///     online: Optimized<Network>,
///     target: Target<Network>,
/// }
/// tolman_nn::state!(Networks { online: "q_net", target: "q_net_target" });
/// ```
#[macro_export]
macro_rules! state {
    ($type:ty { $($field:ident: $name:literal),* $(,)? }) => {
        impl $crate::State for $type {
            fn visit<'a>(
                &'a mut self,
                name: $crate::Name<'_>,
                visit: &mut dyn FnMut($crate::Name<'_>, $crate::Item<'a>),
            ) {
                $($crate::State::visit(&mut self.$field, name.join($name), visit);)*
            }
        }

        impl $crate::policy::Stateful for $type {
            fn visit_weights(&mut self, visit: &mut $crate::policy::Visitor<'_>) {
                $crate::State::visit_arrays(self, visit);
            }

            fn visit_moments(&mut self, visit: &mut $crate::policy::MomentVisitor<'_>) {
                $crate::State::visit_optimizers(self, visit);
            }

            fn check_steps(&mut self) -> $crate::Result<()> {
                $crate::State::check_optimizers(self)
            }

            fn write(&mut self, file: &mut $crate::policy::store::Writer<'_>) -> $crate::policy::store::Result<()> {
                $crate::State::save(self, file)
            }

            fn read(&mut self, file: &mut $crate::policy::store::Reader<'_>) -> $crate::policy::store::Result<()> {
                $crate::State::load(self, file)
            }
        }
    };
}

/// One piece of a [`State`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// Flat weights.
    Weights(Block<'a>),
    /// An optimizer, which comes just before the weights that it changes.
    Optimizer(&'a mut Optimizer),
    /// A counter.
    Count(&'a mut u64),
    /// A random stream.
    Random(&'a mut Rng),
}

/// Flat weights, with what they are for.
#[derive(Debug)]
pub struct Block<'a> {
    /// The weights.
    pub parameter: &'a mut Parameter,
    pub(crate) arrays: Arrays<'a>,
    pub(crate) is_target: bool,
}

/// How a block divides into named arrays.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arrays<'a> {
    One,
    Steps(&'a Graph),
    Noise(&'a Graph),
    Statistics(&'a Graph),
}

impl Block<'_> {
    /// Whether it holds running statistics, which get no gradient.
    pub fn is_statistic(&self) -> bool {
        matches!(self.arrays, Arrays::Statistics(_))
    }

    /// Whether an optimizer changes it.
    pub fn is_learned(&self) -> bool {
        !self.is_target && !self.is_statistic()
    }

    pub(crate) fn visit_arrays(&mut self, name: Name<'_>, visit: &mut Visitor<'_>) {
        let axes = self.parameter.axes();
        let mut named = |own: &str, shape: &[usize], values: &mut [f32]| {
            visit(&name.join(own).to_string(), shape, values);
        };
        self.parameter.edit(|mut values| match self.arrays {
            Arrays::One => named("", &axes, values),
            Arrays::Steps(graph) | Arrays::Noise(graph) => graph.visit(values, &mut named),
            Arrays::Statistics(graph) => {
                for step in batch_norms(graph) {
                    for array in ["mean", "var"] {
                        let own =
                            values.split_off_mut(..step.channels()).expect("each has its own");
                        named(&format!("{}.{array}", step.name), &[own.len()], own);
                    }
                }
            }
        });
    }
}

/// The dotted name of an [`Item`], such as `critic.qf0`. It becomes text only when it is shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Name<'a> {
    outer: Option<&'a Name<'a>>,
    text: &'a str,
    number: Option<usize>,
}

impl<'a> Name<'a> {
    /// The name of something within it.
    pub fn join(&'a self, text: &'a str) -> Self {
        Self { outer: Some(self), text, number: None }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outer = self.outer.map_or(String::new(), Name::to_string);
        let own = self.number.map_or(self.text.into(), |number| format!("{}{number}", self.text));
        let dot = if outer.is_empty() || own.is_empty() { "" } else { "." };
        write!(f, "{outer}{dot}{own}")
    }
}

impl State for Parameter {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        visit(
            name,
            Item::Weights(Block { parameter: self, arrays: Arrays::One, is_target: false }),
        );
    }
}

impl State for u64 {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        visit(name, Item::Count(self));
    }
}

impl<S: State> State for Option<S> {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        self.iter_mut().for_each(|state| state.visit(name, visit));
    }
}

/// Each one's name ends in its number.
impl<S: State> State for Vec<S> {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        for (number, state) in self.iter_mut().enumerate() {
            state.visit(Name { number: Some(number), ..name }, visit);
        }
    }
}
