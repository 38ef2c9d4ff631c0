//! Every algorithm's first updates on a GPU, against those on the CPU.

use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tolman::log::{Metrics, Writer};
use tolman::nn::burn::nn::{Linear, LinearConfig};
use tolman::nn::burn::tensor::{Device, Tensor};
use tolman::nn::{CustomEncoder, Fields, WithEncoder};
use tolman::prelude::*;
use tolman::spaces::{ACTION_MASK, Leaf};
use tolman::train::{Algorithm, Weights, evaluate_and_store};

use crate::Result;
use crate::noise::Noise;

/// With its usual `eps`, Adam's first step is the gradient's sign, which rounding decides where the
/// gradient is 0. With this one, the step shows the gradient's size.
const COMMON: &str = "learning_rate = 5e-3; gamma = 0.5; policy.optimizer_kwargs.eps = 0.01
    policy.net_arch = [32]; policy.features_dim = 8; log_interval = 1";
const PPO: &str = "n_steps = 16; batch_size = 32; n_epochs = 2; ent_coef = 0.01";
const TRPO: &str = "n_steps = 16; batch_size = 32; n_critic_updates = 2; cg_max_steps = 4";
const REPLAY: &str = "learning_starts = 20; train_freq = 16; gradient_steps = 2";
const SOFT: &str = "batch_size = 32; ent_coef = 'auto_0.5'";
const LSTM: &str = "policy.memory.size = 24";

pub fn compare_all(gpu: DeviceKind) -> Result<bool> {
    let numbers = |size| Space::uniform_box(&[size], -1.0, 1.0);
    let task = |observations, actions| Noise { observations, actions, end_rate: 0.15 };
    let choice = Space::discrete(4);
    let seen = [("number", numbers(1)), ("picture", Space::bytes(&[8, 9, 3]))];
    let masked =
        Space::dict(seen.clone().into_iter().chain([(ACTION_MASK, Space::multi_binary(&[4]))]));
    let choosing = &task(numbers(4), choice.clone());
    let steering = &task(numbers(4), numbers(2));
    let looking = &task(Space::dict(seen), numbers(2));
    let mixed = &task(masked.clone(), Space::tuple([choice.clone(), numbers(1)]));
    let masked = &task(masked, choice.clone());
    let several =
        &task(Space::dict([("obs", numbers(4)), ("task", Space::discrete(3))]), numbers(2));
    let items = [("ids", Space::multi_discrete(&[5; 3])), ("present", Space::multi_binary(&[3]))];
    let items = &task(Space::dict(items), choice.clone());
    let frames = &task(Space::bytes(&[4, 84, 84]), choice);

    let deep = "policy.rms_norm = true; policy.residual_blocks = 1; policy.dropout = 0.1
        policy.activation = 'gelu'; policy.optimizer_class = 'adamw'";
    let attention = "policy.extractors = [{ key = 'ids', mask = 'present', \
        layers = [{ embedding = 8 }, { attention = 2 }, { pool = 'max' }] }]";
    let rainbow = "batch_size = 8; n_steps = 3; double_q = true; replay.kind = 'prioritized'
        replay.sequence_length = 2; policy.dueling = true; policy.noisy = true
        policy.head = 'categorical'; policy.n_atoms = 11; policy.memory = { kind = 'gru', size = 24 }";
    let quantiles = "policy.head = 'quantile'; policy.n_quantiles = 9";
    let tqc = "use_sde = true; policy.n_quantiles = 25; top_quantiles_to_drop_per_net = 2";
    let ddpg = "batch_size = 32; policy_delay = 1; target_policy_noise = 0.0; policy.n_critics = 1";
    let td3 = "batch_size = 32; policy.batch_norm = true; policy.activation = 'mish'";
    // Its observations pass the 128 MiB that some adapters allow an array.
    let long = "n_steps = 2400; batch_size = 800; n_epochs = 1
        policy.extractors = [{ layers = [{ mean_pool = { kernel = 28 } }, 'flatten'] }]";

    println!("| Update | The weights moved by | They differ by | Losses differ by | |");
    println!("| --- | --: | --: | --: | --- |");
    let mut table = Table { gpu, passes: true };
    let ppo = |more: &[&str]| settings::<Ppo>(&[&[PPO], more].concat());
    let trpo = |more: &str| settings::<Trpo>(&[TRPO, more]);
    table.row("ppo", ppo(&[])?, choosing)?;
    table.row("ppo-deep", ppo(&[deep, "clip_range_vf = 0.1; target_kl = 1.0"])?, choosing)?;
    table.row("ppo-attention", ppo(&[attention])?, items)?;
    table.row("ppo-custom", WithEncoder { algorithm: ppo(&[])?, encoder: RowMeans }, looking)?;
    table.row("ppo-lstm", ppo(&[LSTM, "use_sde = true; policy.encoder = 'impala'"])?, mixed)?;
    table.row("ppo-long", settings::<Ppo>(&[long])?, frames)?;
    table.row("te-ppo", ppo(&["task_embedding = {}"])?, several)?;
    table.row("a2c", settings::<A2c>(&["n_steps = 16"])?, choosing)?;
    table.row("trpo", trpo("")?, steering)?;
    table.row("trpo-lstm", trpo(LSTM)?, choosing)?;
    table.row("trpo-custom", WithEncoder { algorithm: trpo("")?, encoder: RowMeans }, looking)?;
    table.row("npg", trpo("line_search_max_iter = 0")?, choosing)?;
    table.row("reps", settings::<Reps>(&[PPO])?, choosing)?;
    table.row("dqn", settings::<Dqn>(&[REPLAY])?, choosing)?;
    table.row("qrdqn", settings::<Dqn>(&[REPLAY, quantiles])?, choosing)?;
    table.row("rainbow", settings::<Dqn>(&[REPLAY, rainbow])?, masked)?;
    table.row("ddpg", settings::<Td3>(&[REPLAY, ddpg])?, steering)?;
    table.row("td3", settings::<Td3>(&[REPLAY, td3])?, steering)?;
    table.row("sac", settings::<Sac>(&[REPLAY, SOFT])?, steering)?;
    table.row("tqc", settings::<Sac>(&[REPLAY, SOFT, tqc])?, looking)?;
    let crossq =
        "policy.batch_renorm = {}; policy.joint_batch = true; policy.target_critics = false";
    let droq = "policy.critic_dropout = 0.1; policy.critic_layer_norm = true";
    let tuned = "fine_tuning.critic_warmup = 1";
    table.row("crossq", settings::<Sac>(&[REPLAY, SOFT, crossq])?, steering)?;
    table.row("droq-tuned", settings::<Sac>(&[REPLAY, SOFT, droq, tuned])?, steering)?;
    let pqn = "n_steps = 16; batch_size = 32; policy.optimizer_class = 'adam'";
    table.row("pqn-tuned", settings::<Pqn>(&[pqn, tuned])?, choosing)?;
    table.row("ppo-tuned", ppo(&["fine_tuning.critic_warmup = 0"])?, steering)?;
    let curious = "curiosity = { net_arch = [8], learning_rate = 0.0 }";
    table.row("appo-curious", ppo(&["vtrace = {}", curious])?, choosing)?;
    let implicit = "policy.head = 'implicit'; policy.n_quantiles = 9";
    table.row("iqn-curious", settings::<Dqn>(&[REPLAY, implicit, curious])?, choosing)?;
    table.row("sac-discrete", settings::<Sac>(&[REPLAY, SOFT])?, masked)?;
    let acer = "learning_starts = 20; n_steps = 16; batch_size = 2; replay_ratio = 1";
    table.row("acer", settings::<Acer>(&[acer])?, masked)?;
    let short = &Noise { end_rate: 0.5, ..steering.clone() };
    table.row("maml", settings::<Maml>(&["n_trials = 2"])?, short)?;
    table.row("pearl", settings::<Pearl>(&["n_trials = 2; gradient_steps = 1"])?, short)?;
    let offline = "batch_size = 32; critic_learning_rate = 5e-3";
    table.row("td3-bc", settings::<Td3Bc>(&[offline, "critic_beta = 0.1"])?, steering)?;
    table.row("iql", settings::<Iql>(&[offline])?, steering)?;
    table.row("cql", settings::<Cql>(&[offline, "n_action_samples = 2"])?, steering)?;
    table.row("cql-discrete", settings::<Cql>(&[offline])?, choosing)?;
    let common = COMMON.replace("gamma = 0.5;", "").replace(';', "\n");
    table.row("bc", toml::from_str::<Bc>(&common)?, steering)?;
    Ok(table.passes)
}

/// Reads lines of TOML, which may also end at a semicolon.
pub fn settings<A: DeserializeOwned>(parts: &[&str]) -> Result<A> {
    Ok(toml::from_str(&[&[COMMON], parts].concat().join("\n").replace(';', "\n"))?)
}

/// CUDA multiplies in TF32, which keeps ten bits.
pub fn tolerance(gpu: DeviceKind) -> f64 {
    if gpu == DeviceKind::Cuda { 2e-3 } else { 1e-5 }
}

struct Table {
    gpu: DeviceKind,
    passes: bool,
}

impl Table {
    fn row<A: Algorithm>(&mut self, name: &str, algorithm: A, task: &Noise) -> Result<()> {
        let mut wanted = std::env::args().skip(2).filter(|word| !word.starts_with('-')).peekable();
        if wanted.peek().is_some() && !wanted.any(|word| word == name) {
            return Ok(());
        }
        let on_cpu = Trial::run(&algorithm, task, DeviceKind::Cpu, self.gpu)?;
        let on_gpu = Trial::run(&algorithm, task, self.gpu, DeviceKind::Cpu)?;
        let moved = distance(&on_cpu.first, &on_cpu.last);
        let apart = distance(&on_cpu.last, &on_gpu.last);
        let losses = on_cpu.log.iter().filter(|(key, _)| key.ends_with("loss"));
        let gaps = losses.map(|(key, own)| {
            let [own, other] = [Some(own), on_gpu.log.get(key)].map(|value| value?.as_f64());
            own.zip(other).map_or(f64::NAN, |(own, other)| (own - other).abs() / own.abs().max(1.0))
        });
        let losses = greatest(gaps);

        let gaps = [apart, losses, on_cpu.gap_after_loading, on_gpu.gap_after_loading];
        let passes = moved > 1e-3 && apart < 0.1 * moved && greatest(gaps) < tolerance(self.gpu);
        let verdict = if passes { "" } else { "**fails**" };
        println!("| {name} | {moved:.0e} | {apart:.0e} | {losses:.0e} | {verdict} |");
        self.passes &= passes;
        Ok(())
    }
}

/// A run up to the end of its first round of updates.
struct Trial {
    first: Weights,
    last: Weights,
    log: Metrics,
    /// How far its weights, actions and values are from those of its checkpoint on another device.
    gap_after_loading: f64,
}

impl Trial {
    fn run<A: Algorithm>(
        algorithm: &A,
        task: &Noise,
        device: DeviceKind,
        other: DeviceKind,
    ) -> Result<Self> {
        let mut settings = Settings::new(if algorithm.is_offline() { 2 } else { 32 }).with_seed(0);
        settings.device = device;
        let mut trainer = Trainer::new(algorithm, task.copies(2)?, &settings)?;
        if algorithm.is_offline() {
            let mut evaluation = Evaluation::new(8);
            evaluation.deterministic = false;
            let player =
                Trainer::new(&Ppo::default(), task.copies(1)?, &Settings::new(1).with_seed(0))?;
            let (_, episodes) =
                evaluate_and_store(&player.policy(), &mut task.copies(1)?, &evaluation)?;
            trainer.agent_mut().set_data(&Dataset::from_buffer(episodes)?)?;
        }
        let log = LatestRow::default();
        trainer.agent_mut().log_to(log.clone());
        let first = trainer.agent_mut().weights()?;
        trainer.learn(&mut [])?;
        let last = trainer.agent_mut().weights()?;

        let file = tempfile::NamedTempFile::new()?;
        trainer.save(file.path())?;
        let mut loaded = Trainer::load_on::<A>(file.path(), task.copies(2)?, other)?;
        assert_eq!([&trainer, &loaded].map(|own| own.agent().device()), [device, other]);
        assert_eq!(loaded.agent_mut().weights()?, last);
        let obs = &trainer.latest_step().obs;
        let gap_after_loading = gap(&opinions(&trainer, obs)?, &opinions(&loaded, obs)?);
        let log = log.0.lock().expect("nothing panicked").clone();
        Ok(Self { first, last, log, gap_after_loading })
    }
}

/// The action for the first observation, and the values of all.
fn opinions(trainer: &Trainer, obs: &Batch) -> Result<Vec<f32>> {
    let mut predictor = trainer.policy().predictor();
    let action = predictor.predict(obs.row(0))?.flatten()?;
    let has_values = !["bc", "maml", "pearl"].contains(&&*trainer.policy().origin().algo);
    let values = has_values.then(|| trainer.agent().predict_values(obs)).transpose()?;
    Ok([action, values.unwrap_or_default()].concat())
}

fn distance(a: &Weights, b: &Weights) -> f64 {
    gap(a.values().flatten(), b.values().flatten())
}

pub fn gap<'a>(a: impl IntoIterator<Item = &'a f32>, b: impl IntoIterator<Item = &'a f32>) -> f64 {
    greatest(a.into_iter().zip(b).map(|(a, b)| (a - b).into()))
}

/// The greatest size. It is NaN if any is, or if there are none.
fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(f64::NAN)
}

#[derive(Clone, Default)]
struct LatestRow(Arc<Mutex<Metrics>>);

impl Writer for LatestRow {
    fn write(&mut self, _: u64, metrics: &Metrics) -> tolman::log::Result<()> {
        // A run of trials can end some steps after its last update.
        if metrics.iter().any(|(key, _)| key.ends_with("loss")) {
            *self.0.lock().expect("nothing panicked") = metrics.clone();
        }
        Ok(())
    }

    fn flush(&mut self) -> tolman::log::Result<()> {
        Ok(())
    }
}

/// An encoder in burn: one layer on the means of a picture's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct RowMeans;

impl CustomEncoder for RowMeans {
    const NAME: &'static str = "row means";
    type Module = Linear;

    fn init(&self, fields: &[&Leaf], device: &Device) -> Linear {
        LinearConfig::new(fields[1].shape[0] * fields[1].shape[1], 6).init(device)
    }

    fn forward(&self, layer: &Linear, fields: &Fields<'_>) -> tolman::train::Result<Tensor<2>> {
        Ok(layer.forward(fields.image("picture")?.mean_dim(3).flatten(1, 3)).tanh())
    }
}
