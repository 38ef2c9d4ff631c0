//! Finding a folder again after it was moved.

use std::io;
use std::path::{Path, PathBuf};

use same_file::Handle;

/// An open folder, by which a writer finds it again after it was moved or renamed. By then its
/// first path may lead to somebody else's folder. Only on Linux can a moved folder be found;
/// elsewhere the move is noticed, and is an error.
#[derive(Debug)]
pub struct Anchor {
    handle: Handle,
    first_path: PathBuf,
}

impl Anchor {
    /// Takes hold of a folder that exists.
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { handle: Handle::from_path(folder)?, first_path: folder.canonicalize()? })
    }

    /// Whether a path leads to this folder.
    pub fn is_at(&self, path: &Path) -> bool {
        Handle::from_path(path).is_ok_and(|there| there == self.handle)
    }

    /// Where the folder is now.
    pub fn path(&self) -> io::Result<PathBuf> {
        let mut places =
            [Some(self.first_path.clone()), self.ask_the_system()].into_iter().flatten();
        places.find(|path| self.is_at(path)).ok_or_else(|| {
            let reason =
                format!("the folder {} was deleted or moved away", self.first_path.display());
            io::Error::new(io::ErrorKind::NotFound, reason)
        })
    }

    #[cfg(target_os = "linux")]
    fn ask_the_system(&self) -> Option<PathBuf> {
        use std::os::fd::AsRawFd;
        std::fs::read_link(format!("/proc/self/fd/{}", self.handle.as_raw_fd())).ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn ask_the_system(&self) -> Option<PathBuf> {
        None
    }
}
