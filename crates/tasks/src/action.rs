//! Reading the actions that several tasks share.

use tolman_env::{EnvResult, Value};

/// Reads a Discrete action with `count` choices, which must be at least one.
#[inline]
pub(crate) fn choice(action: Value<'_>, count: usize) -> EnvResult<usize> {
    let choice = action.discrete()?;
    let index = usize::try_from(choice).ok().filter(|&index| index < count);
    index.ok_or_else(|| {
        format!("the action is {choice}, but must be from 0 to {}", count - 1).into()
    })
}
