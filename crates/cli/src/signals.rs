use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use tolman::prelude::{Callback, Control, Trainer};

/// Supervisors such as `timeout` signal a process and then its whole group. Signals this close
/// together are one request.
const ECHO: Duration = Duration::from_millis(500);

/// Notes SIGINT and SIGTERM, so that a run can finish its step and save. A later signal ends the
/// process at once.
pub(crate) struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let (status, impatient) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 128 + signal, impatient.clone())?;
            flag::register_usize(signal, status.clone(), 128 + signal as usize)?;
        }
        // The main thread may be deep in an update or an evaluation, so another one keeps the time.
        let watched = Self(status.clone());
        thread::Builder::new().spawn(move || {
            while watched.status().is_none() {
                thread::sleep(ECHO);
            }
            thread::sleep(ECHO);
            impatient.store(true, Ordering::Relaxed);
        })?;
        Ok(Self(status))
    }

    /// The exit status that a signal has asked for, if one came.
    pub fn status(&self) -> Option<u8> {
        u8::try_from(self.0.load(Ordering::Relaxed)).ok().filter(|&status| status > 0)
    }
}

impl Callback for Signals {
    fn after_step(&mut self, _: &mut Trainer) -> tolman::train::Result<Control> {
        Ok(self.while_waiting())
    }

    fn while_waiting(&mut self) -> Control {
        Control::stop_if(self.status().is_some())
    }
}
