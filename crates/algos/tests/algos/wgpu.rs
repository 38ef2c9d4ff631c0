//! Updates on wgpu against those on the CPU. Any Vulkan driver will do, a software one included.

use tolman_algos::{EncoderKind, EntCoef, OptimizerClass, OptimizerKwargs};
use tolman_env::VecEnv;
use tolman_policy::{Activation, CellKind};
use tolman_train::{Algorithm, DeviceKind, Settings, TrainFreq, Trainer, Weights};

use crate::custom::with_row_sums;
use crate::networks::{Aim, Riddle, recurrent, recurrent_ppo};
use crate::{
    Rows, a2c, cart_poles, copies, dqn, learn, pendulums, ppo, rainbow, reps, sac, td3, tqc,
};

/// With its usual `eps`, Adam's first step is the gradient's sign, which rounding decides where the
/// gradient is 0. With this one, the step shows the gradient's size.
fn smooth() -> Option<OptimizerKwargs> {
    let mut kwargs = OptimizerKwargs::default();
    kwargs.eps = Some(0.01);
    Some(kwargs)
}

fn weights(trainer: &mut Trainer) -> Weights {
    trainer.agent_mut().weights().unwrap()
}

/// Runs until the first round of updates is through, on each device, and swaps their checkpoints.
fn assert_devices_agree<A: Algorithm, V: VecEnv + 'static>(
    algorithm: A,
    envs: impl Fn() -> V,
    steps: u64,
) {
    let run = |device, other| {
        let mut settings = Settings::new(steps).with_seed(0);
        settings.device = device;
        let (mut trainer, rows) =
            (Trainer::new(&algorithm, envs(), &settings).unwrap(), Rows::default());
        assert_eq!(trainer.agent().device(), device);
        trainer.agent_mut().log_to(rows.clone());
        let first = weights(&mut trainer);
        let (mut trainer, file) = (learn(trainer), tempfile::NamedTempFile::new().unwrap());

        trainer.save(file.path()).unwrap();
        let mut moved = Trainer::load_on::<A>(file.path(), envs(), other).unwrap();
        assert_eq!((moved.agent().device(), weights(&mut moved)), (other, weights(&mut trainer)));
        let obs = &trainer.latest_step().obs;
        let [here, there] = [&trainer, &moved].map(|trainer| {
            let mut predictor = trainer.policy().predictor();
            let action = predictor.predict(obs.row(0)).unwrap().planes();
            let choices = action.ints.iter().map(|&choice| choice as f32);
            let values = trainer.agent().predict_values(obs).unwrap();
            choices.chain(action.floats.iter().copied()).chain(values).collect::<Vec<_>>()
        });
        assert!(here.iter().zip(&there).all(|(a, b)| (a - b).abs() < 1e-5), "{here:?} {there:?}");
        (first, weights(&mut trainer), rows.0.lock().unwrap().pop().unwrap())
    };
    let (first, on_cpu, cpu_log) = run(DeviceKind::Cpu, DeviceKind::Wgpu);
    let (_, on_gpu, gpu_log) = run(DeviceKind::Wgpu, DeviceKind::Cpu);

    let distance = |a: &Weights, b: &Weights| {
        let pairs = a.values().flatten().zip(b.values().flatten());
        pairs.fold(0f32, |most, (a, b)| most.max((a - b).abs()))
    };
    let (moved, apart) = (distance(&first, &on_cpu), distance(&on_cpu, &on_gpu));
    println!("{}: the weights moved by {moved:e} and differ by {apart:e}", algorithm.name());
    assert!(moved > 1e-3 && apart < 1e-5);

    let losses: Vec<_> = cpu_log.iter().filter(|(key, _)| key.ends_with("loss")).collect();
    assert!(!losses.is_empty());
    for (key, value) in losses {
        let [cpu, gpu] = [value, gpu_log.get(key).unwrap()].map(|value| value.as_f64().unwrap());
        assert!((cpu - gpu).abs() < 1e-5 * cpu.abs().max(1.0), "{key}: {cpu} and {gpu}");
    }
}

#[test]
fn ppo_agrees() {
    let (mut plain, mut rich) = (ppo(), recurrent_ppo(CellKind::Lstm));
    for ppo in [&mut plain, &mut rich] {
        (ppo.n_epochs, ppo.ent_coef, ppo.policy.optimizer_kwargs) = (2, 0.01, smooth());
    }
    assert_devices_agree(plain.clone(), || cart_poles(4), 64);
    let mut deep = plain.clone();
    (deep.policy.rms_norm, deep.policy.residual_blocks, deep.policy.dropout) = (true, 1, 0.1);
    (deep.policy.activation, deep.policy.optimizer_class) =
        (Activation::Gelu, Some(OptimizerClass::AdamW));
    assert_devices_agree(deep, || cart_poles(4), 64);
    assert_devices_agree(with_row_sums(plain), || copies(Aim::default(), 4), 64);
    (rich.use_sde, rich.policy.encoder) = (true, EncoderKind::Impala);
    assert_devices_agree(rich, || copies(Riddle::new(true), 2), 32);
}

#[test]
fn a2c_and_reps_agree() {
    let (mut a2c, mut reps) = (a2c(), reps());
    (a2c.learning_rate, a2c.policy.optimizer_kwargs) = (5e-3.into(), smooth());
    (reps.n_epochs, reps.batch_size, reps.policy.optimizer_kwargs) = (2, 128, smooth());
    assert_devices_agree(a2c, || cart_poles(4), 32);
    assert_devices_agree(reps, || cart_poles(4), 128);
}

#[test]
fn dqn_agrees() {
    let (mut plain, mut rich) = (dqn(), recurrent(rainbow(), CellKind::Gru));
    for dqn in [&mut plain, &mut rich] {
        (dqn.train_freq, dqn.gradient_steps) = (TrainFreq::Steps(16), 2);
        (dqn.learning_rate, dqn.policy.optimizer_kwargs) = (5e-3.into(), smooth());
    }
    assert_devices_agree(plain, || cart_poles(2), 32);
    rich.replay.sequence_length = 2;
    assert_devices_agree(rich, || copies(Riddle::new(false), 2), 32);
}

#[test]
fn sac_tqc_and_td3_agree() {
    let (mut sac, mut tqc, mut td3) = (sac(), tqc(), td3());
    for sac in [&mut sac, &mut tqc] {
        (sac.train_freq, sac.gradient_steps, sac.ent_coef) =
            (TrainFreq::Steps(16), 2, EntCoef::Auto(0.5));
        (sac.learning_rate, sac.policy.optimizer_kwargs) = (3e-3.into(), smooth());
    }
    (td3.train_freq, td3.gradient_steps) = (TrainFreq::Steps(16), 2);
    (td3.learning_rate, td3.policy.optimizer_kwargs, tqc.use_sde) = (3e-3.into(), smooth(), true);
    assert_devices_agree(sac, || pendulums(2), 32);
    assert_devices_agree(tqc, || copies(Aim::default(), 2), 32);
    (td3.policy.batch_norm, td3.policy.activation) = (true, Activation::Mish);
    assert_devices_agree(td3, || pendulums(2), 32);
}
