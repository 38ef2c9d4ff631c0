//! An algorithm's settings, and the task that it is built for.

use std::cell::Cell;
use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};
use tolman_policy::CustomSpec;
use tolman_spaces::Layout;
use tolman_spaces::transform::Preparer;

use crate::{DeviceKind, Error, Learner, Result};

/// The settings of a learning algorithm. They are plain data, and saved in each checkpoint.
pub trait Algorithm: Serialize + DeserializeOwned {
    /// The names that files of this type can record, such as `sac` and `tqc`.
    const NAMES: &'static [&'static str];

    /// The one of them that describes these settings.
    fn name(&self) -> &'static str {
        Self::NAMES[0]
    }

    /// The discount, which the normalisation of rewards shares. The default is that of the loops.
    fn gamma(&self) -> f64 {
        0.99
    }

    /// How many of the latest episodes the logged means cover.
    fn stats_window_size(&self) -> usize {
        100
    }

    /// Whether it learns from [data](crate::Agent::set_data) alone, on the [`Offline`](crate::Offline) loop.
    fn is_offline(&self) -> bool {
        false
    }

    /// Checks the settings and builds a learner with fresh weights.
    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>>;
}

/// A program's own encoder, before it has met a task.
pub trait BindEncoder: Debug {
    /// Its step of a graph, for prepared observations of which it may read the fields that `is_read`.
    fn bind(&self, layout: &Layout, is_read: Vec<bool>, scale_images: bool) -> Result<CustomSpec>;
}

/// The task that a learner is built for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// The raw and prepared forms of observations.
    pub observations: &'a Preparer,
    /// The layout of actions.
    pub actions: &'a Layout,
    /// How many environments step together.
    pub n_envs: usize,
    /// The run's seed.
    pub seed: u64,
    /// Where the networks are asked to learn.
    pub device: DeviceKind,
    /// A program's own encoder, which takes the place of the built-in ones.
    pub custom_encoder: Option<&'a dyn BindEncoder>,
    /// When loading, how many more weights the file can hold.
    pub(crate) weights_left: Option<&'a Cell<u64>>,
    /// Whether the learner is about to be handed a replay buffer, and so needs no room for its own.
    pub(crate) inherits_buffer: bool,
}

impl<'a> Setup<'a> {
    /// Puts a task together.
    pub fn new(observations: &'a Preparer, actions: &'a Layout, n_envs: usize, seed: u64) -> Self {
        Self {
            observations,
            actions,
            n_envs,
            seed,
            device: DeviceKind::Auto,
            custom_encoder: None,
            weights_left: None,
            inherits_buffer: false,
        }
    }

    /// To be called before building a network of this many weights. It refuses one that the
    /// checkpoint which asks for it is too small to fill, so that a damaged file cannot take much
    /// time or memory.
    pub fn reserve_weights(&self, count: usize) -> Result<()> {
        let Some(left) = self.weights_left else { return Ok(()) };
        let rest = left.get().checked_sub(count as u64);
        left.set(
            rest.ok_or_else(|| Error::Setting("its networks are larger than the file".into()))?,
        );
        Ok(())
    }
}
