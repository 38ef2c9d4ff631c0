//! The cross-entropy method (Rubinstein, 1999), with the extra noise of Szita and Lőrincz (2006).

use nalgebra::DVector;
use tolman_log::Metrics;
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};
use tolman_train::{Result, Schedule, Search, check};

use super::cloud::{Cloud, check_fitness, ranking, read_finite};
use super::{SearchPolicy, search_settings};

search_settings! {
    /// The settings of the cross-entropy method, for any observation and action space.
    Cem("cem", zero_policy = false, policy = SearchPolicy::small()) {
        /// The candidates of a generation.
        population_size: usize = 50,
        /// The share of them, rounded down, to which the next generation is fitted.
        elite_fraction: f64 = 0.2,
        /// The first standard deviation of each weight.
        init_std: f64 = 0.5,
        /// Noise on top of the fitted spread, which keeps it from shrinking too soon.
        extra_std: Schedule = Schedule::linear(0.1, 0.0),
    }
}

impl Cem {
    /// The search alone, from this point, for a fitness of your own.
    pub fn search(&self, mean: Vec<f64>) -> Result<Box<dyn Search>> {
        let cloud = Cloud::new(mean, "population_size", self.population_size)?;
        check::fraction("elite_fraction", self.elite_fraction)?;
        // 0.29 · 100 comes to just below 29.
        let elites = (self.elite_fraction * self.population_size as f64 + 1e-9) as usize;
        let allowed = format!("enough for one elite among {} candidates", self.population_size);
        check::that(elites > 0, "elite_fraction", self.elite_fraction, &allowed)?;
        check::non_negative("init_std", self.init_std)?;
        self.extra_std.check("extra_std", check::non_negative)?;
        let fitted = DVector::from_element(cloud.mean.len(), self.init_std);
        let extra_std = self.extra_std.clone();
        Ok(Box::new(CrossEntropy { spread: fitted.clone(), fitted, elites, extra_std, cloud }))
    }
}

struct CrossEntropy {
    cloud: Cloud,
    elites: usize,
    extra_std: Schedule,
    /// The standard deviation of each weight among the latest elites.
    fitted: DVector<f64>,
    /// That of the candidates, with the extra noise.
    spread: DVector<f64>,
}

impl Search for CrossEntropy {
    fn population_size(&self) -> usize {
        self.cloud.draws.ncols()
    }

    fn mean(&self) -> &[f64] {
        self.cloud.mean.as_slice()
    }

    fn mean_mut(&mut self) -> &mut [f64] {
        self.cloud.mean.as_mut_slice()
    }

    fn ask(&mut self, progress: f64, rng: &mut Rng) {
        let extra = self.extra_std.at(progress);
        self.spread = self.fitted.map(|fitted| (fitted * fitted + extra * extra).sqrt());
        self.cloud.draw(rng);
    }

    fn candidate(&self, index: usize) -> Vec<f64> {
        (&self.cloud.mean + self.cloud.draws.column(index).component_mul(&self.spread)).data.into()
    }

    fn tell(&mut self, fitness: &[f64], metrics: &mut Metrics) -> Result<()> {
        check_fitness(fitness, self.population_size())?;
        let elites = self.cloud.draws.select_columns(&ranking(fitness)[..self.elites]);
        self.cloud.mean += elites.column_mean().component_mul(&self.spread);
        self.fitted =
            elites.column_variance().map(|x| x.max(0.0).sqrt()).component_mul(&self.spread);
        metrics.record("train/std", self.spread.mean());
        Ok(())
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        file.array("mean", self.mean())?;
        file.array("spread", self.fitted.as_slice())
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        read_finite(file, "mean", self.mean_mut())?;
        read_finite(file, "spread", self.fitted.as_mut_slice())
    }
}
