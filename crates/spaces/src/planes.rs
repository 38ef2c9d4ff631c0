use std::fmt;

use serde::{Deserialize, Serialize};

/// The number type in which a field is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plane {
    /// `f32`: real boxes.
    Floats,
    /// `u8`: pixels and other byte boxes, and MultiBinary.
    Bytes,
    /// `i64`: integer boxes, Discrete and MultiDiscrete.
    Ints,
}

impl fmt::Display for Plane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Floats => "f32",
            Self::Bytes => "u8",
            Self::Ints => "i64",
        })
    }
}

/// One of something for each [`Plane`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Planes<F, B, I> {
    /// For the `f32` plane.
    pub floats: F,
    /// For the `u8` plane.
    pub bytes: B,
    /// For the `i64` plane.
    pub ints: I,
}

/// A count of elements in each plane.
pub type Widths = Planes<usize, usize, usize>;

pub(crate) type Slices<'a> = Planes<&'a [f32], &'a [u8], &'a [i64]>;
pub(crate) type SlicesMut<'a> = Planes<&'a mut [f32], &'a mut [u8], &'a mut [i64]>;

impl Widths {
    /// The memory that this many elements take.
    pub fn size_in_bytes(&self) -> usize {
        4 * self.floats + self.bytes + 8 * self.ints
    }

    pub(crate) fn get_mut(&mut self, plane: Plane) -> &mut usize {
        match plane {
            Plane::Floats => &mut self.floats,
            Plane::Bytes => &mut self.bytes,
            Plane::Ints => &mut self.ints,
        }
    }
}

/// `f32`, `u8` or `i64`: the element type of one plane.
pub trait Element: sealed::Element {}

pub(crate) mod sealed {
    use super::{Plane, Slices, SlicesMut};

    pub trait Element: Copy + 'static {
        const PLANE: Plane;
        fn pick(planes: Slices<'_>) -> &[Self];
        fn pick_mut(planes: SlicesMut<'_>) -> &mut [Self];
    }
}

macro_rules! element {
    ($element:ty, $plane:ident, $field:ident) => {
        impl Element for $element {}
        impl sealed::Element for $element {
            const PLANE: Plane = Plane::$plane;
            #[inline]
            fn pick(planes: Slices<'_>) -> &[Self] {
                planes.$field
            }
            #[inline]
            fn pick_mut(planes: SlicesMut<'_>) -> &mut [Self] {
                planes.$field
            }
        }
    };
}

element!(f32, Floats, floats);
element!(u8, Bytes, bytes);
element!(i64, Ints, ints);
