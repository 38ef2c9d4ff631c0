use tolman_train::{Result, Schedule, check};

/// How often a policy of action values takes a random action: the three `exploration_` settings.
pub(crate) struct EpsilonGreedy {
    pub start: f64,
    pub end: f64,
    pub fraction: f64,
}

impl EpsilonGreedy {
    pub fn check(&self) -> Result<()> {
        check::fraction("exploration_fraction", self.fraction)?;
        check::fraction("exploration_initial_eps", self.start)?;
        check::fraction("exploration_final_eps", self.end)
    }

    pub fn at(&self, progress: f64) -> f64 {
        let Self { start, end, fraction } = *self;
        Schedule::Linear { start, end, end_fraction: fraction }.at(progress)
    }
}
