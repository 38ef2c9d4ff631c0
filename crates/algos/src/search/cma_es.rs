//! The covariance matrix adaptation evolution strategy, with the negative weights and the constants
//! of Hansen's tutorial (2016), and its diagonal variant (Ros and Hansen, 2008).

use nalgebra::{DMatrix, DVector};
use tolman_log::Metrics;
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};
use tolman_train::{Error, Result, Search, check};

use super::cloud::{Cloud, check_fitness, ranking, read_finite};
use super::{SearchPolicy, search_settings};

/// The time to decompose a covariance grows with the cube of this.
const MAX_FULL_WEIGHTS: usize = 1000;

/// The limits of the step size, which keep a search finite long after it has converged.
const SIGMA_LIMITS: (f64, f64) = (1e-100, 1e6);

/// The least ratio of two variances that rounding leaves meaningful.
const LEAST_VARIANCE: f64 = 1e-14;

search_settings! {
    /// The settings of CMA-ES, for any observation and action space.
    CmaEs("cma-es", zero_policy = false, policy = SearchPolicy::small()) {
        /// The candidates of a generation. Without it, 4 + 3 ln n for n weights.
        population_size: Option<usize> = None,
        /// The first standard deviation of each weight.
        init_std: f64 = 0.5,
        /// Adapt only each weight's own variance. Needed for more than 1,000 weights.
        diagonal: bool = false,
    }
}

impl CmaEs {
    /// The search alone, from this point, for a fitness of your own.
    pub fn search(&self, mean: Vec<f64>) -> Result<Box<dyn Search>> {
        let n = mean.len();
        let (least, most) = SIGMA_LIMITS;
        if n > MAX_FULL_WEIGHTS && !self.diagonal {
            return Err(Error::Setting(format!(
                "cma-es with a full covariance takes at most {MAX_FULL_WEIGHTS} weights, but the \
                 network has {n}; set diagonal = true, or a smaller net_arch"
            )));
        }
        let count = self.population_size.unwrap_or(4 + (3.0 * (n as f64).ln()) as usize);
        check::that(count >= 2, "population_size", count, "at least 2")?;
        let allowed = format!("from {least:e} to {most:e}");
        check::that((least..=most).contains(&self.init_std), "init_std", self.init_std, &allowed)?;
        let cloud = Cloud::new(mean, "population_size", count)?;
        let identity = || DMatrix::identity(n, n);
        Ok(Box::new(Strategy {
            rates: Rates::new(n as f64, count, self.diagonal),
            sigma: self.init_std,
            generations: 0,
            sigma_path: DVector::zeros(n),
            covariance_path: DVector::zeros(n),
            scales: DVector::from_element(n, 1.0),
            full: (!self.diagonal).then(|| Full { covariance: identity(), axes: identity() }),
            steps: cloud.draws.clone(),
            cloud,
        }))
    }
}

/// The constants of a strategy, under the tutorial's names.
struct Rates {
    /// For each rank. Those of the better half add up to 1, and the others are negative.
    weights: DVector<f64>,
    mu_eff: f64,
    c_sigma: f64,
    d_sigma: f64,
    c_c: f64,
    c_1: f64,
    c_mu: f64,
    /// The expected length of a standard normal vector.
    chi: f64,
    /// The generations between decompositions, over which the covariance barely moves.
    period: u64,
}

impl Rates {
    fn new(n: f64, count: usize, diagonal: bool) -> Self {
        let raw = DVector::from_fn(count, |rank, _| {
            ((count as f64 + 1.0) / 2.0).ln() - (rank as f64 + 1.0).ln()
        });
        let good = raw.map(|w| w.max(0.0));
        let bad = raw.map(|w| w.min(0.0));
        let [mu_eff, mu_eff_bad] = [&good, &bad].map(|w| w.sum().powi(2) / w.norm_squared());

        // A diagonal has fewer numbers to learn, and may learn them faster.
        let haste = if diagonal { (n + 2.0) / 3.0 } else { 1.0 };
        let c_1 = haste * 2.0 / ((n + 1.3).powi(2) + mu_eff);
        let c_mu = haste * 2.0 * (mu_eff + mu_eff.recip() - 1.75) / ((n + 2.0).powi(2) + mu_eff);
        let c_mu = c_mu.min(1.0 - c_1);
        let bad_total = (1.0 + c_1 / c_mu)
            .min(1.0 + 2.0 * mu_eff_bad / (mu_eff + 2.0))
            .min((1.0 - c_1 - c_mu) / (n * c_mu));
        let c_sigma = (mu_eff + 2.0) / (n + mu_eff + 5.0);
        Self {
            weights: &good / good.sum() - &bad * (bad_total / bad.sum()),
            mu_eff,
            c_sigma,
            d_sigma: 1.0 + 2.0 * (((mu_eff - 1.0) / (n + 1.0)).sqrt() - 1.0).max(0.0) + c_sigma,
            c_c: (4.0 + mu_eff / n) / (n + 4.0 + 2.0 * mu_eff / n),
            c_1,
            c_mu,
            chi: n.sqrt() * (1.0 - 1.0 / (4.0 * n) + 1.0 / (21.0 * n * n)),
            period: ((10.0 * n * (c_1 + c_mu)).recip() as u64).max(1),
        }
    }

    /// Lets a path fade at the rate `c`, and adds a step that keeps it standard normal.
    fn extend(&self, path: &mut DVector<f64>, c: f64, step: &DVector<f64>) {
        path.axpy((c * (2.0 - c) * self.mu_eff).sqrt(), step, 1.0 - c);
    }
}

struct Strategy {
    rates: Rates,
    cloud: Cloud,
    /// The draws as the covariance shapes them.
    steps: DMatrix<f64>,
    /// The standard deviation along the longest axis.
    sigma: f64,
    generations: u64,
    sigma_path: DVector<f64>,
    covariance_path: DVector<f64>,
    /// The length of each axis, as a share of the longest.
    scales: DVector<f64>,
    /// Without it, the axes are the weights.
    full: Option<Full>,
}

struct Full {
    covariance: DMatrix<f64>,
    /// Its eigenvectors at the latest decomposition, a column each.
    axes: DMatrix<f64>,
}

impl Strategy {
    /// C ← keep · C + c₁ p pᵀ + c_μ Σ wᵢ yᵢ yᵢᵀ, for the path p and the steps y.
    fn adapt_covariance(&mut self, keep: f64, weights: &DVector<f64>) {
        let Rates { c_1, c_mu, period, .. } = &self.rates;
        let path = &self.covariance_path;
        let Some(Full { covariance, axes }) = &mut self.full else {
            let variances = self.scales.map(|scale| keep * scale * scale)
                + path.map(|x| c_1 * x * x)
                + self.steps.map(|x| c_mu * x * x) * weights;
            return self.set_variances(&variances);
        };
        let weighted = stretch_columns(self.steps.clone(), weights);
        covariance.gemm(*c_mu, &weighted, &self.steps.transpose(), keep);
        covariance.ger(*c_1, path, path, 1.0);
        if self.generations.is_multiple_of(*period) {
            let eigen = covariance.clone().symmetric_eigen();
            *axes = eigen.eigenvectors;
            self.set_variances(&eigen.eigenvalues);
        }
    }

    /// Takes the variance along each axis, and moves the largest into `sigma`, so that neither can
    /// drift off while the other makes up for it.
    fn set_variances(&mut self, variances: &DVector<f64>) {
        let largest = variances.max().max(LEAST_VARIANCE);
        self.scales = variances.map(|variance| (variance / largest).max(LEAST_VARIANCE).sqrt());
        self.sigma *= largest.sqrt();
        self.covariance_path /= largest.sqrt();
        if let Some(Full { covariance, axes }) = &mut self.full {
            let root = stretch_columns(axes.clone(), &self.scales);
            *covariance = &root * root.transpose();
        }
    }
}

fn stretch_columns(mut matrix: DMatrix<f64>, factors: &DVector<f64>) -> DMatrix<f64> {
    matrix.column_iter_mut().zip(factors).for_each(|(mut column, factor)| column *= *factor);
    matrix
}

impl Search for Strategy {
    fn population_size(&self) -> usize {
        self.cloud.draws.ncols()
    }

    fn mean(&self) -> &[f64] {
        self.cloud.mean.as_slice()
    }

    fn mean_mut(&mut self) -> &mut [f64] {
        self.cloud.mean.as_mut_slice()
    }

    fn ask(&mut self, _: f64, rng: &mut Rng) {
        self.cloud.draw(rng);
        self.steps.copy_from(&self.cloud.draws);
        self.steps.column_iter_mut().for_each(|mut step| step.component_mul_assign(&self.scales));
        if let Some(full) = &self.full {
            self.steps = &full.axes * &self.steps;
        }
    }

    fn candidate(&self, index: usize) -> Vec<f64> {
        (&self.cloud.mean + self.steps.column(index) * self.sigma).data.into()
    }

    fn tell(&mut self, fitness: &[f64], metrics: &mut Metrics) -> Result<()> {
        check_fitness(fitness, self.population_size())?;
        let rates = &self.rates;
        let n = self.scales.len() as f64;
        let Rates { c_sigma, d_sigma, c_c, c_1, c_mu, chi, .. } = *rates;
        let mut weights = DVector::zeros(fitness.len());
        ranking(fitness).into_iter().zip(&rates.weights).for_each(|(own, w)| weights[own] = *w);
        self.generations = self.generations.saturating_add(1);

        let of_parents = weights.map(|weight| weight.max(0.0));
        let step = &self.steps * &of_parents;
        let draw = &self.cloud.draws * &of_parents;
        self.cloud.mean.axpy(self.sigma, &step, 1.0);

        // Steps that keep one direction call for a larger sigma, and steps that cancel a smaller.
        let whitened = self.full.iter().fold(draw, |draw, full| &full.axes * draw);
        rates.extend(&mut self.sigma_path, c_sigma, &whitened);
        let length = self.sigma_path.norm() / chi;
        self.sigma *= (c_sigma / d_sigma * (length - 1.0)).min(1.0).exp();

        // While sigma is far too small, the other path waits for it.
        let filled = (1.0 - (1.0 - c_sigma).powf(2.0 * self.generations as f64)).sqrt();
        let waits = f64::from(length / filled >= 1.4 + 2.0 / (n + 1.0));
        rates.extend(&mut self.covariance_path, c_c, &(step * (1.0 - waits)));

        // Bad steps count as if of equal length, which keeps the covariance positive.
        let keep = 1.0 + c_1 * (waits * c_c * (2.0 - c_c) - 1.0) - c_mu * weights.sum();
        for (weight, draw) in weights.iter_mut().zip(self.cloud.draws.column_iter()) {
            if *weight < 0.0 {
                *weight *= n / draw.norm_squared().max(LEAST_VARIANCE);
            }
        }
        self.adapt_covariance(keep, &weights);
        self.sigma = self.sigma.clamp(SIGMA_LIMITS.0, SIGMA_LIMITS.1);

        metrics.record("train/std", self.sigma * self.scales.mean());
        metrics.record("train/axis_ratio", self.scales.min().recip());
        Ok(())
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        file.array("mean", self.mean())?;
        file.value("generations", &self.generations)?;
        file.array("sigma", &[self.sigma])?;
        file.array("path", self.sigma_path.as_slice())?;
        file.array("path", self.covariance_path.as_slice())?;
        file.array("scales", self.scales.as_slice())?;
        // Empty for a diagonal, so that one kind cannot be taken for the other.
        let full = self.full.as_ref();
        file.array("covariance", full.map_or(&[][..], |full| full.covariance.as_slice()))?;
        file.array("axes", full.map_or(&[][..], |full| full.axes.as_slice()))
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        read_finite(file, "mean", self.mean_mut())?;
        self.generations = file.value("generations")?;
        read_finite(file, "sigma", std::slice::from_mut(&mut self.sigma))?;
        read_finite(file, "path", self.sigma_path.as_mut_slice())?;
        read_finite(file, "path", self.covariance_path.as_mut_slice())?;
        read_finite(file, "scales", self.scales.as_mut_slice())?;
        let (covariance, axes) = match &mut self.full {
            Some(Full { covariance, axes }) => (covariance.as_mut_slice(), axes.as_mut_slice()),
            None => Default::default(),
        };
        read_finite(file, "covariance", covariance)?;
        read_finite(file, "axes", axes)
    }
}
