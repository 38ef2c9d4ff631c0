//! Files that other processes lock or have open, which Windows is stricter about than Unix.

use std::fs::{File, TryLockError};
use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a virus scanner, or for a reader of a large checkpoint.
const PATIENCE: Duration = Duration::from_secs(10);

// Windows's error codes.
const INVALID_FUNCTION: i32 = 1;
const ACCESS_DENIED: i32 = 5;
const SHARING_VIOLATION: i32 = 32;
const NOT_SUPPORTED: i32 = 50;

/// Locks a file until it is closed, and returns false if somebody else has locked it.
///
/// A file system without locks is still worth writing to, so there the answer is true. Windows
/// cannot lock a file that is open only for appending, which is an error.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) if lacks_locks(&error) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn lacks_locks(error: &io::Error) -> bool {
    // Unix has no other reason to refuse, and each network file system has its own code for it.
    cfg!(unix)
        || error.kind() == io::ErrorKind::Unsupported
        || matches!(error.raw_os_error(), Some(INVALID_FUNCTION | NOT_SUPPORTED))
}

/// Whether a failed rename or removal may be due to a program that has the file open. That happens
/// only on Windows.
pub fn is_held(error: &io::Error) -> bool {
    cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
}

/// Repeats a rename or a removal while the file [is held](is_held), for up to ten seconds.
pub fn when_released(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match change() {
            Err(error) if is_held(&error) && started.elapsed() < PATIENCE => {
                sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}
