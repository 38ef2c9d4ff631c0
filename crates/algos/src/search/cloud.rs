use nalgebra::{DMatrix, DVector};
use tolman_spaces::{Rng, check_memory};
use tolman_store::Reader;
use tolman_train::{Error, Result, check};

/// What every search has: a mean, and standard normal draws to make candidates of.
pub(super) struct Cloud {
    pub mean: DVector<f64>,
    /// A column each.
    pub draws: DMatrix<f64>,
}

impl Cloud {
    /// With room for `count` draws, which the setting `name` asks for.
    pub fn new(mean: Vec<f64>, name: &str, count: usize) -> Result<Self> {
        // An update works on a few arrays of the draws' size.
        const COPIES: u128 = 4;
        check::count("the number of weights to search", mean.len() as u64)?;
        mean.iter().try_for_each(|&x| check::finite("a first weight", x))?;
        check::count(name, count as u64)?;
        let bytes = (size_of_val(&mean[..]) as u128 * COPIES).saturating_mul(count as u128);
        check_memory(bytes, &format!("{name} {count} with {} weights", mean.len()))?;
        Ok(Self { draws: DMatrix::zeros(mean.len(), count), mean: mean.into() })
    }

    pub fn draw(&mut self, rng: &mut Rng) {
        self.draws.iter_mut().for_each(|draw| *draw = rng.normal());
    }
}

/// Refuses anything but one finite fitness for each candidate.
pub(super) fn check_fitness(fitness: &[f64], population: usize) -> Result<()> {
    let count = fitness.len();
    check::that(count == population, "the number of scores", count, &population.to_string())?;
    match fitness.iter().position(|x| !x.is_finite()) {
        Some(index) => Err(Error::Setting(format!(
            "the fitness of candidate {index} is {}, but must be finite",
            fitness[index]
        ))),
        None => Ok(()),
    }
}

/// The indices from the best to the worst. Equals keep their order.
pub(super) fn ranking(fitness: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..fitness.len()).collect();
    order.sort_by(|&a, &b| fitness[b].total_cmp(&fitness[a]));
    order
}

pub(super) fn read_finite(
    file: &mut Reader<'_>,
    name: &str,
    values: &mut [f64],
) -> tolman_store::Result<()> {
    file.array_into(name, values)?;
    if values.iter().all(|&x| (x as f32).is_finite()) {
        return Ok(());
    }
    Err(file.damaged(format!("its search's {name} is not finite")))
}
