use std::ops::Range;

use serde::{Deserialize, Serialize};
use tolman_buffers::{Dataset, DatasetBuilder, ReplayConfig, ReplayKind, Sampler};
use tolman_spaces::{Ending, Layout};
use tolman_store::{Reader, Writer};

use crate::episodes::Trace;
use crate::{Error, Result};

/// Episodes of one task: all those of a trial, or those that have been played so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The episodes, raw and in their order.
    pub episodes: Dataset,
    /// How many the whole trial has.
    pub length: usize,
    /// What the policy's distribution drew at each step.
    pub samples: Vec<f32>,
    /// The [adaptation](super::Adapt) that the latest episode was played with.
    pub adaptation: Vec<f32>,
}

impl Trial {
    /// What draws from some of its episodes, with this discount.
    pub fn sampler(&self, episodes: Range<usize>, gamma: f64) -> Result<Sampler> {
        let mut config = ReplayConfig::new(1, ReplayKind::Episodic);
        config.gamma = gamma;
        Ok(Sampler::new(&self.episodes, &config, |episode| episodes.contains(&episode))?)
    }
}

/// A trial that can still grow, and that a file can hold.
#[derive(Default)]
pub(super) struct Record {
    pub episodes: Vec<Trace>,
    pub length: usize,
    /// Those of an open episode too.
    pub samples: Vec<f32>,
    pub adaptation: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    endings: Vec<Option<Ending>>,
    length: usize,
}

impl Record {
    pub fn of(trial: &Trial) -> Self {
        let episodes = (0..).map_while(|index| trial.episodes.episode(index));
        let episodes = episodes.map(|(obs, actions, rewards, ending)| Trace {
            obs,
            actions,
            rewards: rewards.into(),
            ending: Some(ending),
        });
        let Trial { length, samples, adaptation, .. } = trial.clone();
        Self { episodes: episodes.collect(), length, samples, adaptation }
    }

    /// It must have an episode, and `sample_width` numbers for each step.
    pub fn to_trial(&self, sample_width: usize) -> Result<Trial> {
        let steps: usize = self.episodes.iter().map(|episode| episode.rewards.len()).sum();
        let first = self.episodes.first().filter(|_| {
            self.samples.len() == steps * sample_width && self.episodes.len() <= self.length
        });
        let first = first.ok_or_else(|| Error::Setting("a trial's record is incomplete".into()))?;
        let mut builder = DatasetBuilder::new(first.obs.layout(), first.actions.layout(), steps)?;
        for Trace { obs, actions, rewards, ending } in &self.episodes {
            builder.add_episode(obs, actions, rewards, ending.unwrap_or(Ending::Truncated))?;
        }
        let (samples, adaptation) = (self.samples.clone(), self.adaptation.clone());
        Ok(Trial { episodes: builder.finish()?, length: self.length, samples, adaptation })
    }

    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        let endings = self.episodes.iter().map(|episode| episode.ending).collect();
        file.value("trial", &Header { endings, length: self.length })?;
        file.array("samples", &self.samples)?;
        file.array("adaptation", &self.adaptation)?;
        self.episodes.iter().try_for_each(|episode| episode.write(file))
    }

    pub fn read(file: &mut Reader<'_>, layouts: [&Layout; 2]) -> Result<Self> {
        let Header { endings, length } = file.value("trial")?;
        let (samples, adaptation) = (file.array("samples")?, file.array("adaptation")?);
        let episodes = endings.into_iter().map(|ending| Trace::read(file, layouts, ending));
        Ok(Self { episodes: episodes.collect::<Result<_>>()?, length, samples, adaptation })
    }
}
