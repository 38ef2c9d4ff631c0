//! Augmented random search (Mania, Guy and Recht, 2018).

use tolman_log::Metrics;
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};
use tolman_train::{Result, Schedule, Search, check};

use super::cloud::{Cloud, check_fitness, ranking, read_finite};
use super::{SearchPolicy, search_settings};

search_settings! {
    /// The settings of augmented random search, for any observation and action space. Names and
    /// defaults are sb3-contrib's.
    Ars("ars", zero_policy = true, policy = SearchPolicy::default()) {
        /// How many random directions a generation tries, each forward and backward.
        n_delta: usize = 8,
        /// How many of the best directions count; all without it.
        n_top: Option<usize> = None,
        /// The step size.
        learning_rate: Schedule = 0.02.into(),
        /// The standard deviation of each weight along a direction.
        delta_std: Schedule = 0.05.into(),
    }
}

impl Ars {
    /// The search alone, from this point, for a fitness of your own.
    pub fn search(&self, mean: Vec<f64>) -> Result<Box<dyn Search>> {
        let cloud = Cloud::new(mean, "n_delta", self.n_delta)?;
        let n_top = self.n_top.unwrap_or(self.n_delta);
        let allowed = format!("from 1 to n_delta ({})", self.n_delta);
        check::that((1..=self.n_delta).contains(&n_top), "n_top", n_top, &allowed)?;
        self.learning_rate.check("learning_rate", check::non_negative)?;
        self.delta_std.check("delta_std", check::non_negative)?;
        Ok(Box::new(RandomSearch { settings: self.clone(), n_top, cloud, progress: 0.0 }))
    }
}

/// Its candidates are a step forward along each direction, and then a step backward along each.
struct RandomSearch {
    settings: Ars,
    n_top: usize,
    cloud: Cloud,
    progress: f64,
}

impl Search for RandomSearch {
    fn population_size(&self) -> usize {
        2 * self.settings.n_delta
    }

    fn mean(&self) -> &[f64] {
        self.cloud.mean.as_slice()
    }

    fn mean_mut(&mut self) -> &mut [f64] {
        self.cloud.mean.as_mut_slice()
    }

    fn ask(&mut self, progress: f64, rng: &mut Rng) {
        self.progress = progress;
        self.cloud.draw(rng);
    }

    fn candidate(&self, index: usize) -> Vec<f64> {
        let (sign, direction) = match index.checked_sub(self.settings.n_delta) {
            Some(direction) => (-1.0, direction),
            None => (1.0, index),
        };
        let length = sign * self.settings.delta_std.at(self.progress);
        (&self.cloud.mean + self.cloud.draws.column(direction) * length).data.into()
    }

    fn tell(&mut self, fitness: &[f64], metrics: &mut Metrics) -> Result<()> {
        check_fitness(fitness, self.population_size())?;
        let (forward, backward) = fitness.split_at(self.settings.n_delta);
        let better: Vec<_> = forward.iter().zip(backward).map(|(a, b)| a.max(*b)).collect();
        let top = &ranking(&better)[..self.n_top];

        // Dividing by the returns' sample deviation frees the step from their scale.
        let returns = top.iter().flat_map(|&index| [forward[index], backward[index]]);
        let count = 2.0 * self.n_top as f64;
        let centre = returns.clone().sum::<f64>() / count;
        let deviation = (returns.map(|x| (x - centre).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
        let learning_rate = self.settings.learning_rate.at(self.progress);
        let step_size = learning_rate / (self.n_top as f64 * deviation + 1e-6);
        for &index in top {
            let length = step_size * (forward[index] - backward[index]);
            self.cloud.mean.axpy(length, &self.cloud.draws.column(index), 1.0);
        }

        metrics.record("train/delta_std", self.settings.delta_std.at(self.progress));
        metrics.record("train/learning_rate", learning_rate);
        metrics.record("train/step_size", step_size);
        metrics.record("rollout/return_std", deviation);
        Ok(())
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        file.array("mean", self.mean())
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        read_finite(file, "mean", self.mean_mut())
    }
}
