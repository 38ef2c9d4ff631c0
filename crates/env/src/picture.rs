use std::fmt;

use crate::{Error, Result};

/// What an environment looks like: rows of pixels from the top, each a red, a green and a blue byte.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    rgb: Vec<u8>,
}

impl Picture {
    /// A picture of at least one pixel. `rgb` must have three bytes for each.
    pub fn new(width: usize, height: usize, rgb: Vec<u8>) -> Result<Self> {
        let refuse = |why: &str| {
            Err(Error::Setting(format!("a picture {width} wide and {height} high {why}")))
        };
        match width.saturating_mul(height).saturating_mul(3) {
            0 => refuse("has no pixels"),
            bytes if bytes == rgb.len() => Ok(Self { width, height, rgb }),
            _ => refuse(&format!("needs 3 bytes a pixel, but has {} in all", rgb.len())),
        }
    }

    /// The number of pixels in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The bytes of all the pixels.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { width, height, .. } = self;
        f.debug_struct("Picture")
            .field("width", width)
            .field("height", height)
            .finish_non_exhaustive()
    }
}
