use std::fmt;

use serde::{Deserialize, Serialize};
use tolman_kernels::Grid;

/// What a step puts out for each row. A step that needs no grid takes the numbers in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// This many numbers.
    Row(usize),
    /// A list of items. Dense layers, norms and the softmax take each item by itself.
    Set {
        /// How many items there are.
        count: usize,
        /// How many numbers each has.
        width: usize,
    },
    /// A grid with the channels first.
    Image(Grid),
    /// A grid with the channels last.
    Map(Grid),
}

impl Default for Shape {
    fn default() -> Self {
        Self::Row(0)
    }
}

impl Shape {
    /// An image of these channels, height and width.
    pub fn image([channels, height, width]: [usize; 3]) -> Self {
        Self::Image(Grid { height, width, channels })
    }

    /// How many numbers it has.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Row(width) => width,
            Self::Set { count, width } => count.saturating_mul(width),
            Self::Image(grid) | Self::Map(grid) => grid.elements(),
        }
    }

    /// How many numbers each of its items has. Anything but a set is one item.
    #[inline]
    pub fn item(self) -> usize {
        if let Self::Set { width, .. } = self { width } else { self.width() }
    }

    /// As many items, of another width.
    pub(super) fn with_item(self, width: usize) -> Self {
        if let Self::Set { count, .. } = self {
            Self::Set { count, width }
        } else {
            Self::Row(width)
        }
    }

    /// As many places, with another number of channels.
    pub(crate) fn with_channels(self, channels: usize) -> Self {
        match self {
            Self::Image(grid) => Self::Image(Grid { channels, ..grid }),
            Self::Map(grid) => Self::Map(Grid { channels, ..grid }),
            other => other.with_item(channels),
        }
    }

    /// Whether it is an image or a map.
    pub fn is_grid(self) -> bool {
        matches!(self, Self::Image(_) | Self::Map(_))
    }

    /// Its grid. A row is one place with many channels, and a set has a place for each item.
    #[inline]
    pub fn grid(self) -> Grid {
        match self {
            Self::Row(channels) => Grid { height: 1, width: 1, channels },
            Self::Set { count, width } => Grid { height: 1, width: count, channels: width },
            Self::Image(grid) | Self::Map(grid) => grid,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Row(width) => write!(f, "a row of {width}"),
            Self::Set { count, width } => write!(f, "a list of {count} items of {width}"),
            Self::Image(Grid { height, width, channels })
            | Self::Map(Grid { height, width, channels }) => {
                write!(f, "a {height}×{width} grid with {channels} channels")
            }
        }
    }
}
