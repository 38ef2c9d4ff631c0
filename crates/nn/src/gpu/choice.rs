//! Choosing where networks learn.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use burn::tensor::Device;
use tolman_policy::{Activation, DeviceKind, Error, MlpSpec, Result};
use tolman_spaces::Rng;

use crate::{Init, Network, Optimized, OptimizerSpec, State, matrix};

/// The multiplications in a minibatch's forward pass from which `auto` takes a GPU. Below this,
/// the CPU is through in about the time that a GPU's many launches and its read-back take.
const GPU_WORK: u128 = 1 << 27;

/// The GPUs, in the order that `auto` prefers them, and whether this build has their code.
const GPUS: [(DeviceKind, bool); 2] = [
    (DeviceKind::Cuda, cfg!(feature = "cuda")),
    (DeviceKind::Wgpu, cfg!(feature = "wgpu-untuned")),
];

/// The device for networks whose forward pass takes `work` multiplications on a minibatch, and
/// which kind it is. A GPU that was asked for by name and cannot be had is an error.
pub fn choose_device(asked: DeviceKind, work: u128) -> Result<(Device, DeviceKind)> {
    let cpu = (Device::flex(), DeviceKind::Cpu);
    match asked {
        DeviceKind::Cpu => Ok(cpu),
        DeviceKind::Auto if work < GPU_WORK => Ok(cpu),
        DeviceKind::Auto => {
            // A GPU that is emulated in software is far slower than the CPU itself.
            let real = |kind| caught(|| Ok(open(kind).is_some_and(|gpu| is_hardware(&gpu))));
            let mut kinds = built_devices().skip(1).filter(|&kind| real(kind) == Ok(true));
            Ok(kinds.find_map(|kind| Some((working(kind).ok()?, kind))).unwrap_or(cpu))
        }
        kind if !GPUS.contains(&(kind, true)) => Err(Error::Setting(format!(
            "device is {kind}, but this build lacks the cargo feature `{kind}`; build with \
             `--features {kind}`, or use cpu"
        ))),
        kind => working(kind)
            .map(|device| (device, kind))
            .map_err(|fault| Error::Setting(format!("device is {kind}, but {fault}"))),
    }
}

/// The devices that this build has the code for.
pub fn built_devices() -> impl Iterator<Item = DeviceKind> {
    let gpus = GPUS.into_iter().filter_map(|(kind, is_built)| is_built.then_some(kind));
    [DeviceKind::Cpu].into_iter().chain(gpus)
}

/// The GPU of this kind, or why it cannot be used. A driver may be there without the compiler of
/// its kernels, so each is tried, once in a process.
fn working(kind: DeviceKind) -> Result<Device, String> {
    static TRIED: [OnceLock<Result<Device, String>>; 2] = [const { OnceLock::new() }; 2];
    let is_cuda = kind == DeviceKind::Cuda;
    let try_out = || {
        let absent = "no GPU with a driver for it was found";
        let gpu = caught(|| Ok(open(kind))).ok().flatten().ok_or(absent)?;
        let hint = if is_cuda { " (it needs the CUDA toolkit; set CUDA_PATH)" } else { "" };
        caught(|| check_update(&gpu))
            .map_err(|fault| format!("a trial update failed{hint}: {fault}"))?;
        Ok(gpu)
    };
    TRIED[usize::from(is_cuda)].get_or_init(try_out).clone()
}

/// burn reports a broken device by panicking.
fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let text = |panic: Box<dyn Any + Send>| match panic.downcast::<String>() {
        Ok(text) => *text,
        Err(panic) => panic.downcast::<&str>().map_or("a panic", |text| *text).into(),
    };
    catch_unwind(AssertUnwindSafe(work)).map_err(text)?.map_err(|error| error.to_string())
}

/// An error unless a small update comes out as on the CPU.
fn check_update(gpu: &Device) -> Result<()> {
    let update = |device: &Device| {
        let spec = MlpSpec::new(4, &[8], 1, Activation::Tanh);
        let network = Network::new(spec, Init::Uniform, &mut Rng::new(0), device)?;
        let mut network = Optimized::new(network, OptimizerSpec::adam(1.0));
        let rows = matrix((0..32).map(|x| (x as f32).sin()).collect(), 4, device);
        let loss = network.forward(rows).exp().mean();
        network.descend(loss, 1.0, 1.0)?;
        let weights = network.parameter.values().to_vec();
        network.check_optimizers().map(|()| weights)
    };
    let mut pairs = update(gpu)?.into_iter().zip(update(&Device::flex())?);
    match pairs.all(|(there, here)| (there - here).abs() < 1e-2) {
        true => Ok(()),
        false => Err(Error::Setting("its result differs from the CPU's".into())),
    }
}

fn open(kind: DeviceKind) -> Option<Device> {
    #[cfg(any(feature = "wgpu-untuned", feature = "cuda"))]
    use burn::tensor::DeviceType;
    match kind {
        #[cfg(feature = "wgpu-untuned")]
        DeviceKind::Wgpu => (!Device::enumerate(DeviceType::Wgpu).is_empty())
            .then(|| Device::wgpu(burn::tensor::DeviceKind::DefaultDevice)),
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => Device::enumerate(DeviceType::Cuda).into_vec().into_iter().next(),
        _ => None,
    }
}

fn is_hardware(device: &Device) -> bool {
    match device.as_dispatch() {
        #[cfg(any(feature = "wgpu-untuned", feature = "cuda"))]
        burn::backend::DispatchDevice::Cube(gpu) => {
            gpu.client().properties().identity.physical.is_some()
        }
        _ => false,
    }
}

/// The most bytes that one tensor on a device may have.
pub fn largest_array(device: &Device) -> u128 {
    match device.as_dispatch() {
        #[cfg(any(feature = "wgpu-untuned", feature = "cuda"))]
        burn::backend::DispatchDevice::Cube(gpu) => {
            gpu.client().properties().memory.max_page_size.into()
        }
        _ => u128::MAX,
    }
}
