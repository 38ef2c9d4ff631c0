//! Giving an agent recorded episodes.

use tolman_buffers::Dataset;
use tolman_spaces::Batch;
use tolman_spaces::transform::RunningMoments;

use super::Agent;
use crate::{Error, Result};

/// The label of a policy that was learned from data alone.
pub(crate) const FROM_DATA: &str = "tolman.from_data";
/// How many rows the statistics take in at once.
const CHUNK: usize = 1024;

impl Agent {
    /// Gives an offline algorithm the data that it learns from, or an off-policy one demonstrations
    /// that keep a share of each minibatch. A checkpoint holds only their checksum, so a loaded agent
    /// needs them again.
    ///
    /// The first data of an offline algorithm also set the statistics of any normalisation.
    pub fn set_data(&mut self, data: &Dataset) -> Result<()> {
        self.expect_whole()?;
        data.check_spaces(self.observation_layout(), self.action_layout())?;
        self.check_masks(data)?;
        self.learner.set_data(data)?;
        if self.is_offline && self.data_checksum.is_none() {
            self.fit_statistics(data)?;
        }
        (self.data, self.data_checksum) = (Some(data.clone()), Some(data.checksum()));
        Ok(())
    }

    /// The [checksum](Dataset::checksum) of the latest data that it was given, before or after it was
    /// saved.
    pub fn data_checksum(&self) -> Option<u32> {
        self.data_checksum
    }

    /// Whether it learns from data alone, by [`replay`](Self::replay).
    pub fn is_offline(&self) -> bool {
        self.is_offline
    }

    /// Refuses to go on without the data that the run had or needs.
    pub(crate) fn expect_data(&self) -> Result<()> {
        let lack = match (&self.data, self.data_checksum) {
            (None, _) if self.is_offline => "learns from data, and has been given none",
            (None, Some(_)) => "was saved with demonstrations, and needs them again to go on",
            _ => return Ok(()),
        };
        Err(Error::Setting(format!("this {} {lack}", self.algo)))
    }

    /// No policy could learn an action that its mask forbids.
    fn check_masks(&self, data: &Dataset) -> Result<()> {
        let Some(leaf) = data.observation_layout().action_mask()? else { return Ok(()) };
        let network = self.learner.network();
        let distribution = network.distribution();
        let (mut mask, mut sample) =
            (vec![0; leaf.range.len()], vec![0.0; distribution.sample_width()]);
        Ok(data.check_steps(|step| {
            step.obs.read_mask(leaf, &mut mask)?;
            distribution.to_sample(step.action, &mut sample);
            match distribution.mask_allows(&mask, &sample) {
                true => Ok(()),
                false => Err(tolman_buffers::Error::Setting("its mask forbids the action".into())),
            }
        })?)
    }

    fn fit_statistics(&mut self, data: &Dataset) -> Result<()> {
        let mut preparer = self.pipeline.preparer().clone();
        if preparer.normalizer().is_some() {
            preparer = preparer.with_bounds_of(data.observation_layout())?;
            let mut frames = Batch::try_new(preparer.frame_layout(), CHUNK)?;
            for (index, step) in data.transitions().enumerate() {
                let row = index % CHUNK;
                preparer.encode(step.obs, frames.row_mut(row))?;
                if row + 1 == CHUNK || index + 1 == data.steps() {
                    let rows = (0..=row).map(|row| frames.row(row).planes().floats);
                    preparer.normalizer_mut().expect("it has one").update(rows);
                }
            }
        }
        let gamma = self.settings.normalize.gamma.unwrap_or(self.gamma);
        let mut of_returns = RunningMoments::default();
        let mut discounted = 0.0;
        for step in data.transitions() {
            discounted = discounted * gamma + f64::from(step.reward);
            of_returns.update(std::iter::once(discounted));
            discounted *= f64::from(step.ending.is_none());
        }
        let of_obs = preparer.normalizer().into_iter().flat_map(|own| own.columns.iter().flatten());
        let fitted = of_obs.copied().chain([of_returns]);
        self.pipeline.moments_mut().zip(fitted).for_each(|(own, fitted)| *own = fitted);
        Ok(())
    }
}
