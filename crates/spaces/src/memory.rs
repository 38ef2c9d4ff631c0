use crate::{Error, Result};

/// Refuses a need for more memory than the machine has, before anything is allocated.
///
/// Systems that hand out memory lazily would grant it, and kill the process hours later.
/// `what` names the thing that needs it.
pub fn check_memory(bytes: u128, what: &str) -> Result<()> {
    const SURELY_FINE: u128 = 64 << 20;
    let reservable =
        || usize::try_from(bytes).is_ok_and(|n| Vec::<u8>::new().try_reserve_exact(n).is_ok());
    if bytes <= SURELY_FINE
        || (installed_bytes().is_none_or(|limit| bytes <= limit) && reservable())
    {
        return Ok(());
    }
    Err(Error::Memory { what: what.into(), bytes })
}

/// Memory and swap together, where the system tells.
fn installed_bytes() -> Option<u128> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = |key| {
        let line = table.lines().find_map(|line| line.strip_prefix(key))?;
        line.split_whitespace().next()?.parse::<u128>().ok()
    };
    Some(1024 * (kibibytes("MemTotal:")? + kibibytes("SwapTotal:").unwrap_or(0)))
}
