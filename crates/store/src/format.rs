pub(crate) const MAGIC: [u8; 8] = *b"\x89TOLMAN\n";

/// The type byte of a MessagePack section.
pub(crate) const VALUE: u8 = 0;

/// What a file holds, and which revision of that content's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// A short name, such as `policy`.
    pub kind: &'static str,
    /// The version that is written, and the newest that is read.
    pub version: u32,
}

impl Format {
    /// One of Tolman's own kinds, at the version that this release writes. They share a version,
    /// because they hold each other's sections. Give a kind of your own its own version.
    pub const fn own(kind: &'static str) -> Self {
        Self { kind, version: 2 }
    }
}

/// A number type that an array section can hold.
pub trait Element: sealed::Element {}

pub(crate) mod sealed {
    pub trait Element: bytemuck::Pod {
        const TYPE: u8;
    }
}

macro_rules! elements {
    ($($element:ty = $code:literal),*) => {
        $(
            impl Element for $element {}
            impl sealed::Element for $element {
                const TYPE: u8 = $code;
            }
        )*

        /// Bytes per element of a section, if its type byte is known.
        pub(crate) fn element_size(code: u8) -> Option<u64> {
            match code {
                VALUE => Some(1),
                $($code => Some(size_of::<$element>() as u64),)*
                _ => None,
            }
        }
    };
}

elements!(u8 = 1, f32 = 2, f64 = 3, i64 = 4, u32 = 5, u64 = 6);
