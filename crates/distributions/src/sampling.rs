//! From parameters to samples, and between samples and actions.

use tolman_spaces::transform::{from_unit, to_unit};
use tolman_spaces::{Rng, Space, Value, ValueMut};

use crate::density::{log_sum_exp, sigmoid};
use crate::distribution::Kind;
use crate::{Distribution, MASK_PENALTY, Row};

impl Distribution {
    /// The most likely choices and bits, and the Gaussians' means.
    pub fn mode(&self, head: &[f32], sample: &mut [f32]) {
        for part in &self.parts {
            let head = &head[part.head.clone()];
            let sample = &mut sample[part.sample.clone()];
            match part.kind {
                Kind::Categorical => sample[0] = argmax(head) as f32,
                Kind::Bernoulli => {
                    sample.iter_mut().zip(head).for_each(|(bit, &x)| *bit = f32::from(x > 0.0))
                }
                Kind::Gaussian => sample.copy_from_slice(head),
            }
        }
    }

    /// The probability of each choice, and that of each bit being 1.
    pub fn probabilities(&self, head: &[f32]) -> impl Iterator<Item = f32> {
        self.parts.iter().filter(|part| part.kind != Kind::Gaussian).flat_map(|part| {
            let logits = &head[part.head.clone()];
            let total = (part.kind == Kind::Categorical).then(|| log_sum_exp(logits));
            logits.iter().map(move |&logit| total.map_or(sigmoid(logit), |all| (logit - all).exp()))
        })
    }

    /// The Gaussians' means.
    pub fn means(&self, head: &[f32]) -> impl Iterator<Item = f32> {
        let gaussians = self.parts.iter().filter(|part| part.kind == Kind::Gaussian);
        gaussians.flat_map(|part| &head[part.head.clone()]).copied()
    }

    /// Changes the logits so that the most likely choices and bits are certain.
    pub fn make_certain(&self, head: &mut [f32]) {
        for part in &self.parts {
            let logits = &mut head[part.head.clone()];
            let best = argmax(logits);
            for (index, logit) in logits.iter_mut().enumerate() {
                *logit = match part.kind {
                    Kind::Categorical => {
                        if index == best {
                            0.0
                        } else {
                            -MASK_PENALTY
                        }
                    }
                    Kind::Bernoulli => {
                        if *logit > 0.0 {
                            MASK_PENALTY
                        } else {
                            -MASK_PENALTY
                        }
                    }
                    Kind::Gaussian => *logit,
                };
            }
        }
    }

    /// Writes the sample that stands for an action. A squashed element at a bound is taken to lie
    /// just within it.
    pub fn to_sample(&self, action: Value<'_>, sample: &mut [f32]) {
        const NEARLY_ONE: f64 = 1.0 - f32::EPSILON as f64;
        for ((leaf, index), x) in self.layout.elements().zip(sample) {
            let value = action.element(leaf, index);
            let bounds = leaf.bounds(index);
            *x = match leaf.space {
                Space::Box(_) if self.squash => {
                    to_unit(value, bounds).clamp(-NEARLY_ONE, NEARLY_ONE).atanh()
                }
                Space::Box(_) => value,
                _ => value - bounds.0,
            } as f32;
        }
    }

    /// Draws a sample.
    pub fn sample(&self, row: Row<'_>, rng: &mut Rng, sample: &mut [f32]) {
        self.sample_with(row.head, rng, sample, |i, rng| {
            row.log_std[i].exp() * rng.normal() as f32
        });
    }

    /// Draws a sample whose Gaussian number `i` is its mean plus `noise(i, rng)`.
    #[inline]
    pub fn sample_with(
        &self,
        head: &[f32],
        rng: &mut Rng,
        sample: &mut [f32],
        mut noise: impl FnMut(usize, &mut Rng) -> f32,
    ) {
        for part in &self.parts {
            let head = &head[part.head.clone()];
            let sample = &mut sample[part.sample.clone()];
            match part.kind {
                Kind::Categorical => sample[0] = choose(head, rng.unit()) as f32,
                Kind::Bernoulli => {
                    for (bit, &logit) in sample.iter_mut().zip(head) {
                        *bit = f32::from(rng.unit() < sigmoid(logit).into());
                    }
                }
                Kind::Gaussian => {
                    for ((value, mean), i) in sample.iter_mut().zip(head).zip(part.log_std.clone())
                    {
                        *value = mean + noise(i, rng);
                    }
                }
            }
        }
    }

    /// Writes the action that a sample stands for. It always lies in the action space.
    pub fn to_action(&self, sample: &[f32], mut action: ValueMut<'_>) {
        let mut sample = sample.iter().map(|&x| f64::from(x));
        for leaf in self.layout.leaves() {
            for (index, x) in (0..leaf.range.len()).zip(&mut sample) {
                let (low, high) = leaf.bounds(index);
                let value = match leaf.space {
                    Space::Box(_) if self.squash => from_unit(x.tanh(), (low, high)),
                    Space::Box(_) => x.clamp(low, high),
                    _ => low + x,
                };
                action.set_element(leaf, index, value);
            }
        }
    }
}

/// The index of the largest value; the first, if several are equal.
#[inline]
pub fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// The choice whose share of the unit interval holds `point`.
fn choose(logits: &[f32], mut point: f64) -> usize {
    let total = log_sum_exp(logits);
    for (index, logit) in logits.iter().enumerate() {
        point -= f64::from((logit - total).exp());
        if point < 0.0 {
            return index;
        }
    }
    // Rounding left a sliver at the end. It must not go to a choice that is impossible.
    argmax(logits)
}
