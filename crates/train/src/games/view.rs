//! An agent's observation with the global state beside it.

use tolman_policy::{Op, Policy, fields};
use tolman_spaces::{Layout, Space, Value, ValueMut};

use crate::{Error, Result};

/// The key of the global state in the observations of a learner whose critic reads it. An
/// observation that is no Dict lies beside it, under `observation`.
pub const GLOBAL_STATE: &str = "global_state";
const OWN: &str = "observation";

pub(super) fn widened(own: &Layout, state: &Layout) -> Result<Layout> {
    let mut fields = match own.space() {
        Space::Dict(fields) => fields.clone(),
        other => [(OWN.into(), other.clone())].into(),
    };
    if fields.insert(GLOBAL_STATE.into(), state.space().clone()).is_some() {
        return Err(Error::Setting(format!("the observation has a `{GLOBAL_STATE}` of its own")));
    }
    Ok(Layout::new(&Space::Dict(fields))?)
}

pub(super) fn widen(own: Value<'_>, state: Value<'_>, mut both: ValueMut<'_>) -> Result<()> {
    match own.layout().space() {
        Space::Dict(fields) => {
            fields.keys().try_for_each(|key| both.field(key)?.copy_from(own.field(key)?))?;
        }
        _ => both.field(OWN)?.copy_from(own)?,
    }
    Ok(both.field(GLOBAL_STATE)?.copy_from(state)?)
}

/// Refuses a policy that would act on what its agent cannot see.
pub(super) fn expect_unread(policy: &Policy) -> Result<()> {
    let is_global = |index| {
        let field = fields(policy.preparer().layout()).nth(index);
        field.is_some_and(|leaf| leaf.path.split('.').next() == Some(GLOBAL_STATE))
    };
    let reads_it = |op: &Op| match *op {
        Op::Field { index, .. } => is_global(index),
        Op::Input(_) => true,
        _ => false,
    };
    match policy.network().spec().graph.has(reads_it) {
        false => Ok(()),
        true => Err(Error::Setting(format!(
            "only a critic may read the global state, so the algorithm must have `{GLOBAL_STATE}` \
             among its critic_only_keys"
        ))),
    }
}
