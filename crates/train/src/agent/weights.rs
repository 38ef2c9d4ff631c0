//! Moving weights, and with them the normaliser that they were learned behind.

use std::collections::BTreeMap;

use tolman_spaces::ndarray::{ArrayD, Axis};
use tolman_spaces::transform::RunningMoments;

use super::Agent;
use crate::{Error, Result, check};

/// Arrays of weights by name, such as `actor.0.weight`. A layer's has a row for each input.
///
/// The statistics of any normalisation are among them, under `normalizer.`. Those are `f64`, so
/// each array of them has a first axis of three, whose entries add up to the exact number.
pub type Weights = BTreeMap<String, ArrayD<f32>>;

/// An optimizer's state for one array of [`Weights`].
#[derive(Clone, Debug, PartialEq)]
pub struct Moments {
    /// The running mean of its gradient, in row-major order.
    pub mean: Vec<f32>,
    /// The running mean square.
    pub square: Vec<f32>,
    /// How many steps the optimizer has taken.
    pub steps: u64,
}

/// The mean, the variance and the count of each normalised element of the observation.
const OBSERVATIONS: &str = "normalizer.observations";
/// `clip_obs` and `epsilon`.
const SETTINGS: &str = "normalizer.settings";
/// The same three moments of the discounted return.
const RETURNS: &str = "normalizer.returns";

impl Agent {
    /// A copy of every array of weights, with those of target networks and the normaliser's
    /// statistics. Optimizers' state is left out.
    pub fn weights(&mut self) -> Result<Weights> {
        self.expect_whole()?;
        let mut weights = Weights::new();
        self.learner.visit_weights(&mut |name, shape, values| {
            let array = ArrayD::from_shape_vec(shape, values.to_vec());
            weights.insert(name.into(), array.expect("the values fill the shape"));
        })?;
        if let Some(normalizer) = self.pipeline.preparer().normalizer() {
            let moments: Vec<_> = normalizer.columns.iter().flatten().copied().collect();
            weights.insert(OBSERVATIONS.into(), from_moments(&moments));
            weights.insert(SETTINGS.into(), split(&[normalizer.clip, normalizer.epsilon], &[2]));
        }
        if let Some(moments) = self.pipeline.return_moments() {
            weights.insert(RETURNS.into(), from_moments(&[moments]));
        }
        Ok(weights)
    }

    /// Replaces some or all of the [`weights`](Self::weights).
    pub fn set_weights(&mut self, weights: &Weights) -> Result<()> {
        let own = self.weights()?;
        // Acting does not depend on how rewards are scaled.
        let wanted =
            weights.iter().filter(|(name, _)| *name != RETURNS || own.contains_key(RETURNS));
        wanted.into_iter().try_for_each(|(name, array)| check_array(name, array, &own))?;
        let moments = |name| {
            let array =
                weights.get(name).filter(|&given| own.get(name).is_some_and(|own| own != given));
            array.map(to_moments).transpose()
        };
        let observations = moments(OBSERVATIONS)?;
        let returns = moments(RETURNS)?;

        let mut put = |weights: &Weights| {
            self.learner.visit_weights(&mut |name, _, values| {
                let given = weights.get(name).into_iter().flatten();
                values.iter_mut().zip(given).for_each(|(value, given)| *value = *given);
            })
        };
        // Finite weights can still fold into an actor that is not, as with a negative variance.
        put(weights).or_else(|error| put(&own).and(Err(error)))?;

        if let Some(given) = observations {
            self.pipeline.moments_mut().zip(given).for_each(|(own, given)| *own = given);
        }
        if let Some(given) = returns {
            self.pipeline.moments_mut().last().into_iter().for_each(|own| *own = given[0]);
        }
        Ok(())
    }

    /// Replaces the optimizers' state for some arrays of weights, by their names.
    pub fn set_optimizer_state(&mut self, state: &BTreeMap<String, Moments>) -> Result<()> {
        self.expect_whole()?;
        let mut lengths = BTreeMap::new();
        self.learner.visit_moments(&mut |name, [mean, _], _| {
            _ = lengths.insert(name.to_owned(), mean.len())
        });
        for (name, Moments { mean, square, .. }) in state {
            let is_sound =
                lengths.get(name).is_some_and(|&len| [mean.len(), square.len()] == [len; 2])
                    && mean.iter().chain(square).all(|x| x.is_finite())
                    && square.iter().all(|&x| x >= 0.0);
            if !is_sound {
                return Err(Error::Setting(format!(
                    "the optimizer's state for {name:?} is unsound, or fits no weights that learn"
                )));
            }
        }
        self.learner.visit_moments(&mut |name, [mean, square], steps| {
            if let Some(given) = state.get(name) {
                mean.copy_from_slice(&given.mean);
                square.copy_from_slice(&given.square);
                *steps = given.steps;
            }
        });
        Ok(())
    }
}

fn check_array(name: &str, array: &ArrayD<f32>, all: &Weights) -> Result<()> {
    let refuse = |reason: &str| Err(Error::Setting(reason.into()));
    match all.get(name) {
        None if [OBSERVATIONS, SETTINGS].contains(&name) => refuse(
            "the weights were learned on normalised observations, and this model has no normaliser",
        ),
        None => {
            let known = all.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            refuse(&format!("there are no weights named {name:?}; the model has {known}"))
        }
        Some(own) if name == SETTINGS && own != array => {
            refuse("the weights were learned with another clip_obs or epsilon than this model has")
        }
        Some(own) => {
            let what = format!("the shape of {name}");
            let shape = format!("{:?}", own.shape());
            check::that(array.shape() == own.shape(), &what, array.shape(), &shape)?;
            array.iter().try_for_each(|&weight| check::finite(name, weight.into()))
        }
    }
}

pub(super) fn check_moments(moments: &RunningMoments) -> Result<()> {
    check::finite("a running mean", moments.mean)?;
    check::non_negative("a running variance", moments.variance)?;
    check::non_negative("a running count", moments.count)
}

fn from_moments(moments: &[RunningMoments]) -> ArrayD<f32> {
    let numbers = moments.iter().flat_map(|one| [one.mean, one.variance, one.count]);
    split(&Vec::from_iter(numbers), &[moments.len(), 3])
}

fn to_moments(array: &ArrayD<f32>) -> Result<Vec<RunningMoments>> {
    let numbers = array.mapv(f64::from).sum_axis(Axis(0));
    let moments = numbers.rows().into_iter().map(|row| {
        let moments = RunningMoments { mean: row[0], variance: row[1], count: row[2] };
        check_moments(&moments).map(|()| moments)
    });
    moments.collect()
}

/// Each number as its nearest `f32`, then twice the nearest to what is left of it.
fn split(numbers: &[f64], shape: &[usize]) -> ArrayD<f32> {
    let mut left: Vec<_> =
        numbers.iter().map(|x| x.clamp(f32::MIN.into(), f32::MAX.into())).collect();
    let mut parts = Vec::new();
    for _ in 0..3 {
        for rest in &mut left {
            parts.push(*rest as f32);
            *rest -= f64::from(*rest as f32);
        }
    }
    ArrayD::from_shape_vec([&[3], shape].concat(), parts).expect("the numbers fill the shape")
}
