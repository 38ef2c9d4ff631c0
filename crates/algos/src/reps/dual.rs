//! The dual g(θ, η) = η ε + η ln mean exp(δ / η) + ridge · |θ|² / 2, with δ = error + θ · flow.
//!
//! It is convex. Newton's method moves θ, and for each θ a bisection finds the η at which the
//! samples' KL divergence is ε. So the bound holds however far θ has got.

use nalgebra::{DMatrix, DVector};

/// The temperature's limits, in standard deviations of the errors.
const TEMPERATURES: (f64, f64) = (1e-6, 1e12);
const BISECTIONS: usize = 36;
const NEWTON_STEPS: usize = 20;
/// The gain below which Newton's method stops.
const TOLERANCE: f64 = 1e-7;

pub(super) struct Dual {
    /// With mean 0 and deviation 1, unless all are equal.
    errors: DVector<f64>,
    /// Their former deviation.
    scale: f64,
    /// A column for each sample, with mean 0, so that equal weights always keep the flow.
    flows: DMatrix<f64>,
    epsilon: f64,
    ridge: f64,
}

/// The best temperature for one θ, and what follows from it.
pub(super) struct Solution {
    /// Each sample's weight. They add up to 1.
    pub shares: DVector<f64>,
    pub temperature: f64,
    pub kl: f64,
    theta: DVector<f64>,
    deltas: DVector<f64>,
    value: f64,
}

impl Dual {
    pub fn new(errors: DVector<f64>, mut flows: DMatrix<f64>, epsilon: f64, ridge: f64) -> Self {
        let errors = errors.add_scalar(-errors.mean());
        let scale = (errors.norm_squared() / errors.len() as f64).sqrt().max(1e-12);
        let mean = flows.column_mean();
        flows.column_iter_mut().for_each(|mut flow| flow -= &mean);
        Self { errors: errors / scale, scale, flows, epsilon, ridge }
    }

    /// `None` if an error or a flow is not finite.
    pub fn solve(&self) -> Option<Solution> {
        let mut best = self.at(DVector::zeros(self.flows.nrows()));
        for _ in 0..NEWTON_STEPS {
            let Some((step, gain)) = self.newton(&best).filter(|step| step.1 > TOLERANCE) else {
                break;
            };
            let lengths = (0..20).map(|halvings| 0.5f64.powi(halvings));
            let mut tries = lengths.map(|length| (length, self.at(&best.theta - &step * length)));
            match tries.find(|(length, next)| next.value < best.value - 0.1 * length * gain) {
                Some((_, next)) => best = next,
                None => break,
            }
        }
        best.temperature *= self.scale;
        best.value.is_finite().then_some(best)
    }

    fn at(&self, theta: DVector<f64>) -> Solution {
        let deltas = &self.errors + self.flows.tr_mul(&theta);
        // The divergence falls as the temperature rises, and the upper end always keeps the bound.
        let (mut low, mut high) = TEMPERATURES;
        for _ in 0..BISECTIONS {
            let middle = (low * high).sqrt();
            *(if soften(&deltas, middle).1 > self.epsilon { &mut low } else { &mut high }) = middle;
        }
        let (shares, kl) = soften(&deltas, high);
        let penalty = self.ridge * theta.norm_squared() / 2.0;
        let value = shares.dot(&deltas) + high * (self.epsilon - kl) + penalty;
        Solution { shares, temperature: high, kl, theta, deltas, value }
    }

    /// The step down in θ, and its product with the gradient. The Hessian in θ and η together is
    /// the weighted covariance of the flows and δ / η, divided by η.
    fn newton(&self, at: &Solution) -> Option<(DVector<f64>, f64)> {
        let width = self.flows.nrows();
        let mut terms = self.flows.clone().insert_row(width, 0.0);
        terms.set_row(width, &(at.deltas.transpose() / at.temperature));
        let mean = &terms * &at.shares;
        for (mut term, share) in terms.column_iter_mut().zip(&at.shares) {
            term -= &mean;
            term *= (share / at.temperature).sqrt();
        }
        let mut hessian = &terms * terms.transpose();
        (0..width).for_each(|index| hessian[(index, index)] += self.ridge);
        hessian[(width, width)] += TOLERANCE;

        let gradient = mean.rows(0, width) + &at.theta * self.ridge;
        let step = hessian.cholesky()?.solve(&gradient.push(0.0)).remove_row(width);
        let gain = step.dot(&gradient);
        Some((step, gain))
    }
}

/// The softmax of δ / η, and its KL divergence from equal weights.
fn soften(deltas: &DVector<f64>, temperature: f64) -> (DVector<f64>, f64) {
    let logits = deltas.add_scalar(-deltas.max()) / temperature;
    let weights = logits.map(f64::exp);
    let mean = weights.mean();
    let shares = &weights / weights.sum();
    let kl = shares.dot(&logits) - mean.ln();
    (shares, kl)
}

#[cfg(test)]
mod tests {
    use tolman_spaces::Rng;

    use super::*;

    fn divergence(shares: &DVector<f64>) -> f64 {
        let count = shares.len() as f64;
        shares.iter().filter(|&&p| p > 0.0).map(|p| p * (p * count).ln()).sum()
    }

    #[test]
    fn two_samples_get_the_weights_of_the_formula() {
        // Weights of 3/4 and 1/4 need errors that are η ln 3 apart.
        let epsilon = 0.75 * 1.5f64.ln() + 0.25 * 0.5f64.ln();
        let dual = Dual::new(vec![12.0, 10.0].into(), DMatrix::zeros(1, 2), epsilon, 1.0);
        let solution = dual.solve().unwrap();
        assert!((solution.shares[0] - 0.75).abs() < 1e-8);
        assert!((solution.temperature - 2.0 / 3f64.ln()).abs() < 1e-8);
    }

    #[test]
    fn the_bound_holds_at_any_scale_and_the_flow_is_kept() {
        let rng = &mut Rng::new(0);
        for (scale, epsilon) in [(1.0, 0.5), (1e-9, 0.01), (1e30, 0.1), (1.0, 1e-6), (0.0, 0.5)] {
            let flows = DMatrix::from_fn(3, 200, |_, _| rng.normal());
            let errors = DVector::from_fn(200, |i, _| scale * (flows[(0, i)] + rng.normal()));
            let solution = Dual::new(errors.clone(), flows.clone(), epsilon, 1e-9).solve().unwrap();
            let kl = divergence(&solution.shares);
            assert!(solution.temperature > 0.0 && kl <= epsilon + 1e-12, "{kl} for {epsilon}");
            assert!((&flows * &solution.shares - flows.column_mean()).norm() < 1e-3);
            if scale > 0.0 {
                assert!(kl > 0.999 * epsilon && solution.shares.dot(&errors) > errors.mean());
            }
        }
    }

    #[test]
    fn a_bound_that_cannot_be_reached_leaves_the_temperature_positive() {
        let dual = Dual::new(vec![1.0, 3.0, 2.0].into(), DMatrix::zeros(1, 3), 50.0, 1.0);
        let solution = dual.solve().unwrap();
        assert_eq!(
            (solution.shares.as_slice(), solution.temperature > 0.0),
            (&[0.0, 1.0, 0.0][..], true)
        );
        assert!(
            Dual::new(vec![1.0, f64::NAN].into(), DMatrix::zeros(1, 2), 0.5, 1.0).solve().is_none()
        );
    }
}
