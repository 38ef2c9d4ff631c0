//! MAML and PEARL, in families of tasks.

use tolman_algos::{Maml, NetArch, Pearl};
use tolman_env::{
    Env, EnvResult, Rng, SerialVecEnv, Space, Step, TaskFamily, Trials, Value, ValueMut, VecEnv,
    decode_state, encode_state,
};
use tolman_train::callbacks::Evaluate;
use tolman_train::{Algorithm, Evaluation, Scores, Settings, Trainer, UNADAPTED, evaluate};

use crate::resuming::assert_resumes_exactly;
use crate::{copies, learn, pendulums, ppo, start, unit_box};

/// One step, which costs the squared distance of the action from a target between ±0.8. A policy that
/// does not know the target loses 0.8² / 3 = 0.21 at best.
#[derive(Clone)]
struct Aim(f32);

impl Env for Aim {
    fn observation_space(&self) -> Space {
        unit_box()
    }

    fn action_space(&self) -> Space {
        unit_box()
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set(&[1f32])?)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.reset(rng, obs)?;
        Ok(Step::new(-f64::from(action.floats()?[0] - self.0).powi(2)).terminated_if(true))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.0)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.0 = decode_state(state)?;
        Ok(())
    }
}

impl TaskFamily for Aim {
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult {
        self.0 = rng.uniform(-0.8, 0.8) as f32;
        Ok(())
    }
}

fn aims(episodes: usize) -> SerialVecEnv<Trials<Aim>> {
    copies(Trials::new(Aim(0.0), episodes).unwrap(), 4)
}

fn points(episodes: usize, n_envs: usize) -> impl VecEnv + 'static {
    let options = [("episodes", episodes as f64), ("max_episode_steps", 3.0)];
    SerialVecEnv::new(n_envs, |_| tolman_tasks::make("PointNavigation-v0", &options).unwrap())
        .unwrap()
}

fn maml() -> Maml {
    let mut maml = Maml::default();
    (maml.n_trials, maml.adaptation_steps, maml.policy.net_arch) = (4, 2, vec![]);
    (maml.inner_learning_rate, maml.policy.log_std_init) = (0.05, -1.0);
    maml
}

fn pearl() -> Pearl {
    let mut pearl = Pearl::default();
    (pearl.n_trials, pearl.gradient_steps, pearl.buffer_size) = (4, 4, 300);
    (pearl.meta_batch_size, pearl.batch_size, pearl.context_size) = (8, 4, 4);
    (pearl.policy.net_arch, pearl.policy.context_net_arch) =
        (NetArch::separate(&[32, 32]), vec![32]);
    (pearl.latent_length, pearl.learning_rate, pearl.kl_coef) = (2, 5e-3.into(), 1e-3);
    pearl.ent_coef = tolman_algos::EntCoef::Fixed(0.05);
    pearl
}

fn mean(scores: &Scores, name: &str) -> f64 {
    scores.adaptation().find(|(own, _)| *own == name).unwrap().1
}

fn assert_adapts(algorithm: &impl Algorithm, episodes: usize, steps: u64) {
    let trainer = learn(start(algorithm, aims(episodes), steps));
    let (agent, evaluation) = (trainer.agent(), Evaluation::new(100));
    let scores = agent.evaluate(&mut aims(episodes), &evaluation).unwrap();
    let [before, after] = ["before/reward", "after/reward"].map(|name| mean(&scores, name));
    assert!(before < -0.15 && after > -0.05, "{before} before, and {after} after");
    assert_eq!((scores.episodes().len(), scores.mean_return()), (100, after));

    // A lone task forms no trials, and the policy for it is a plain one.
    assert!(agent.policy().origin().labels.contains_key(UNADAPTED));
    for target in [-0.7, 0.7] {
        let mut task = copies(Aim(target), 1);
        let (policy, scores) = agent.adapt(&mut task, 0).unwrap();
        let alone = evaluate(&policy, &mut task, &Evaluation::new(1)).unwrap().mean_return();
        assert!(alone == scores.mean_return() && alone > -0.15, "{target}: {alone}");
        assert!(!policy.origin().labels.contains_key(UNADAPTED));
    }
}

#[test]
fn maml_adapts_to_unseen_tasks() {
    assert_adapts(&maml(), 60, 10_000);
}

#[test]
fn pearl_adapts_to_unseen_tasks() {
    let mut pearl = pearl();
    (pearl.gradient_steps, pearl.buffer_size) = (12, 3000);
    pearl.learning_rate = tolman_train::Schedule::linear(8e-3, 0.0);
    assert_adapts(&pearl, 6, 6000);
}

/// Every task has the same goal, and staying at the origin scores −20.
#[test]
fn mamls_updates_move_the_start_toward_what_its_tasks_share() {
    let mut maml = maml();
    (maml.learning_rate, maml.inner_learning_rate) = (0.02.into(), 0.001);
    let family =
        |_| tolman_tasks::make("PointNavigation-v0", &[("angle", 0.0), ("episodes", 12.0)]);
    let mut envs = SerialVecEnv::new(4, |env| family(env).unwrap()).unwrap();
    let policy =
        learn(start(&maml, SerialVecEnv::new(4, |env| family(env).unwrap()).unwrap(), 30_000))
            .policy();
    let score = evaluate(&policy, &mut envs, &Evaluation::new(1)).unwrap().mean_return();
    assert!(score > -10.0, "{score}");
}

#[test]
fn runs_resume_exactly_in_mid_trial() {
    assert_resumes_exactly(&maml(), || points(6, 3), true);
    assert_resumes_exactly(&pearl(), || points(3, 3), true);
}

#[test]
fn evaluating_changes_nothing_and_another_n_envs_goes_on() {
    fn check<A: Algorithm>(algorithm: &A) {
        let lone = learn(start(algorithm, points(6, 2), 200)).policy();
        let mut trainer = start(algorithm, points(6, 2), 200);
        let mut evaluate = Evaluate::new(points(6, 3), 50, Evaluation::new(4)).unwrap();
        trainer.learn(&mut [&mut evaluate]).unwrap();
        assert_eq!((trainer.policy(), trainer.agent().evaluations().count), (lone.clone(), 4));

        let file = tempfile::NamedTempFile::new().unwrap();
        trainer.save(file.path()).unwrap();
        let mut wider = Trainer::load::<A>(file.path(), points(6, 5)).unwrap();
        wider.agent_mut().set_total_steps(400).unwrap();
        assert_ne!(learn(wider).policy().weights_hash(), lone.weights_hash());
    }
    check(&maml());
    check(&pearl());
}

#[test]
fn one_episode_of_training_says_how_long_adapting_takes() {
    let trainer = learn(start(&maml(), aims(6), 4));
    assert_eq!(trainer.agent().clock().updates, 0);
    assert_eq!(trainer.agent().adapt(&mut copies(Aim(0.5), 1), 0).unwrap().1.episodes().len(), 1);
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let failure = |mut trainer: Trainer| trainer.learn(&mut []).unwrap_err().to_string();
    let unadaptive = Trainer::new(&ppo(), aims(2), &Settings::new(1)).unwrap();
    for (error, words) in [
        (failure(start(&maml(), pendulums(1), 100)), "form no trials"),
        (failure(start(&maml(), aims(5), 100)), "episodes in a trial is 5"),
        (failure(start(&pearl(), aims(1), 100)), "at least 2"),
        (unadaptive.agent().adapt(&mut aims(2), 0).unwrap_err().to_string(), "ppo does not adapt"),
    ] {
        assert!(error.contains(words), "{error}");
    }
}
