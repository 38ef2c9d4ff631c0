//! Observations to which a wrapper adds fields of its own.

use tolman_spaces::{Batch, Layout, Space, ValueMut};

use crate::{EnvResult, Error, Result};

/// The key of a task's own observation, unless that is a Dict.
const OBSERVATION: &str = "observation";

/// A Dict of a wrapper's fields and a task's. Those of a Dict stay at the top level, where
/// policies look for an action mask.
#[derive(Clone, Debug)]
pub(crate) struct Extended {
    outer: Layout,
    /// Tasks write here, as some use the flat planes and so need their own layout.
    inner: Batch,
}

impl Extended {
    /// `wrapper` is named in the error if the task already has one of the `added` keys.
    pub fn new(
        wrapper: &str,
        inner: &Layout,
        added: impl IntoIterator<Item = (&'static str, Space)>,
    ) -> Result<Self> {
        let mut fields = match inner.space() {
            Space::Dict(fields) => fields.clone(),
            other => [(OBSERVATION.into(), other.clone())].into(),
        };
        for (key, space) in added {
            if fields.insert(key.into(), space).is_some() {
                return Err(Error::Setting(format!(
                    "{wrapper} adds the key `{key}`, but the tasks already observe {}",
                    inner.space()
                )));
            }
        }
        Ok(Self { outer: Layout::new(&Space::Dict(fields))?, inner: Batch::new(inner, 1) })
    }

    pub fn space(&self) -> Space {
        self.outer.space().clone()
    }

    /// The place for the task's own observation.
    pub fn inner(&mut self) -> ValueMut<'_> {
        self.inner.row_mut(0)
    }

    /// Copies what the task wrote, and leaves the added fields to the wrapper.
    pub fn copy_to(&self, obs: &mut ValueMut<'_>) -> EnvResult {
        let inner = self.inner.row(0);
        if let Space::Dict(fields) = inner.layout().space() {
            Ok(fields.keys().try_for_each(|key| obs.field(key)?.copy_from(inner.field(key)?))?)
        } else {
            Ok(obs.field(OBSERVATION)?.copy_from(inner)?)
        }
    }
}
