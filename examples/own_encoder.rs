//! Gives PPO a burn module of our own to read the screen with. Any algorithm takes one the same
//! way, and then optimises it, saves it and moves it to its device.

use serde::{Deserialize, Serialize};
use tolman::nn::burn::module::Module;
use tolman::nn::burn::nn::conv::{Conv2d, Conv2dConfig};
use tolman::nn::burn::nn::{Linear, LinearConfig};
use tolman::nn::burn::tensor::{Device, Tensor, activation::gelu};
// The derived code of a module looks for `burn` by this name.
use tolman::nn::{CustomEncoder, Fields, WithEncoder, attach_encoder, burn};
use tolman::prelude::*;
use tolman::spaces::Leaf;

#[derive(Module, Debug)]
struct Layers {
    conv: Conv2d,
    linear: Linear,
}

/// The encoder's settings, which checkpoints keep.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Screen {
    filters: usize,
}

impl CustomEncoder for Screen {
    const NAME: &'static str = "screen";
    type Module = Layers;

    fn init(&self, fields: &[&Leaf], device: &Device) -> Layers {
        let [channels, height, width] = [0, 1, 2].map(|axis| fields[0].shape[axis]);
        let conv = Conv2dConfig::new([channels, self.filters], [2, 2]).with_stride([2, 2]);
        let linear = LinearConfig::new(self.filters * (height / 2) * (width / 2), 64);
        Layers { conv: conv.init(device), linear: linear.init(device) }
    }

    fn forward(&self, layers: &Layers, fields: &Fields<'_>) -> tolman::train::Result<Tensor<2>> {
        // The observation is a single image, so its key is empty.
        let maps = gelu(layers.conv.forward(fields.image("")?));
        Ok(gelu(layers.linear.forward(maps.flatten(1, 3))))
    }
}

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(50_000)?;
    let game = tolman::EnvConfig::new("MiniBreakout-v0");
    let mut ppo = Ppo::default();
    (ppo.n_steps, ppo.batch_size, ppo.n_epochs, ppo.learning_rate) = (64, 256, 4, 3e-3.into());
    let algorithm = WithEncoder { algorithm: ppo, encoder: Screen { filters: 8 } };
    let mut trainer =
        Trainer::new(&algorithm, game.vector(16)?, &Settings::new(steps).with_seed(0))?;
    trainer.learn(&mut [])?;

    // Files hold the module's weights, and the program brings its code.
    let path = std::env::temp_dir().join("own-encoder.tolman");
    trainer.save(&path)?;
    let loaded = Trainer::load::<WithEncoder<Ppo, Screen>>(&path, game.vector(16)?)?;
    let policy = attach_encoder(Policy::load(&path)?, &algorithm.encoder)?;
    let scores = evaluate(&policy, &mut game.vector(4)?, &Evaluation::new(100))?;
    println!(
        "{:.1} bricks a game after {} steps; random play breaks 0.4",
        scores.mean_return(),
        loaded.agent().steps()
    );
    Ok(())
}
