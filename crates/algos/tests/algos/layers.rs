//! Any layer in any algorithm.

use serde_json::{Value, json};
use tolman_algos::{Memory, Sac, Td3};
use tolman_env::spaces::ndarray::Axis;
use tolman_env::{Env, EnvResult, Rng, Space, Step, ValueMut, decode_state, encode_state};
use tolman_policy::{Activation, CellKind};
use tolman_train::{Algorithm, Evaluation, ReplayKind, Settings, Trainer, evaluate};

use crate::resuming::assert_resumes_exactly;
use crate::{
    Rows, ars, copies, for_each_algorithm, learn, pendulums, ppo, sac, start, tasks_for, td3, trpo,
    unit_box,
};

for_each_algorithm!(new_layers_learn_and_resume_exactly: ppo, a2c, trpo, reps, dqn, rainbow, td3, sac, cem, ars);
for_each_algorithm!(layers_for_training_learn_and_resume_exactly: ppo, a2c, reps, dqn, rainbow, td3, sac);
for_each_algorithm!(simba_with_renorm_learns_and_resumes_exactly: ppo, dqn, pqn, td3, tqc);
for_each_algorithm!(hidden_units_keep_weights_of_length_one: ppo, dqn, td3, xqc);

fn with<A: Algorithm>(algorithm: &A, policy: Value) -> A {
    let mut settings = serde_json::to_value(algorithm).unwrap();
    for (key, value) in policy.as_object().unwrap() {
        settings["policy"][key] = value.clone();
    }
    serde_json::from_value(settings).unwrap()
}

fn assert_all_learn(algorithm: &impl Algorithm, arrays: &[&str]) {
    let mut trainer = start(algorithm, tasks_for(algorithm, 3), 600);
    let first = trainer.agent_mut().weights().unwrap();
    let last = learn(trainer).agent_mut().weights().unwrap();
    for array in arrays {
        let names: Vec<_> =
            first.keys().filter(|name| name.ends_with(array) && !name.contains("noise")).collect();
        assert!(!names.is_empty(), "{array} is not among {:?}", first.keys());
        names.into_iter().for_each(|name| assert_ne!(first[name], last[name], "{name}"));
    }
    assert_resumes_exactly(algorithm, || tasks_for(algorithm, 3), true);
}

fn new_layers_learn_and_resume_exactly(algorithm: impl Algorithm) {
    let layers =
        json!({"net_arch": [6], "rms_norm": true, "residual_blocks": 1, "activation": "mish"});
    assert_all_learn(
        &with(&algorithm, layers),
        &[".0.norm.weight", ".1.norm.weight", ".2.weight", ".3.bias"],
    );
}

fn layers_for_training_learn_and_resume_exactly(algorithm: impl Algorithm) {
    let layers = json!({
        "net_arch": [6], "batch_norm": true, "dropout": 0.1, "activation": "silu", "optimizer_class": "adamw",
    });
    assert_all_learn(&with(&algorithm, layers), &[".0.norm.weight", ".0.norm.mean", ".0.norm.var"]);
}

fn simba_with_renorm_learns_and_resumes_exactly(algorithm: impl Algorithm) {
    let layers = json!({"net_arch": [4, 4], "simba": true, "layer_norm": false, "batch_renorm": {"warmup_steps": 9}});
    assert_all_learn(
        &with(&algorithm, layers),
        &[".0.renorm.var", ".3.renorm.mean", ".4.weight", ".5.renorm.weight"],
    );
}

fn hidden_units_keep_weights_of_length_one(algorithm: impl Algorithm) {
    let algorithm = with(&algorithm, json!({"net_arch": [6, 5], "unit_weights": true}));
    let weights =
        learn(start(&algorithm, tasks_for(&algorithm, 3), 300)).agent_mut().weights().unwrap();
    for (layer, is_hidden) in [(".0.weight", true), (".1.weight", true), (".2.weight", false)] {
        let own =
            weights.iter().filter(|(name, _)| name.ends_with(layer) && !name.contains("target"));
        let squares = Vec::from_iter(own.flat_map(|(_, array)| (array * array).sum_axis(Axis(0))));
        assert!(!squares.is_empty());
        assert_eq!(squares.iter().all(|square| (square - 1.0).abs() < 1e-5), is_hidden, "{layer}");
    }
}

#[test]
fn td3_takes_the_critics_of_crossq_and_xqc() {
    let critics = json!({
        "net_arch": [6], "batch_renorm": {}, "joint_batch": true, "target_critics": false,
        "n_atoms": 7, "critic_dropout": 0.1, "critic_layer_norm": true,
    });
    let td3 = with(&td3(), critics);
    assert_all_learn(&td3, &["qf1.0.norm.weight", "qf1.1.renorm.mean", "actor.0.weight"]);
    let weights = start(&td3, pendulums(1), 1).agent_mut().weights().unwrap();
    assert!(
        !weights
            .keys()
            .any(|name| name.starts_with("critic_target") || name.starts_with("actor.0.norm"))
    );
}

#[test]
fn learning_sees_what_acting_saw() {
    // With no step taken, every ratio is 1 only if both ran the same steps.
    for (norm, activation) in [("layer_norm", Activation::Gelu), ("rms_norm", Activation::Silu)] {
        let mut ppo = with(&ppo(), json!({norm: true, "residual_blocks": 2, "ortho_init": false}));
        (ppo.learning_rate, ppo.policy.activation, ppo.use_sde) = (0.0.into(), activation, true);
        let rows = Rows::of(start(&ppo, pendulums(3), 300));
        assert!(rows.column("train/approx_kl").iter().all(|&kl| kl < 1e-12));
    }
}

#[test]
fn the_critic_trains_the_actors_layers_only_if_they_are_shared() {
    let trainer = |shared: &[usize], vf_coef| {
        let mut ppo = with(&ppo(), json!({"net_arch": {"shared": shared, "pi": [4], "vf": [6]}}));
        (ppo.vf_coef, ppo.max_grad_norm) = (vf_coef, f64::INFINITY);
        learn(start(&ppo, pendulums(1), 16)).policy().weights_hash()
    };
    assert_eq!(trainer(&[], 0.0), trainer(&[], 1.0));
    assert_ne!(trainer(&[5], 0.0), trainer(&[5], 1.0));
}

#[test]
fn layers_that_cannot_work_are_refused_by_name() {
    fn refusal(algorithm: impl Algorithm, policy: Value) -> String {
        Trainer::new(&with(&algorithm, policy), pendulums(1), &Settings::new(1))
            .unwrap_err()
            .to_string()
    }
    for (error, words) in [
        (refusal(ppo(), json!({"dropout": 1.0})), "dropout is 1.0"),
        (refusal(sac(), json!({"dropout": -0.1})), "dropout is -0.1"),
        (refusal(ppo(), json!({"layer_norm": true, "rms_norm": true})), "rms_norm"),
        (refusal(td3(), json!({"batch_norm": true, "rms_norm": true})), "batch_norm"),
        (refusal(ppo(), json!({"residual_blocks": u64::MAX})), "at most 65536 steps"),
        (refusal(trpo(), json!({"dropout": 0.1})), "a trust region"),
        (refusal(ars(), json!({"batch_norm": true})), "no minibatches"),
        (refusal(sac(), json!({"memory": {"critic": "shared"}})), "memory.critic"),
    ] {
        assert!(error.contains(words), "{error}");
    }
}

/// Three steps. The first shows ±0.5, and the last pays minus the action's squared distance from that.
#[derive(Clone, Default)]
struct Recall(u8, f32);

impl Env for Recall {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[2])
    }

    fn action_space(&self) -> Space {
        unit_box()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        *self = Self(0, rng.below(2) as f32 - 0.5);
        Ok(obs.set(&[2.0 * self.1, 0.0])?)
    }

    fn step(
        &mut self,
        action: tolman_env::Value<'_>,
        _: &mut Rng,
        mut obs: ValueMut<'_>,
    ) -> EnvResult<Step> {
        self.0 += 1;
        obs.set(&[0.0, f32::from(self.0 == 2)])?;
        let miss = if self.0 == 3 { (action.floats()?[0] - self.1).powi(2) } else { 0.0 };
        Ok(Step::new((-miss).into()).terminated_if(self.0 == 3))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.0, self.1))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.0, self.1) = decode_state(state)?;
        Ok(())
    }
}

fn recurrent_sac_and_td3() -> (Sac, Td3) {
    let (mut sac, mut td3) = (sac(), td3());
    (sac.policy.memory, sac.batch_size) = (Some(Memory::new(CellKind::Lstm, 16)), 16);
    (td3.policy.memory, td3.batch_size) = (Some(Memory::new(CellKind::Gru, 16)), 16);
    // An actor that outruns its critic saturates `tanh`, from where TD3's does not return.
    (td3.critic_learning_rate, td3.learning_rate) = (Some(td3.learning_rate), 3e-4.into());
    (sac, td3)
}

#[test]
fn sac_and_td3_with_memory_recall_a_cue() {
    fn score(algorithm: &impl Algorithm) -> f64 {
        let policy = learn(start(algorithm, copies(Recall::default(), 4), 4000)).policy();
        evaluate(&policy, &mut copies(Recall::default(), 3), &Evaluation::new(60))
            .unwrap()
            .mean_return()
    }
    // Without memory, −0.25 is the most that can be expected.
    let (sac, td3) = recurrent_sac_and_td3();
    let scores = [score(&sac), score(&td3)];
    assert!(scores.iter().all(|&score| score > -0.05), "{scores:?}");
}

#[test]
fn sac_and_td3_with_memory_resume_exactly() {
    let (mut sac, mut td3) = recurrent_sac_and_td3();
    (sac.use_sde, sac.replay.kind, sac.batch_size, sac.n_steps) =
        (true, ReplayKind::Prioritized, 3, 2);
    (td3.replay.sequence_length, td3.replay.burn_in, td3.batch_size) = (3, 2, 3);
    assert_resumes_exactly(&sac, || pendulums(3), true);
    assert_resumes_exactly(&td3, || pendulums(3), true);
}

#[test]
fn with_memory_the_warm_up_is_still_uniform() {
    let (_, mut td3) = recurrent_sac_and_td3();
    (td3.learning_starts, td3.action_noise) = (1000, None);
    let mut trainer = start(&td3, copies(Recall::default(), 400), 1000);
    trainer.step().unwrap();
    let actions = trainer.agent().latest_actions().planes().floats;
    let variance = actions.iter().map(|x| x * x).sum::<f32>() / 400.0;
    assert!((variance - 1.0 / 3.0).abs() < 0.06, "{variance}");
}
