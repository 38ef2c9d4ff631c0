//! ACER's targets and its policy gradient, on plain numbers.

/// Keeps ratios and logarithms finite for a choice that has all but died out.
pub(super) const LEAST_PROBABILITY: f32 = 1e-6;

/// What Retrace needs of one step.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub reward: f32,
    /// γ, or 0 after termination.
    pub discount: f32,
    /// The critic's value of the action that was taken.
    pub q: f32,
    /// The value of the next observation under the present policy.
    pub next_value: f32,
    /// That action's probability now, over what it was when it was taken.
    pub ratio: f32,
    /// Whether the next step of the list follows it in its episode.
    pub continues: bool,
}

/// Retrace(λ = 1) targets (Munos and others, 2016) for the value of each step's action.
pub(super) fn retrace(steps: &[Step]) -> Vec<f32> {
    let mut targets = vec![0.0; steps.len()];
    let mut correction = 0.0;
    for (step, target) in steps.iter().zip(&mut targets).rev() {
        let later = if step.continues { correction } else { 0.0 };
        *target = step.reward + step.discount * (step.next_value + later);
        correction = step.ratio.min(1.0) * (*target - step.q);
    }
    targets
}

/// One observation, with a number for each choice in each slice.
pub(super) struct Choices<'a> {
    pub policy: &'a [f32],
    /// The policy that acted.
    pub behaviour: &'a [f32],
    pub q: &'a [f32],
    pub taken: usize,
}

impl Choices<'_> {
    pub fn ratio(&self) -> f32 {
        self.policy[self.taken] / self.behaviour[self.taken].max(LEAST_PROBABILITY)
    }

    /// The objective's gradient for the policy's probabilities: the truncated term of the action
    /// that was taken, the correction of its bias over all actions, and the entropy bonus.
    pub fn gradient(&self, target: f32, truncation: f32, ent_coef: f32) -> Vec<f32> {
        let value = dot(self.policy, self.q);
        let of_choice = |choice: usize| {
            let policy = self.policy[choice].max(LEAST_PROBABILITY);
            let excess = (self.policy[choice] - truncation * self.behaviour[choice]).max(0.0);
            let mut weighted = excess * (self.q[choice] - value);
            if choice == self.taken {
                weighted += self.ratio().min(truncation) * (target - value);
            }
            weighted / policy - ent_coef * (policy.ln() + 1.0)
        };
        (0..self.policy.len()).map(of_choice).collect()
    }

    /// Moves a gradient as little as it can, so that to first order it raises the policy's KL
    /// divergence from the `average` one by at most `delta`.
    pub fn keep_near(&self, average: &[f32], delta: f32, gradient: &mut [f32]) {
        let slope = |(average, policy): (&f32, &f32)| -average / policy.max(LEAST_PROBABILITY);
        let slopes = Vec::from_iter(average.iter().zip(self.policy).map(slope));
        let scale = ((dot(&slopes, gradient) - delta) / dot(&slopes, &slopes)).max(0.0);
        gradient.iter_mut().zip(slopes).for_each(|(own, slope)| *own -= scale * slope);
    }
}

pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(ratios: [f32; 3], [q, next_values]: [[f32; 3]; 2]) -> Vec<Step> {
        let step = |t: usize| Step {
            reward: [1.0, 2.0, 3.0][t],
            discount: 0.5,
            q: q[t],
            next_value: next_values[t],
            ratio: ratios[t],
            continues: t < 2,
        };
        (0..3).map(step).collect()
    }

    /// The paper's sum is Q + Σ γᵗ (c₁ ⋯ cₜ) δₜ. Here the δ are 2, −1 and 4, and the c are 0.5 and 1.
    #[test]
    fn retrace_is_its_papers_sum() {
        let mut steps = steps([9.0, 0.5, 3.0], [[1.0, 4.0, 3.0], [4.0, 2.0, 8.0]]);
        let first = 1.0 + 2.0 - 0.5 * 0.5 + 0.25 * 0.5 * 4.0;
        assert_eq!(retrace(&steps), [first, 4.0 - 1.0 + 0.5 * 4.0, 3.0 + 4.0]);

        (steps[0].continues, steps[2].discount) = (false, 0.0);
        assert_eq!(retrace(&steps), [3.0, 3.0, 3.0]);
    }

    /// Each Q is the value of its state, as it is on average, or when there is only one choice.
    #[test]
    fn on_policy_retrace_is_the_n_step_return() {
        let steps = steps([1.0; 3], [[1.0, 4.0, 2.0], [4.0, 2.0, 8.0]]);
        assert_eq!(retrace(&steps), [1.0 + 1.0 + 0.75 + 1.0, 2.0 + 1.5 + 2.0, 3.0 + 4.0]);
    }

    /// With a true critic, the mean over the behaviour's actions must be each action's advantage.
    #[test]
    fn the_correction_makes_up_for_any_truncation() {
        let (policy, behaviour, q) = ([0.7, 0.2, 0.1], [0.05, 0.15, 0.8], [3.0, -1.0, 0.5]);
        for truncation in [0.5, 2.0, 100.0] {
            let gradients = [0, 1, 2].map(|taken| {
                Choices { policy: &policy, behaviour: &behaviour, q: &q, taken }
                    .gradient(q[taken], truncation, 0.0)
            });
            for choice in 0..3 {
                let mean = dot(&behaviour, &gradients.each_ref().map(|own| own[choice]));
                assert!((mean - (q[choice] - 1.95)).abs() < 1e-5, "{truncation}: {mean}");
            }
        }
    }

    /// The divergence's slopes are −1 and −1, so the step (−6, 0) would raise it by 6.
    #[test]
    fn the_trust_region_shortens_only_steps_that_leave_it() {
        let even = [0.5, 0.5];
        let choices = Choices { policy: &even, behaviour: &even, q: &even, taken: 0 };
        for (mut gradient, expected) in [([-6.0, 0.0], [-3.5, 2.5]), ([6.0, 0.0], [6.0, 0.0])] {
            choices.keep_near(&even, 1.0, &mut gradient);
            assert_eq!(gradient, expected);
        }
    }
}
