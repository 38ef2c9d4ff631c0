//! What the algorithms with gSDE share.

use tolman_train::{Result, check};

/// How many steps a noise matrix lasts, from SB3's way of saying it.
pub(crate) fn noise_period(sde_sample_freq: i64) -> Result<Option<u64>> {
    check::that(
        sde_sample_freq >= -1,
        "sde_sample_freq",
        sde_sample_freq,
        "a number of steps, or -1",
    )?;
    Ok((sde_sample_freq > 0).then_some(sde_sample_freq as u64))
}
