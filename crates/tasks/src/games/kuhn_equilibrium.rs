//! A Nash strategy for Kuhn poker.

use tolman_env::{EnvResult, Rng, Value, ValueMut};

use super::kuhn_hand::{BET, CARD_OFFSET, MOVES_OFFSET, OBSERVATION_SIZE, PASS};

/// How often the first player opens with a bet on the jack. Any chance up to 1/3 is an equilibrium.
const BLUFF: f64 = 1.0 / 6.0;

pub(super) fn equilibrium(obs: Value<'_>, rng: &mut Rng, mut action: ValueMut<'_>) -> EnvResult {
    let chance = bet_chance(obs.floats()?).ok_or("the observation is not a turn of Kuhn poker")?;
    Ok(action.set_discrete(if rng.unit() < chance { BET } else { PASS }.into())?)
}

fn bet_chance(seen: &[f32]) -> Option<f64> {
    let seen: &[f32; OBSERVATION_SIZE] = seen.try_into().ok()?;
    let hot = |entries: &[f32]| entries.iter().position(|&entry| entry == 1.0);
    let move_at = |turn: usize| hot(&seen[MOVES_OFFSET + 2 * turn..][..2]).map(|index| index as u8);
    // For the jack, the queen and the king.
    let chances = match [0, 1, 2].map(move_at) {
        [None, None, None] => [BLUFF, 0.0, 3.0 * BLUFF],
        [Some(PASS), None, None] => [1.0 / 3.0, 0.0, 1.0],
        [Some(BET), None, None] => [0.0, 1.0 / 3.0, 1.0],
        [Some(PASS), Some(BET), None] => [0.0, BLUFF + 1.0 / 3.0, 1.0],
        _ => return None,
    };
    Some(chances[hot(&seen[CARD_OFFSET..MOVES_OFFSET])?])
}
