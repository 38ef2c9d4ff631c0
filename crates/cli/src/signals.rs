use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

/// Notes SIGINT and SIGTERM, so that a run can finish its step and save. A second signal ends
/// the process at once.
pub(crate) struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let (status, warned) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, warned.clone())?;
            signal_hook::flag::register(signal, warned.clone())?;
            signal_hook::flag::register_usize(signal, status.clone(), 128 + signal as usize)?;
        }
        Ok(Self(status))
    }

    /// The exit status that a signal has asked for, if one came.
    pub fn status(&self) -> Option<u8> {
        u8::try_from(self.0.load(Ordering::Relaxed)).ok().filter(|&status| status > 0)
    }
}
