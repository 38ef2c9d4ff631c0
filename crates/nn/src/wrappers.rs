//! The two things that algorithms keep beside a network: its optimizer, and a copy that trails it.

use std::ops::{Deref, DerefMut};

use burn::tensor::Tensor;

use crate::{Item, Name, Optimizer, OptimizerSpec, Result, State};

/// A network, or any other [`State`], with the optimizer of its parameters.
#[derive(Debug)]
pub struct Optimized<N> {
    network: N,
    optimizer: Optimizer,
}

impl<N: State> Optimized<N> {
    /// Gives a network an optimizer.
    pub fn new(mut network: N, spec: OptimizerSpec) -> Self {
        Self { optimizer: Optimizer::new(spec, &network.parameters()), network }
    }

    /// Takes one step down the gradient of `loss`, as [`Optimizer::step`] does.
    pub fn descend(
        &mut self,
        loss: impl Into<Tensor<1>>,
        learning_rate: f64,
        max_grad_norm: f64,
    ) -> Result<()> {
        self.optimizer.step(
            loss.into(),
            &mut self.network.parameters(),
            learning_rate,
            max_grad_norm,
        )
    }

    /// The same for known gradients, one for each parameter, and with no limit on their norm.
    pub fn descend_along(
        &mut self,
        gradients: Vec<Option<Tensor<1>>>,
        learning_rate: f64,
    ) -> Result<()> {
        self.optimizer.step_along(
            gradients,
            &mut self.network.parameters(),
            learning_rate,
            f64::INFINITY,
        )
    }

    /// How many steps it has taken, over the whole run.
    pub fn steps(&self) -> u64 {
        self.optimizer.steps()
    }
}

impl<N: State> State for Optimized<N> {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        visit(name, Item::Optimizer(&mut self.optimizer));
        self.network.visit(name, visit);
    }
}

/// A copy of a network that changes only when it is told to [`follow`](Self::follow).
#[derive(Clone, Debug)]
pub struct Target<N> {
    network: N,
}

impl<N: State + Clone> Target<N> {
    /// It starts equal to its leader.
    pub fn of(leader: &N) -> Self {
        Self { network: leader.clone() }
    }

    /// Moves each weight the share `tau` of the way to `leader`'s, and copies its running statistics.
    pub fn follow(&mut self, leader: &mut N, tau: f64) {
        for (own, other) in self.network.blocks().into_iter().zip(leader.blocks()) {
            let share = if own.is_statistic() { 1.0 } else { tau as f32 };
            own.parameter.follow(&other.parameter.frozen(), share);
        }
    }
}

impl<N: State> State for Target<N> {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        self.network.visit(name, &mut |name, mut item| {
            if let Item::Weights(block) = &mut item {
                block.is_target = true;
            }
            visit(name, item);
        });
    }
}

macro_rules! stands_for_its_network {
    ($($wrapper:ident),*) => {$(
        impl<N> Deref for $wrapper<N> {
            type Target = N;

            fn deref(&self) -> &N {
                &self.network
            }
        }

        impl<N> DerefMut for $wrapper<N> {
            fn deref_mut(&mut self) -> &mut N {
                &mut self.network
            }
        }
    )*};
}

stands_for_its_network!(Optimized, Target);
