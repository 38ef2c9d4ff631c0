//! What must hold on a GPU besides the updates' numbers.

use tolman::nn::{
    Init, Network, Optimized, OptimizerSpec, State, accelerator, choose_device, largest_array,
    matrix, read_backs,
};
use tolman::policy::{Actor, MlpSpec};
use tolman::prelude::*;

use crate::Result;
use crate::agreement::{gap, settings, tolerance};
use crate::noise::Noise;

type Check = fn(DeviceKind) -> Result<bool>;

pub fn check_all(gpu: DeviceKind) -> Result<bool> {
    let checks: [(&str, Check); 5] = [
        ("A bad step changes nothing, and is reported", a_bad_step_changes_nothing),
        ("An overflowing loss stops a run", an_overflow_stops_a_run),
        ("A round of updates waits once, and valuing a rollout once", rounds_seldom_wait),
        ("Acting gives the CPU's actions", acting_agrees),
        ("An update that the device cannot hold is refused", too_large_is_refused),
    ];
    let mut passes = true;
    for (claim, check) in checks {
        let holds = check(gpu)?;
        println!("- {claim}: {}", if holds { "yes" } else { "**no**" });
        passes &= holds;
    }
    Ok(passes)
}

fn trainer(algorithm: &impl tolman::train::Algorithm, gpu: DeviceKind) -> Result<Trainer> {
    let mut settings = Settings::new(32).with_seed(0);
    settings.device = gpu;
    let numbers = |size| Space::uniform_box(&[size], -1.0, 1.0);
    let task = Noise { observations: numbers(4), actions: numbers(2), end_rate: 0.15 };
    Ok(Trainer::new(algorithm, task.copies(2)?, &settings)?)
}

fn a_bad_step_changes_nothing(gpu: DeviceKind) -> Result<bool> {
    let device = &choose_device(gpu, 0)?.0;
    // The weights after steps on losses of these sizes, the steps that counted, and any error.
    let after = |sizes: &[f32]| -> Result<_> {
        let spec = MlpSpec::new(4, &[8], 1, Activation::Tanh);
        let network = Network::new(spec, Init::Uniform, &mut Rng::new(0), device)?;
        let mut network = Optimized::new(network, OptimizerSpec::adam(1e-2));
        for &size in sizes {
            let rows = matrix((0..32).map(|x| (x as f32).cos()).collect(), 4, device);
            let loss = network.forward(rows).mean() * matrix(vec![size], 1, device).flatten(0, 1);
            network.descend(loss, 0.1, 1.0)?;
        }
        let error = network.check_optimizers().err().map(|error| error.to_string());
        Ok((network.parameter.values().to_vec(), network.steps(), error.unwrap_or_default()))
    };
    let (good, 1, no_error) = after(&[1.0])? else { return Ok(false) };
    let mut holds = no_error.is_empty() && good != after(&[])?.0;
    // The square of the last one's gradient overflows.
    for (size, cause) in [(f32::NAN, "loss"), (f32::INFINITY, "loss"), (1e30, "gradient")] {
        let (weights, steps, error) = after(&[1.0, size])?;
        holds &= gap(&weights, &good) < 1e-6 && steps == 1 && error.contains(cause);
    }
    Ok(holds)
}

fn an_overflow_stops_a_run(gpu: DeviceKind) -> Result<bool> {
    let mut trainer = trainer(&settings::<Ppo>(&["n_steps = 16; ent_coef = 3e38"])?, gpu)?;
    let first = trainer.policy().network().clone();
    let is_reported = trainer
        .learn(&mut [])
        .is_err_and(|error| error.to_string().contains("the loss is not finite"));
    let file = tempfile::NamedTempFile::new()?;
    Ok(is_reported && trainer.save(file.path()).is_err() && *trainer.policy().network() == first)
}

fn rounds_seldom_wait(gpu: DeviceKind) -> Result<bool> {
    let waits = |mut trainer: Trainer| -> Result<u64> {
        let before = read_backs();
        trainer.learn(&mut [])?;
        Ok(if trainer.agent().clock().updates > 1 { read_backs() - before } else { 0 })
    };
    let ppo = settings::<Ppo>(&["n_steps = 16; batch_size = 32; n_epochs = 3"])?;
    let replay = "learning_starts = 20; train_freq = 16; gradient_steps = 3; batch_size = 32";
    let [sac, td3] =
        [trainer(&settings::<Sac>(&[replay])?, gpu)?, trainer(&settings::<Td3>(&[replay])?, gpu)?];
    Ok([waits(trainer(&ppo, gpu)?)?, waits(sac)?, waits(td3)?] == [2, 1, 1])
}

fn acting_agrees(gpu: DeviceKind) -> Result<bool> {
    let ppo =
        settings::<Ppo>(&["use_sde = true; policy.memory.size = 24; policy.ortho_init = false"])?;
    let policy = trainer(&ppo, DeviceKind::Cpu)?.policy();
    let network = policy.network().clone();
    let on_gpu = accelerator(network.spec().clone(), &choose_device(gpu, 0)?.0)?;
    let actor = Actor::new(network.clone(), 2, 0);
    let mut actors = [actor.clone(), actor.with_accelerator(Some(on_gpu))];
    let mut obs = Batch::new(policy.preparer().layout(), 2);
    let mut actions = Batch::new(network.distribution().layout(), 2);
    let (rng, before) = (&mut Rng::new(0), read_backs());
    let mut holds = true;
    for step in 1..=4 {
        (0..2).for_each(|row| obs.row_mut(row).sample(rng));
        let weights: Vec<_> = network.weights().iter().map(|x| x / step as f32).collect();
        for actor in &mut actors {
            actor.set_weights(&weights)?;
            actor.act(&obs, false, &mut actions)?;
            actor.remember();
        }
        let [here, there] =
            actors.each_ref().map(|own| own.memories().flatten().chain(own.samples()));
        holds &= gap(here, there) < tolerance(gpu);
    }
    Ok(holds && read_backs() - before == 4)
}

fn too_large_is_refused(gpu: DeviceKind) -> Result<bool> {
    const WIDTH: u128 = 4096;
    let steps = largest_array(&choose_device(gpu, 0)?.0) / (4 * WIDTH);
    let mut a2c = settings::<A2c>(&[&format!("n_steps = {steps}")])?;
    a2c.policy.net_arch = NetArch::separate(&[WIDTH as usize]);
    Ok(trainer(&a2c, gpu).is_err_and(|error| error.to_string().contains("take fewer rows")))
}
