//! A game that ships a trained policy, and depends on `tolman-policy` alone.
//!
//! The policy is the `policy.tolman` of `tolman train ppo CartPole-v1 --seed 0`, built into the
//! program. The same program runs as WebAssembly.

use std::process::ExitCode;

use tolman_policy::{Policy, Result};

const POLICY: &[u8] = include_bytes!("cart-pole.tolman");
const FRAMES: usize = 3000;

/// The game's own physics: a light pole on a cart, 50 frames a second.
fn advance([x, speed, angle, spin]: [f32; 4], force: f32) -> [f32; 4] {
    let push = force / 1.1;
    let spin_rate = 1.6 * (9.8 * angle.sin() - push * angle.cos());
    let speed_rate = push - 0.045 * spin_rate * angle.cos();
    [x + 0.02 * speed, speed + 0.02 * speed_rate, angle + 0.02 * spin, spin + 0.02 * spin_rate]
}

fn main() -> Result<ExitCode> {
    let mut player = Policy::from_bytes(POLICY)?.predictor();
    let mut state = [0.0, 0.0, 0.1, 0.0];
    for frame in 0..FRAMES {
        let pushes_right = player.predict_floats(&state)?.discrete()? == 1;
        state = advance(state, if pushes_right { 10.0 } else { -10.0 });
        if state[2].abs() > 0.21 {
            println!("the pole fell at frame {frame}");
            return Ok(ExitCode::FAILURE);
        }
    }
    println!("the pole stood for {FRAMES} frames");
    Ok(ExitCode::SUCCESS)
}
