//! What an update asks of a GPU, and how that grows with a sequence's length.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tolman::nn::burn::tensor::{Device, Tensor};
use tolman::nn::{Init, Input, Network, Packing, choose_device, gradient, read_backs};
use tolman::policy::MemorySpec;
use tolman::prelude::*;

use crate::Result;
use crate::cases::{Case, chosen};
use crate::timing::{median, time};

static LAUNCHES: AtomicU64 = AtomicU64::new(0);

#[cfg(any(feature = "wgpu-untuned", feature = "cuda"))]
mod with_gpus {
    use cubecl::logging::{LaunchObservation, LaunchObserver};

    struct Counter;

    impl LaunchObserver for Counter {
        fn launched(&self, _: &'static str) {
            super::LAUNCHES.fetch_add(1, super::Relaxed);
        }
    }

    pub fn observe_launches() -> impl Sized {
        LaunchObservation::new(std::sync::Arc::new(Counter))
    }

    pub fn name(device: &super::Device) -> String {
        device.identity().map(|identity| identity.name).unwrap_or_default()
    }
}

#[cfg(not(any(feature = "wgpu-untuned", feature = "cuda")))]
mod with_gpus {
    pub fn observe_launches() -> impl Sized {}

    pub fn name(_: &super::Device) -> String {
        String::new()
    }
}

pub use with_gpus::name;

/// The launches and the read-backs of some work.
fn count(work: &mut dyn FnMut()) -> [u64; 2] {
    let _observation = with_gpus::observe_launches();
    let before = [LAUNCHES.load(Relaxed), read_backs()];
    work();
    [LAUNCHES.load(Relaxed) - before[0], read_backs() - before[1]]
}

pub fn count_all(gpu: DeviceKind) -> Result<bool> {
    println!("| Update | Launches a minibatch | Read-backs a round | Minibatches a round |");
    println!("| --- | --: | --: | --: |");
    for name in chosen() {
        let mut case = Case::new(name, gpu, true)?;
        // These rounds tune the kernels, and find which can be fused.
        (0..2).try_for_each(|_| case.round(count).map(drop))?;
        let ([launches, read_backs], minibatches) = case.round(count)?;
        println!("| {name} | {} | {read_backs} | {minibatches} |", launches / minibatches);
    }
    if chosen().any(|name| name == "lstm") {
        time_sequences(&choose_device(gpu, 0)?.0)?;
    }
    Ok(true)
}

/// Times a pass through an LSTM and back.
fn time_sequences(device: &Device) -> Result<()> {
    const SEQUENCES: usize = 16;
    const WIDTH: usize = 32;
    let layer = MemorySpec::new(CellKind::Lstm, WIDTH, WIDTH, 1);
    let mut network = Network::new(layer, Init::Uniform, &mut Rng::new(0), device)?;
    println!("\n| Steps of a sequence | Milliseconds a step |\n| --: | --: |");
    for length in [32, 128, 512] {
        let packing = Packing::new(&[length; SEQUENCES]);
        let mut pass = || {
            let rows = Input::from(Tensor::ones([SEQUENCES * length, WIDTH], device));
            let first = Tensor::zeros([SEQUENCES, 2 * WIDTH], device);
            let output = network.forward(rows.in_sequences(&packing, first));
            gradient(output.sum(), &[&mut network.parameter]);
        };
        pass();
        let times = (0..3).map(|_| time(&mut pass).as_secs_f64() * 1e3 / length as f64);
        println!("| {length} | {:.2} |", median(times.collect()));
    }
    Ok(())
}
