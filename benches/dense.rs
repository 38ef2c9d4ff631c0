//! Times a dense stack's forward and backward pass, fused and in plain burn (whose matrix products
//! come from the `gemm` crate).
//!
//! The two sides take turns and the median counts, because a shared machine's speed drifts.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use tolman::nn::burn::tensor::Device;
use tolman::nn::{Init, Network, matrix, ops, plain};
use tolman::policy::spaces::Rng;
use tolman::policy::{Activation, MlpSpec, Plan};

const ROUNDS: usize = 9;
const INPUTS: usize = 4;

fn main() -> tolman::policy::Result<()> {
    println!(
        "| Hidden layers | Batch | Fused (µs) | Plain burn (µs) | Ratio |\n|---|--:|--:|--:|--:|"
    );
    for (width, activation, rows) in [
        (64, Activation::Tanh, 64),
        (64, Activation::Tanh, 256),
        (64, Activation::Relu, 256),
        (256, Activation::Relu, 256),
        (1024, Activation::Relu, 256),
    ] {
        let (rng, device) = (&mut Rng::new(0), Device::flex());
        let spec = MlpSpec::new(INPUTS, &[width, width], 1, activation);
        let network = Network::new(spec, Init::Uniform, rng, &device)?;
        let plan = Arc::new(Plan::new(network.graph().clone()));
        let input =
            matrix((0..rows * INPUTS).map(|_| rng.normal() as f32).collect(), INPUTS, &device);

        let repeats = 1 + 200_000_000 / (rows * plan.graph().parameters());
        let microseconds = |is_fused: bool| {
            let started = Instant::now();
            for _ in 0..repeats {
                let weights = vec![ops::Weights::new(network.parameter.tracked())];
                let ran = match is_fused {
                    true => ops::network(&plan, weights, input.clone().into(), false, &device),
                    false => plain::network(plan.graph(), weights, input.clone().into(), false),
                };
                black_box(ran.output.sum().backward());
            }
            started.elapsed().as_secs_f64() * 1e6 / repeats as f64
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| [true, false].map(microseconds)).collect();
        let [fused, plain] = [0, 1].map(|side| {
            let mut times: Vec<f64> = rounds.iter().map(|round| round[side]).collect();
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        println!(
            "| {width}×{width} {activation:?} | {rows} | {fused:.0} | {plain:.0} | {:.1}× |",
            plain / fused
        );
    }
    Ok(())
}
