//! Losses that are written as formulas, and still enter burn's graph as one node on the CPU.
//!
//! Each of burn's operations costs microseconds, which is much for a small minibatch. So on the
//! CPU each number carries its slope by the input along with it, as in forward differentiation.

use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use burn::tensor::Tensor;

use crate::fused::autodiff::{Input, record};
use crate::host::Host;
use crate::{is_cpu, scalar};

/// A function of one tensor, element by element. Tensors that are passed by reference are
/// constants, and must have its shape.
///
/// ```
/// use tolman_nn::{Rowwise, burn::tensor::Device, column};
///
/// let [x, y] = [vec![1.0, 4.0], vec![0.0, 1.0]].map(|all| column(all, &Device::flex()));
/// assert_eq!((Rowwise::new(x) - &y).square().mean().value(), 5.0);
/// ```
#[derive(Clone)]
pub struct Rowwise(Elements);

#[derive(Clone)]
enum Elements {
    Fused(Sloped),
    Plain(Box<Tensor<2>>),
}

#[derive(Clone)]
struct Sloped {
    input: Arc<Input>,
    values: Vec<f32>,
    slopes: Vec<f32>,
}

impl Rowwise {
    /// The elements themselves.
    pub fn new(input: Tensor<2>) -> Self {
        if !is_cpu(&input.device()) {
            return Self::plain(input);
        }
        let input = Arc::new(Input::new(input));
        let values = input.values.to_vec();
        let slopes = vec![1.0; input.values.len()];
        Self(Elements::Fused(Sloped { input, values, slopes }))
    }

    /// The same in ordinary burn operations, as other devices have it.
    pub fn plain(input: Tensor<2>) -> Self {
        Self(Elements::Plain(input.into()))
    }

    fn apply(
        self,
        fused: impl FnOnce(&mut Sloped),
        plain: impl FnOnce(Tensor<2>) -> Tensor<2>,
    ) -> Self {
        Self(match self.0 {
            Elements::Fused(mut sloped) => {
                fused(&mut sloped);
                Elements::Fused(sloped)
            }
            Elements::Plain(tensor) => Elements::Plain(plain(*tensor).into()),
        })
    }

    /// e to the power of each.
    #[must_use]
    pub fn exp(self) -> Self {
        let fused = |own: &mut Sloped| {
            tolman_kernels::exp(&mut own.values);
            own.map(|x, slope| (x, slope * x));
        };
        self.apply(fused, Tensor::exp)
    }

    /// The square of each.
    #[must_use]
    pub fn square(self) -> Self {
        self.apply(|own| own.map(|x, slope| (x * x, 2.0 * x * slope)), |tensor| tensor.square())
    }

    /// Each held from `low` to `high`.
    #[must_use]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        let held =
            |x: f32, slope| (x.clamp(low, high), if x < low || x > high { 0.0 } else { slope });
        self.apply(|own| own.map(held), |tensor| tensor.clamp(low, high))
    }

    /// The lesser of each pair. Panics unless both are functions of one [`Rowwise::new`].
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        Self(match (self.0, other.0) {
            (Elements::Plain(own), Elements::Plain(other)) => {
                Elements::Plain(own.min_pair(*other).into())
            }
            (Elements::Fused(mut own), Elements::Fused(other))
                if Arc::ptr_eq(&own.input, &other.input) =>
            {
                let others = other.values.iter().zip(&other.slopes);
                own.zip(others, |x, slope, (&y, &its)| if y < x { (y, its) } else { (x, slope) });
                Elements::Fused(own)
            }
            _ => panic!("`min` takes two functions of one input"),
        })
    }

    /// The mean of all.
    pub fn mean(self) -> Loss {
        Loss(match self.0 {
            Elements::Fused(own) => {
                let value = own.values.iter().sum::<f32>() / own.values.len() as f32;
                Sum::Fused { value, means: vec![(1.0, Arc::new(own))] }
            }
            Elements::Plain(tensor) => Sum::Plain(tensor.mean().into()),
        })
    }
}

impl Sloped {
    fn map(&mut self, function: impl Fn(f32, f32) -> (f32, f32)) {
        self.zip(0..self.values.len(), |x, slope, _| function(x, slope));
    }

    fn zip<T>(
        &mut self,
        others: impl ExactSizeIterator<Item = T>,
        function: impl Fn(f32, f32, T) -> (f32, f32),
    ) {
        assert_eq!(others.len(), self.values.len(), "the shapes differ");
        for ((x, slope), other) in self.values.iter_mut().zip(&mut self.slopes).zip(others) {
            (*x, *slope) = function(*x, *slope, other);
        }
    }
}

macro_rules! with_constants {
    ($($trait:ident, $method:ident, $function:expr;)*) => {$(
        impl $trait<&Tensor<2>> for Rowwise {
            type Output = Self;

            fn $method(self, constants: &Tensor<2>) -> Self {
                let fused = |own: &mut Sloped| own.zip(Host::of(constants).iter().copied(), $function);
                self.apply(fused, |own| own.$method(constants.clone()))
            }
        }
    )*};
}

with_constants! {
    Add, add, |x, slope, constant| (x + constant, slope);
    Sub, sub, |x, slope, constant| (x - constant, slope);
    Mul, mul, |x, slope, constant| (x * constant, slope * constant);
}

/// A weighted sum of the [means](Rowwise::mean) of some functions. It becomes a tensor by `into`.
#[derive(Clone)]
pub struct Loss(Sum);

#[derive(Clone)]
enum Sum {
    Fused { value: f32, means: Vec<(f32, Arc<Sloped>)> },
    Plain(Box<Tensor<1>>),
}

impl Loss {
    /// Its value, for which a GPU is waited on.
    pub fn value(&self) -> f32 {
        match &self.0 {
            Sum::Fused { value, .. } => *value,
            Sum::Plain(tensor) => scalar(tensor),
        }
    }

    /// Its value as a constant, if reading that would wait on a GPU.
    pub fn on_gpu(&self) -> Option<Tensor<1>> {
        match &self.0 {
            Sum::Plain(tensor) if !is_cpu(&tensor.device()) => {
                Some(tensor.clone().without_autodiff())
            }
            _ => None,
        }
    }
}

impl From<Tensor<1>> for Loss {
    fn from(tensor: Tensor<1>) -> Self {
        Self(Sum::Plain(tensor.into()))
    }
}

impl From<Loss> for Tensor<1> {
    fn from(loss: Loss) -> Self {
        let (mut value, means) = match loss.0 {
            Sum::Fused { value, means } => (value, means),
            Sum::Plain(tensor) => return *tensor,
        };
        // A node takes three inputs at most. The first node carries the whole value.
        let nodes = means.chunks(3).map(|means| {
            let inputs = means.iter().map(|(_, own)| &*own.input);
            let means = means.to_vec();
            record(inputs, vec![std::mem::take(&mut value)], [1], move |gradient| {
                let scaled = |(weight, own): (f32, Arc<Sloped>)| {
                    let factor = weight * gradient[0] / own.slopes.len() as f32;
                    own.slopes.iter().map(|slope| slope * factor).collect()
                };
                means.into_iter().map(scaled).collect()
            })
        });
        nodes.reduce(Tensor::add).expect("a loss has a term")
    }
}

impl Add for Loss {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(match (self.0, other.0) {
            (Sum::Fused { value, mut means }, Sum::Fused { value: more, means: others }) => {
                means.extend(others);
                Sum::Fused { value: value + more, means }
            }
            (own, other) => {
                Sum::Plain((Tensor::from(Self(own)) + Tensor::from(Self(other))).into())
            }
        })
    }
}

impl Mul<f64> for Loss {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(match self.0 {
            Sum::Fused { value, mut means } => {
                means.iter_mut().for_each(|(weight, _)| *weight *= factor as f32);
                Sum::Fused { value: value * factor as f32, means }
            }
            Sum::Plain(tensor) => Sum::Plain((*tensor * factor).into()),
        })
    }
}

impl Neg for Loss {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}
