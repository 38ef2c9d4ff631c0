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

/// Moves a point by a Box action, at most 0.1 along each axis and no further out than `bound`.
/// Returns the action, clipped to `[-1, 1]`.
#[inline]
pub(crate) fn steer<const AXES: usize>(
    action: Value<'_>,
    position: &mut [f32; AXES],
    bound: f32,
) -> EnvResult<[f32; AXES]> {
    const TOP_SPEED: f32 = 0.1;
    action.check_finite().map_err(|error| format!("the action is invalid: {error}"))?;
    let mut efforts = [0.0; AXES];
    for ((x, effort), velocity) in position.iter_mut().zip(&mut efforts).zip(action.floats()?) {
        *effort = velocity.clamp(-1.0, 1.0);
        *x = (*x + TOP_SPEED * *effort).clamp(-bound, bound);
    }
    Ok(efforts)
}
