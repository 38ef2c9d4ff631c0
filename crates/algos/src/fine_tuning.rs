//! Improving a policy that already works, without wrecking it first.

use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Item, Loss, Name, Rows, Rowwise, State, Target, ops};
use tolman_train::{Means, Result, check};

use crate::settings::settings;

settings! {
    /// How an online algorithm treats the policy that it starts from: a run file's
    /// `params.fine_tuning`. A fresh critic knows nothing, so it learns alone at first, and the actor
    /// is then held near its start by a term that fades.
    FineTuning {
        /// The updates in which only the critic learns.
        critic_warmup: u64 = 2000,
        /// The weight of that term when they end.
        hold: f64 = 1.0,
        /// The updates in which that weight halves.
        half_life: u64 = 2000,
    }
}

impl FineTuning {
    pub(crate) fn check(&self) -> Result<()> {
        check::non_negative("fine_tuning.hold", self.hold)?;
        check::count("fine_tuning.half_life", self.half_life)
    }
}

/// The actor as it was before the first update, and how firmly it holds the present one.
#[derive(Debug)]
pub(crate) struct Anchor<N> {
    settings: FineTuning,
    pub clone: Target<N>,
    /// It counts on its own, since setting a run's clock back must not start the fading anew.
    updates: u64,
}

impl<N: State + Clone> Anchor<N> {
    pub fn new(settings: &Option<FineTuning>, actor: &N) -> Result<Option<Self>> {
        let Some(settings) = settings.clone() else { return Ok(None) };
        settings.check()?;
        Ok(Some(Self { settings, clone: Target::of(actor), updates: 0 }))
    }

    /// Counts an update that is about to be made. The first takes the actor's weights for the
    /// clone's, wherever they came from.
    pub fn begin_update(&mut self, actor: &mut N) {
        if self.updates == 0 {
            self.clone.follow(actor, 1.0);
        }
        self.updates = self.updates.saturating_add(1);
    }

    /// Whether the clone has its weights.
    pub fn has_begun(&self) -> bool {
        self.updates > 0
    }

    /// Whether the latest update was the critic's alone.
    pub fn is_warming_up(&self) -> bool {
        (1..=self.settings.critic_warmup).contains(&self.updates)
    }

    /// Whether the next one is.
    pub fn will_warm_up(&self) -> bool {
        self.updates < self.settings.critic_warmup
    }

    /// A network of action values is its own critic, so the clone acts while that warms up.
    pub fn acting<'a>(anchor: &'a Option<Self>, network: &'a N) -> &'a N {
        anchor.as_ref().filter(|own| own.is_warming_up()).map_or(network, |own| &own.clone)
    }

    /// The weight of the term that holds the actor, which it logs.
    pub fn hold(&self, means: &mut Means) -> f64 {
        let FineTuning { critic_warmup, hold, half_life } = self.settings;
        let halvings = self.updates.saturating_sub(critic_warmup) as f64 / half_life as f64;
        let weight = hold * (-halvings).exp2();
        means.add("train/hold", weight);
        // Far smaller weights would only make subnormal gradients, which are slow.
        if weight < 1e-9 { 0.0 } else { weight }
    }
}

/// How far the values of some choices are from standing out: their log-sum-exp, less that of each
/// row's choice. It is blind to their common level, which they are free to learn.
pub(crate) fn preference_loss(
    choices: &Distribution,
    values: Tensor<2>,
    masks: Option<Tensor<2>>,
    preferred: &Tensor<2>,
) -> Loss {
    let rows = Rows { head: masks.into_iter().fold(values, Tensor::add), log_std: None };
    -Rowwise::new(ops::log_prob(choices, &rows, preferred)).mean()
}

/// Each row's KL divergence of an actor's choices from a clone's, from their log-probabilities.
pub(crate) fn choice_divergences(cloned: Tensor<2>, log_probs: Tensor<2>) -> Tensor<2> {
    (cloned.clone().exp() * (cloned - log_probs)).sum_dim(1)
}

/// The best choice that any mask allows, by each row of values.
pub(crate) fn best_choices(values: Tensor<2>, masks: Option<Tensor<2>>) -> Tensor<2> {
    masks.into_iter().fold(values, Tensor::add).argmax(1).float()
}

impl<N: State> State for Anchor<N> {
    fn visit<'a>(&'a mut self, name: Name<'_>, visit: &mut dyn FnMut(Name<'_>, Item<'a>)) {
        self.clone.visit(name, visit);
        self.updates.visit(name, visit);
    }
}
