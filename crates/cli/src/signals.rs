use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use tolman::prelude::{Callback, Control, Trainer};

/// Supervisors such as `timeout` signal a process and then its whole group. Signals this close
/// together are one request. An update or an evaluation also has this long to finish.
const GRACE: Duration = Duration::from_millis(500);

/// Those of which a second one ends the process at once. SIGXCPU comes again every second, and a
/// scheduler's warning is followed by SIGTERM, so the others must not count.
const URGENT: [c_int; 2] = [SIGINT, SIGTERM];

/// Whether a signal may end the process at once, as there is nothing left to save. Handlers outlive
/// their run, so all the runs of a process share this.
static IS_SAVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Notes the signals that ask a process to end, so that a run can finish its step and save.
pub(crate) struct Signals {
    status: Arc<AtomicUsize>,
    any: Arc<AtomicBool>,
    overdue: Arc<AtomicBool>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        IS_SAVED.store(false, Ordering::Relaxed);
        let status = Arc::new(AtomicUsize::new(0));
        let [any, urgent]: [Arc<AtomicBool>; 2] = Default::default();
        let impatient = soon_after(urgent.clone())?;
        for signal in URGENT {
            flag::register_conditional_shutdown(signal, 128 + signal, impatient.clone())?;
            flag::register(signal, urgent.clone())?;
        }
        for signal in URGENT.into_iter().chain(warnings()) {
            flag::register_conditional_shutdown(signal, 128 + signal, IS_SAVED.clone())?;
            flag::register_usize(signal, status.clone(), 128 + signal as usize)?;
            flag::register(signal, any.clone())?;
        }
        let signals = Self { status, overdue: soon_after(any.clone())?, any };
        #[cfg(windows)]
        watch_console(signals.terminator())?;
        Ok(signals)
    }

    /// A call that asks the run to end as SIGTERM does.
    fn terminator(&self) -> impl Fn() + Send + 'static {
        let (status, any) = (self.status.clone(), self.any.clone());
        move || {
            let own = 128 + SIGTERM as usize;
            let _ = status.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed);
            any.store(true, Ordering::Relaxed);
        }
    }

    /// Takes the end of standard input for SIGTERM, so that a run does not outlive its supervisor.
    pub fn watch_input(&self) -> io::Result<()> {
        let terminate = self.terminator();
        let watch = move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            terminate();
        };
        thread::Builder::new().spawn(watch).map(drop)
    }

    /// The exit status that a signal has asked for, if one came.
    pub fn status(&self) -> Option<u8> {
        u8::try_from(self.status.load(Ordering::Relaxed)).ok().filter(|&status| status > 0)
    }

    /// Says whether a signal has waited long enough for the present step.
    pub fn overdue(&self) -> impl Fn() -> bool + Send + 'static {
        let overdue = self.overdue.clone();
        move || overdue.load(Ordering::Relaxed)
    }

    /// Lets the first signal end the process at once, as there is nothing left to save.
    pub fn stand_down(&self) {
        IS_SAVED.store(self.status().is_none(), Ordering::Relaxed);
    }
}

impl Drop for Signals {
    /// A program that goes on after a failed run must not be deaf to signals.
    fn drop(&mut self) {
        self.stand_down();
    }
}

/// A flag that rises a little later than `first`. The main thread may be deep in an update, so
/// another one keeps the time.
fn soon_after(first: Arc<AtomicBool>) -> io::Result<Arc<AtomicBool>> {
    let later = Arc::<AtomicBool>::default();
    let raised = later.clone();
    thread::Builder::new().spawn(move || {
        while !first.load(Ordering::Relaxed) {
            thread::sleep(GRACE);
        }
        thread::sleep(GRACE);
        raised.store(true, Ordering::Relaxed);
    })?;
    Ok(later)
}

/// The signals of a closed terminal and of schedulers, but for any that the process was started to
/// ignore, as by `nohup`.
#[cfg(unix)]
fn warnings() -> impl Iterator<Item = c_int> {
    use signal_hook::consts::{SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
    [SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU].into_iter().filter(|&signal| !is_ignored(signal))
}

#[cfg(not(unix))]
fn warnings() -> impl Iterator<Item = c_int> {
    std::iter::empty()
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call reads a signal's disposition")]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: All zeros are a valid `sigaction`. Without a new action, the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Takes a closed console and Ctrl+Break for SIGTERM, which Windows itself never sends.
#[cfg(windows)]
#[allow(unsafe_code, reason = "the crates that wrap this call return before a run has saved")]
fn watch_console(terminate: impl Fn() + Send + 'static) -> io::Result<()> {
    use std::sync::Mutex;

    use windows_sys::Win32::System::Console::{
        CTRL_BREAK_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler,
    };

    static TERMINATE: Mutex<Option<Box<dyn Fn() + Send>>> = Mutex::new(None);

    extern "system" fn handle(event: u32) -> i32 {
        if !matches!(event, CTRL_BREAK_EVENT | CTRL_CLOSE_EVENT) || IS_SAVED.load(Ordering::Relaxed)
        {
            return 0;
        }
        TERMINATE.lock().expect("no holder panics").iter().for_each(|terminate| terminate());
        if event == CTRL_CLOSE_EVENT {
            // Windows ends the process when this thread returns, or else after five seconds.
            thread::sleep(Duration::MAX);
        }
        1
    }

    *TERMINATE.lock().expect("no holder panics") = Some(Box::new(terminate));
    // SAFETY: The handler lasts as long as the process, and may run on any thread.
    match unsafe { SetConsoleCtrlHandler(Some(handle), 1) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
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
