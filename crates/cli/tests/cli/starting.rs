//! Runs that start from other weights, or from the settings of the RL Zoo.

use std::fs;

use tolman::policy::Policy;
use tolman::prelude::*;

use crate::Shell;

/// With these a run takes a step, and learns nothing from it.
const IDLE: &str = "--steps 1 --n-envs 1 --set params.learning_rate=0";

fn actions(shell: &Shell, path: &str) -> Vec<f64> {
    let policy = Policy::load(shell.path(path)).unwrap();
    let (mut obs, rng) = (Batch::new(policy.observation_layout(), 40), &mut Rng::new(0));
    obs.planes_mut().floats.fill_with(|| rng.uniform(-1.0, 1.0) as f32);
    let thought = Predictor::deterministic(&policy, 40).assess_batch(&obs).unwrap();
    let numbers =
        thought.action_values().or_else(|_| thought.means()).or_else(|_| thought.probabilities());
    numbers.unwrap().into_iter().map(f64::from).collect()
}

#[track_caller]
fn assert_alike(shell: &Shell, first: &str, second: &str) {
    let pairs = actions(shell, first).into_iter().zip(actions(shell, second));
    let apart = pairs.fold(0.0, |most, (a, b)| (a - b).abs().max(most));
    assert!(apart < 1e-5, "{first} and {second} are {apart} apart");
}

#[test]
fn a_run_starts_as_a_policy_or_a_checkpoint_acts() {
    let off_policy =
        "--set params.learning_starts=20 --set params.train_freq=8 --set params.gradient_steps=1";
    for (source, target, env, settings) in [
        ("ppo", "a2c", "CartPole-v1", "--set frame_stack=2 --set policy.memory.size=3"),
        ("a2c", "ppo", "Pendulum-v1", "--set normalize=false --set policy.residual_blocks=1"),
        ("rainbow", "dqn", "CartPole-v1", off_policy),
        ("qrdqn", "qrdqn", "CartPole-v1", off_policy),
        ("td3", "ddpg", "Pendulum-v1", &format!("{off_policy} --set policy.batch_norm=true")),
        ("sac", "tqc", "Pendulum-v1", off_policy),
    ] {
        let shell = Shell::new();
        shell.json(&format!(
            "train {source} {env} --steps 60 --set policy.net_arch=[5] {settings} --out first"
        ));
        for (number, file) in ["first", "first/policy.tolman"].into_iter().enumerate() {
            shell.json(&format!("train {target} {env} --init {file} {IDLE} --out {number}"));
            assert_alike(&shell, "first/policy.tolman", &format!("{number}/policy.tolman"));
        }
    }
}

#[test]
fn a_checkpoint_gives_its_critic_and_its_normaliser() {
    let shell = Shell::new();
    shell.json("train sac Pendulum-v1 --steps 150 --set policy.net_arch=[5] --set normalize=true --out first");
    shell.json("train sac Pendulum-v1 --init first --steps 1 --out second");
    let [first, second] = ["first", "second"].map(|run| {
        tolman::load_policy_with_critic(shell.path(run).join("checkpoint.tolman")).unwrap()
    });
    assert_eq!(first.critic(), second.critic());
    let count = |policy: &Policy| policy.preparer().normalizer().unwrap().columns[0].unwrap().count;
    assert!((count(&second) - count(&first) - 2.0).abs() < 1e-6);

    assert!(shell.run("export second --onnx m.onnx --outputs value,std").status.success());
    let outputs = [tolman_onnx::Output::Value, tolman_onnx::Output::Std];
    assert!(shell.read("m.onnx") == tolman_onnx::to_onnx_with(&second, &outputs).unwrap());
    for (line, reason) in [
        ("export second/policy.tolman --onnx m.onnx --outputs value", "without its critic"),
        ("export second --onnx m.onnx --outputs values", "q_values"),
        ("train ppo Pendulum-v1 --init first", "into actions otherwise"),
        ("train sac MountainCarContinuous-v0 --init first", "for observations in"),
        ("train sac Pendulum-v1 --init first --set policy.net_arch=[6]", "other layers"),
        ("train sac Pendulum-v1 --init first --set normalize=false", "has no normaliser"),
        ("train sac Pendulum-v1 --init first --vecnormalize x.pkl", "holds any normaliser itself"),
    ] {
        shell.assert_fails(line, 2, reason);
    }
    assert!(!shell.path("runs").exists());
}

const ZOO: &str = r#"
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper:
        noop_max: 5
  policy: 'CnnPolicy'
Pendulum-v1: &base
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  n_timesteps: !!float 1e2
  policy: 'MlpPolicy'
  buffer_size: 1_000
  gamma: 0.5
  gamma: 0.75  # the later one counts
  learning_rate: lin_7.3e-4
  noise_type: 'ornstein-uhlenbeck'
  noise_std: 0.5
  train_freq: [1, "episode"]
  policy_kwargs: "dict(activation_fn=nn.ELU,
                       net_arch=dict(pi=[4], qf=(5, 6)), features_dim=None)"
default:
  <<: *base
  env_wrapper: rl_zoo3.wrappers.HistoryWrapper
"#;

#[test]
fn an_entry_of_the_zoo_is_a_run_file() {
    let shell = Shell::new();
    fs::write(shell.path("td3.yml"), format!("\u{feff}{}", ZOO.replace('\n', "\r\n"))).unwrap();
    shell.json("train td3 pendulum-v1 --config td3.yml --seed 0 --out run");
    let expected = r#"
        algo = "td3"
        env = "Pendulum-v1"
        steps = 100
        seed = 0
        normalize = { obs = true, reward = false }
        policy = { activation = "elu", net_arch = { pi = [4], qf = [5, 6] } }
        [params]
        buffer_size = 1000
        gamma = 0.75
        learning_rate = { start = 7.3e-4, end = 0 }
        action_noise = { kind = "ornstein-uhlenbeck", sigma = 0.5 }
        train_freq = [1, "episode"]
    "#;
    let expected = tolman::RunFile::parse(expected).unwrap().resolve().unwrap();
    assert_eq!(Run::config_in(shell.path("run")).unwrap(), expected);

    let game = tolman::RunFile::read_zoo(shell.path("td3.yml"), "ppo", "ALE/Pong-v5")
        .unwrap()
        .resolve()
        .unwrap();
    assert_eq!(game.env.options_toml(), "terminal_on_life_loss = true\nnoop_max = 5\n");
    assert!(game.to_toml().unwrap().contains("net_arch = []"));

    fs::write(
        shell.path("other.yaml"),
        "CartPole-v0:\n  n_envs: 2\nAcrobot-v1:\n  policy_kwargs: dict(a=1))",
    )
    .unwrap();
    fs::write(shell.path("torn.yml"), "a: [1").unwrap();
    for (line, reason) in [
        ("train td3 MountainCarContinuous-v0 --config td3.yml", "HistoryWrapper"),
        ("train ppo Pendulum-v1 --config td3.yml", "buffer_size"),
        ("train --config td3.yml", "needs ALGO and ENV"),
        ("train ppo CartPole-v1 --config other.yaml", "did you mean `CartPole-v0`"),
        ("train ppo Acrobot-v1 --config other.yaml", "policy_kwargs must be a dict"),
        ("train ppo CartPole-v1 --config torn.yml", "invalid YAML"),
    ] {
        shell.assert_fails(line, 2, reason);
    }
}
