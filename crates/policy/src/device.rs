use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Where networks learn. They always act on the CPU, and no file records this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU for large networks if the build has one at hand, and else the CPU.
    #[default]
    Auto,
    /// The CPU, on which alone runs repeat bit for bit.
    Cpu,
    /// A GPU through Vulkan, Metal or DirectX 12. Needs the cargo feature `wgpu`.
    Wgpu,
    /// An NVIDIA GPU. Needs the cargo feature `cuda`.
    Cuda,
}

impl DeviceKind {
    /// The name that `--device` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Wgpu => "wgpu",
            Self::Cuda => "cuda",
        }
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DeviceKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let mut kinds = [Self::Auto, Self::Cpu, Self::Wgpu, Self::Cuda].into_iter();
        kinds.find(|kind| kind.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            Error::Setting(format!("device is {name:?}, but must be cpu, wgpu, cuda or auto"))
        })
    }
}
