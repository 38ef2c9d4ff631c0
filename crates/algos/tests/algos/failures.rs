use std::fs;

use tolman_algos::{OptimizerKwargs, Ppo};
use tolman_env::{Ending, Env, EnvResult, Rng, SerialVecEnv, Space, Step, Value, ValueMut};
use tolman_tasks::probes::{ConstantReward, Counter};
use tolman_train::callbacks::Checkpoint;
use tolman_train::{Algorithm, Settings, Trainer};

use crate::{actions_for, cart_poles, copies, for_each_algorithm, ppo, start, unit_box};

for_each_algorithm!(a_nan_names_its_source_and_spoils_no_file);
// Huber's loss and cross-entropy, which the others have, do not overflow.
for_each_algorithm!(an_overflowing_loss_stops_the_run: ppo, a2c, td3, sac);

/// Returns `speed` and `reward` on its 41st step, and zeros otherwise.
struct Glitch {
    steps: u64,
    speed: f32,
    reward: f64,
    actions: Space,
}

impl Env for Glitch {
    fn observation_space(&self) -> Space {
        Space::dict([("speed", Space::unbounded(&[2]))])
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut) -> EnvResult {
        Ok(obs.field("speed")?.set(&[0.0; 2])?)
    }

    fn step(&mut self, _: Value, _: &mut Rng, mut obs: ValueMut) -> EnvResult<Step> {
        self.steps += 1;
        let (speed, reward) = if self.steps == 41 { (self.speed, self.reward) } else { (0.0, 0.0) };
        obs.field("speed")?.set(&[0.0, speed])?;
        Ok(Step::new(reward))
    }
}

fn a_nan_names_its_source_and_spoils_no_file<A: Algorithm>(algorithm: A) {
    for (speed, reward, message) in [
        (f32::NAN, 0.0, "a bad observation: element 1 at `speed` is NaN"),
        (0.0, f64::NAN, "the reward NaN"),
        (0.0, 1e300, "the reward 1e300"),
    ] {
        let envs = || {
            SerialVecEnv::new(2, |env| Glitch {
                steps: 100 - 100 * env as u64,
                speed,
                reward,
                actions: actions_for(&algorithm),
            })
            .unwrap()
        };
        let (mut trainer, file) =
            (start(&algorithm, envs(), 200), tempfile::NamedTempFile::new().unwrap());
        let error = trainer
            .learn(&mut [&mut Checkpoint::every_steps(file.path(), 20).unwrap()])
            .unwrap_err();
        let expected = format!("after 80 steps: environment 1 returned {message}");
        assert!(error.to_string().starts_with(&expected), "{error}");

        let loaded = Trainer::load::<A>(file.path(), envs()).unwrap();
        assert!(loaded.agent().steps() == 80 && loaded.will_restart_episodes());
        // The bad step never reached the learner, so the run can also simply go on.
        trainer.learn(&mut []).unwrap();
    }
}

fn an_overflowing_loss_stops_the_run(algorithm: impl Algorithm) {
    let mut trainer =
        start(&algorithm, copies(Counter::new(3, Ending::Terminated, 1e30, unit_box()), 1), 200);
    let file = tempfile::NamedTempFile::new().unwrap();
    trainer.save(file.path()).unwrap();
    let saved = fs::read(file.path()).unwrap();

    let error = trainer.learn(&mut []).unwrap_err().to_string();
    assert!(error.starts_with("after ") && error.contains("the loss is not finite"), "{error}");
    assert!(trainer.step().is_err() && trainer.save(file.path()).is_err());
    assert!(fs::read(file.path()).unwrap() == saved);
}

#[test]
fn bad_settings_are_refused_by_name() {
    type Change = fn(&mut Ppo);
    let cases: [(Change, &str); 12] = [
        (|ppo| ppo.gamma = 1.5, "gamma is 1.5, but must be from 0 to 1"),
        (|ppo| ppo.gae_lambda = f64::NAN, "gae_lambda is NaN"),
        (
            |ppo| ppo.learning_rate = tolman_train::Schedule::linear(1.0, -1.0),
            "learning_rate.end is -1.0",
        ),
        (|ppo| ppo.n_steps = 0, "n_steps is 0"),
        (|ppo| ppo.n_steps = usize::MAX, "more memory"),
        (|ppo| ppo.batch_size = 0, "batch_size is 0"),
        (|ppo| ppo.max_grad_norm = 0.0, "max_grad_norm is 0"),
        (
            |ppo| ppo.use_sde = true,
            "use_sde needs continuous actions (a Box), but the action space is Discrete(2)",
        ),
        (|ppo| ppo.policy.squash_output = true, "squash_output needs continuous actions"),
        (|ppo| ppo.policy.net_arch.vf = vec![0], "net_arch"),
        (|ppo| ppo.policy.net_arch.pi = vec![usize::MAX; 2], "at most 268435456 weights"),
        (
            |ppo| ppo.policy.optimizer_kwargs.insert(OptimizerKwargs::default()).alpha = Some(0.9),
            "only for rmsprop",
        ),
    ];
    for (change, message) in cases {
        let mut ppo = ppo();
        change(&mut ppo);
        let error = Trainer::new(&ppo, cart_poles(1), &Settings::new(1)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn squashing_to_an_infinite_bound_is_refused_when_the_model_is_built() {
    let mut ppo = ppo();
    ppo.policy.squash_output = true;
    let envs = copies(ConstantReward::new(1, Ending::Terminated, Space::unbounded(&[1])), 1);
    assert!(
        Trainer::new(&ppo, envs, &Settings::new(1))
            .err()
            .unwrap()
            .to_string()
            .contains("finite bounds")
    );
}
