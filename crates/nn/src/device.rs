//! Choosing where networks learn.

use burn::tensor::Device;
use tolman_policy::{DeviceKind, Error, Result};

/// The multiplications in a minibatch's forward pass from which `auto` takes a GPU. Below this,
/// the CPU is through in about the time that a GPU's many launches and its read-back take.
const GPU_WORK: u128 = 1 << 27;

/// The GPUs, in the order that `auto` prefers them, and whether this build has their code.
const GPUS: [(DeviceKind, bool); 2] =
    [(DeviceKind::Cuda, cfg!(feature = "cuda")), (DeviceKind::Wgpu, cfg!(feature = "wgpu"))];

/// The device for networks whose forward pass takes `work` multiplications on a minibatch, and
/// which kind it is. A GPU that was asked for by name and cannot be had is an error.
pub fn choose_device(asked: DeviceKind, work: u128) -> Result<(Device, DeviceKind)> {
    let cpu = (Device::flex(), DeviceKind::Cpu);
    match asked {
        DeviceKind::Cpu => Ok(cpu),
        DeviceKind::Auto if work < GPU_WORK => Ok(cpu),
        DeviceKind::Auto => {
            let real = |(kind, _)| Some((find(kind).filter(is_hardware)?, kind));
            Ok(GPUS.into_iter().find_map(real).unwrap_or(cpu))
        }
        kind if !GPUS.contains(&(kind, true)) => Err(Error::Setting(format!(
            "device is {kind}, but this build lacks the cargo feature `{kind}`; build with \
             `--features {kind}`, or use cpu"
        ))),
        kind => find(kind).map(|device| (device, kind)).ok_or_else(|| {
            Error::Setting(format!(
                "device is {kind}, and this build has the feature `{kind}`, but no GPU with a \
                 driver for it was found"
            ))
        }),
    }
}

/// The devices that this build has the code for.
pub fn built_devices() -> impl Iterator<Item = DeviceKind> {
    let gpus = GPUS.into_iter().filter_map(|(kind, is_built)| is_built.then_some(kind));
    [DeviceKind::Cpu].into_iter().chain(gpus)
}

fn find(kind: DeviceKind) -> Option<Device> {
    #[cfg(any(feature = "wgpu", feature = "cuda"))]
    use burn::tensor::DeviceType;
    match kind {
        #[cfg(feature = "wgpu")]
        DeviceKind::Wgpu => (!Device::enumerate(DeviceType::Wgpu).is_empty())
            .then(|| Device::wgpu(burn::tensor::DeviceKind::DefaultDevice)),
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => Device::enumerate(DeviceType::Cuda).into_vec().into_iter().next(),
        _ => None,
    }
}

/// A GPU that is emulated in software is far slower than the CPU itself.
#[cfg(any(feature = "wgpu", feature = "cuda"))]
fn is_hardware(device: &Device) -> bool {
    device.identity().is_some_and(|identity| identity.physical.is_some())
}

#[cfg(not(any(feature = "wgpu", feature = "cuda")))]
fn is_hardware(_: &Device) -> bool {
    false
}
