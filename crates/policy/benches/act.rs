//! Times one action of the policy file that is named, or else of the example's, and prints JSON.
//! `benches/runtime.py` compares it with onnxruntime.

use std::hint::black_box;
use std::time::Instant;

use tolman_policy::spaces::Rng;
use tolman_policy::{Batch, Policy, Result};

const OBSERVATIONS: usize = 1000;
const PASSES: usize = 300;

fn main() -> Result<()> {
    let policy = match std::env::args().skip(1).find(|word| !word.starts_with('-')) {
        Some(path) => Policy::load(path)?,
        None => Policy::from_bytes(include_bytes!("../examples/cart-pole.tolman"))?,
    };
    let (mut obs, mut rng) = (Batch::new(policy.observation_layout(), OBSERVATIONS), Rng::new(0));
    (0..OBSERVATIONS).for_each(|row| obs.row_mut(row).sample(&mut rng));

    let (mut predictor, started) = (policy.predictor(), Instant::now());
    for row in (0..OBSERVATIONS).cycle().take(OBSERVATIONS * PASSES) {
        black_box(predictor.predict(obs.row(row))?);
    }
    let seconds = started.elapsed().as_secs_f64() / (OBSERVATIONS * PASSES) as f64;
    println!("{{\"seconds\": {seconds:e}}}");
    Ok(())
}
