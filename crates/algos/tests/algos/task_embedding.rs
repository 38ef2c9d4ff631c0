//! Task-embedding PPO on four goals.

use tolman_algos::{Memory, Ppo, TaskEmbedding};
use tolman_env::spaces::ndarray::{Array1, Ix2, s};
use tolman_env::{Env, MultiTask, TimeLimit, VecEnv};
use tolman_env::{SerialVecEnv, Space};
use tolman_policy::Policy;
use tolman_tasks::point_goals;
use tolman_tasks::probes::ConstantReward;
use tolman_train::{Play, Settings, Trainer, Weights};

use crate::networks::{Aim, Riddle};
use crate::resuming::assert_resumes_exactly;
use crate::{Rows, cart_poles, learn, ppo, start};

const GOALS: [[f32; 2]; 4] = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]];

pub fn te_ppo() -> Ppo {
    let mut ppo = ppo();
    ppo.task_embedding = Some(TaskEmbedding::default());
    ppo
}

pub fn points(n_envs: usize) -> impl VecEnv {
    SerialVecEnv::new(n_envs, |_| TimeLimit::new(point_goals(), 30)).unwrap()
}

fn two_of<E: Env + Clone>(env: E) -> SerialVecEnv<MultiTask<E>> {
    SerialVecEnv::new(2, |_| MultiTask::new(vec![env.clone(); 2]).unwrap()).unwrap()
}

/// The positions of one deterministic episode, from the first.
fn path(policy: &Policy, task: usize) -> Vec<[f32; 2]> {
    let envs = &mut SerialVecEnv::new(1, |_| point_goals().only(task).unwrap()).unwrap();
    let mut play = Play::start(policy, envs, 0, true).unwrap();
    let position = |_| {
        let position = play.latest_step().obs.planes().floats.try_into().unwrap();
        play.step().unwrap();
        position
    };
    (0..=30).map(position).collect()
}

/// The task whose mean latent is nearest to what the inference network makes of four positions.
fn guess(weights: &Weights, window: &[[f32; 2]]) -> usize {
    let mut x = Array1::from(window.concat());
    for layer in 0..3 {
        let [weight, bias] =
            ["weight", "bias"].map(|name| &weights[&format!("inference.{layer}.{name}")]);
        x = x.dot(&weight.view().into_dimensionality::<Ix2>().unwrap());
        x.iter_mut()
            .zip(bias)
            .for_each(|(x, b)| *x = if layer < 2 { (*x + b).tanh() } else { *x + b });
    }
    let distance = |task: &usize| {
        (&weights["embedding"].slice(s![*task, 0, ..]) - &x.slice(s![..4])).pow2().sum()
    };
    (0..4).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap()
}

#[test]
fn it_reaches_every_goal_and_its_inference_network_tells_them_apart() {
    let mut ppo = Ppo::task_embedded();
    (ppo.n_steps, ppo.batch_size, ppo.gamma) = (256, 256, 0.9);
    let (mut trainer, rows) = (start(&ppo, points(8), 100_000), Rows::default());
    trainer.agent_mut().log_to(rows.clone());
    let mut trainer = learn(trainer);
    let weights = trainer.agent_mut().weights().unwrap();
    for (task, [x, y]) in GOALS.into_iter().enumerate() {
        let path = path(&trainer.policy(), task);
        assert!((path[30][0] - x).hypot(path[30][1] - y) < 0.15, "task {task}: {path:?}");
        assert!(path[3..].windows(4).all(|window| guess(&weights, window) == task));
        assert!(rows.column(&format!("rollout/task_{task}/ep_rew_mean")).last() > Some(&-10.0));
    }
    let accuracy = rows.column("train/task_accuracy");
    println!("the accuracy goes from {} to {}", accuracy[0], accuracy[accuracy.len() - 1]);
    assert!(accuracy[0] < 0.5 && accuracy.last() > Some(&0.9), "{accuracy:?}");
}

#[test]
fn learning_sees_what_acting_saw_and_the_policy_takes_the_mean_latent() {
    let (mut ppo, mut settings) = (te_ppo(), Settings::new(300).with_seed(0));
    (ppo.learning_rate, ppo.policy.ortho_init, settings.frame_stack) = (0.0.into(), false, 3);
    let rows = Rows::of(Trainer::new(&ppo, points(3), &settings).unwrap());
    assert!(rows.column("train/approx_kl").iter().all(|&kl| kl < 1e-12));

    // With no noise on latents or actions, training acts as the policy does.
    ppo.task_embedding.as_mut().unwrap().latent_std_init = 1e-9;
    ppo.policy.log_std_init = -20.0;
    let mut trainer = Trainer::new(&ppo, points(3), &settings).unwrap();
    (0..4).for_each(|_| _ = trainer.step().unwrap());
    let mut actor = tolman_policy::Actor::new(trainer.policy().network().clone(), 3, 0);
    let mut actions = trainer.agent().latest_actions().clone();
    actor.act(trainer.agent().pipeline().obs(), true, &mut actions).unwrap();
    trainer.step().unwrap();
    let pairs =
        actions.planes().floats.iter().zip(trainer.agent().latest_actions().planes().floats);
    pairs.for_each(|(a, b)| assert!((a - b).abs() < 1e-6 && *a != 0.0, "{a} and {b}"));
}

#[test]
fn values_bootstrap_at_a_truncation_and_hold_the_inference_bonus() {
    use tolman_env::Ending::{Terminated, Truncated};
    let value = |ending, bonus| {
        let mut ppo = te_ppo();
        ppo.task_embedding.as_mut().unwrap().inference_ce_coef = bonus;
        let trainer =
            learn(start(&ppo, two_of(ConstantReward::new(1, ending, Space::discrete(2))), 20_000));
        trainer.agent().predict_values(&trainer.latest_step().obs).unwrap()[0]
    };
    assert!(
        (value(Terminated, 0.0) - 1.0).abs() < 0.05 && (value(Truncated, 0.0) - 2.0).abs() < 0.05
    );
    // The latents shrink until they are known to the least spread, whose log-density is 4.3 in all.
    let with_bonus = value(Terminated, 0.1);
    assert!((1.3..1.45).contains(&with_bonus), "{with_bonus}");
}

#[test]
fn it_resumes_exactly() {
    let mut ppo = te_ppo();
    assert_resumes_exactly(&ppo, || points(3), true);
    ppo.use_sde = true;
    assert_resumes_exactly(&ppo, || points(3), true);
}

#[test]
fn what_it_cannot_take_is_refused_by_name() {
    fn refusal(change: fn(&mut Ppo), envs: impl VecEnv + 'static) -> String {
        let mut ppo = te_ppo();
        change(&mut ppo);
        Trainer::new(&ppo, envs, &Settings::new(1)).unwrap_err().to_string()
    }
    for (refusal, words) in [
        (refusal(|_| {}, cart_poles(1)), "`task` is Discrete"),
        (refusal(|_| {}, two_of(Aim::default())), "images"),
        (refusal(|_| {}, two_of(Riddle::new(false))), "images"),
        (refusal(|ppo| ppo.policy.memory = Some(Memory::default()), points(1)), "memory"),
        (
            refusal(|ppo| ppo.task_embedding.as_mut().unwrap().latent_length = 0, points(1)),
            "latent_length is 0",
        ),
    ] {
        assert!(refusal.contains(words), "{refusal}");
    }
}
