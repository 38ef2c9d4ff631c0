use std::sync::Arc;

use tolman_algos::{Dqn, EntCoef, Sac, Td3, ValueHead};
use tolman_buffers::ReplayBuffer;
use tolman_env::spaces::Goal;
use tolman_env::{Batch, Ending, Env, Layout, Normalize, SerialVecEnv, Space, TimeLimit, VecEnv};
use tolman_policy::{Policy, Predictor};
use tolman_tasks::probes::{ConstantReward, Counter, Echo};
use tolman_tasks::{BitFlipping, PointReach};
use tolman_train::{
    ActionNoise, Agent, Algorithm, Evaluation, NoiseKind, ReplayKind, Settings, TrainFreq, Trainer,
    evaluate,
};

use crate::resuming::assert_resumes_exactly;
use crate::{Rows, copies, dqn, learn, pendulums, rainbow, sac, start, td3, tqc, unit_box, value};

const KINDS: [ReplayKind; 5] = [
    ReplayKind::Uniform,
    ReplayKind::Prioritized,
    ReplayKind::Episodic,
    ReplayKind::PrioritizedEpisodic,
    ReplayKind::Hindsight,
];

fn bit_strings(n_envs: usize, bits: usize) -> SerialVecEnv<impl Env> {
    copies(TimeLimit::new(BitFlipping::new(bits), bits as u64), n_envs)
}

fn points(n_envs: usize, steps: u64) -> SerialVecEnv<impl Env> {
    copies(TimeLimit::new(PointReach::default(), steps), n_envs)
}

fn counters(length: u64, ending: Ending, actions: Space) -> SerialVecEnv<Counter> {
    copies(Counter::new(length, ending, 1.0, actions), 1)
}

fn refusal(algorithm: &impl Algorithm, envs: impl VecEnv + 'static) -> String {
    Trainer::new(algorithm, envs, &Settings::new(1)).expect_err("it is refused").to_string()
}

#[test]
fn every_buffer_resumes_exactly_in_mid_episode_and_after_wrapping_around() {
    for kind in KINDS {
        let (mut rainbow, mut td3, mut sac) = (rainbow(), td3(), sac());
        (rainbow.replay.kind, rainbow.buffer_size, rainbow.policy.layer_norm) = (kind, 100, true);
        (td3.replay.kind, td3.buffer_size, td3.policy.batch_norm) = (kind, 100, true);
        td3.action_noise = Some(ActionNoise::new(NoiseKind::OrnsteinUhlenbeck, 0.5));
        (sac.replay.kind, sac.buffer_size, sac.n_steps, sac.ent_coef) =
            (kind, 100, 2, EntCoef::Auto(1.0));
        (sac.use_sde, sac.sde_sample_freq, sac.train_freq) = (true, 3, TrainFreq::Episodes(2));
        assert_resumes_exactly(&rainbow, || bit_strings(3, 5), false);
        assert_resumes_exactly(&td3, || points(3, 11), true);
        assert_resumes_exactly(&sac, || points(3, 11), true);
    }
}

#[test]
fn every_buffer_bootstraps_truncation_and_not_termination_over_several_steps() {
    for kind in &KINDS[..4] {
        for (ending, expected) in [(Ending::Terminated, 1.0), (Ending::Truncated, 2.0)] {
            let mut dqn = dqn();
            (dqn.replay.kind, dqn.n_steps) = (*kind, 3);
            let trainer = learn(start(
                &dqn,
                copies(ConstantReward::new(1, ending, Space::discrete(1)), 2),
                3000,
            ));
            assert!((value(&trainer, 0.0) - expected).abs() < 0.05, "{kind}, {ending:?}");
        }
    }
}

fn echo_score(algorithm: &impl Algorithm, space: Space, steps: u64) -> f64 {
    let envs = || copies(Echo::new(space.clone()).unwrap(), 2);
    let policy = learn(start(algorithm, envs(), steps)).policy();
    evaluate(&policy, &mut envs(), &Evaluation::new(200)).unwrap().mean_return()
}

#[test]
fn dqns_switches_combine_and_the_policy_takes_the_best_valued_action() {
    for head in
        [ValueHead::Scalar, ValueHead::Categorical, ValueHead::Quantile, ValueHead::Implicit]
    {
        for (others, layer_norm, batch_norm) in
            [(false, false, false), (true, true, false), (true, false, true)]
        {
            let mut dqn = if others { rainbow() } else { dqn() };
            (dqn.policy.head, dqn.policy.n_quantiles) = (head, 7);
            (dqn.policy.layer_norm, dqn.policy.batch_norm) = (layer_norm, batch_norm);
            (dqn.exploration_initial_eps, dqn.exploration_final_eps) = (1.0, 0.1);
            assert_eq!(echo_score(&dqn, Space::discrete_from(-2, 4), 1500), 1.0, "{dqn:?}");

            // Barely trained, so that the values are close and any slip in the folding shows.
            let trainer = learn(start(&dqn, crate::cart_poles(1), 60));
            let (mut obs, rng) = (
                Batch::new(trainer.agent().observation_layout(), 50),
                &mut tolman_env::Rng::new(0),
            );
            (0..50).for_each(|row| obs.row_mut(row).sample(rng));
            let values = trainer.agent().predict_values(&obs).unwrap();
            let best: Vec<i64> = values.chunks(2).map(|pair| (pair[1] > pair[0]).into()).collect();
            assert_eq!(
                Predictor::deterministic(&trainer.policy(), 50)
                    .predict_batch(&obs)
                    .unwrap()
                    .planes()
                    .ints,
                best
            );
        }
    }
}

/// Ignoring the observation scores at most 0.84.
#[test]
fn continuous_algorithms_learn_within_their_bounds_with_each_option() {
    let space = || {
        Space::dict([
            ("a", Space::vector(&[0.0, 3.0], &[4.0, 3.0])),
            ("b", Space::uniform_box(&[1, 1], -2.0, -1.0)),
        ])
    };
    for (option, &kind) in KINDS[..4].iter().enumerate() {
        let (mut td3, mut soft) = (td3(), if option % 2 == 0 { sac() } else { tqc() });
        (td3.policy.layer_norm, td3.policy.batch_norm, td3.policy.n_critics) =
            (option == 1, option == 2, option + 1);
        (soft.policy.layer_norm, soft.policy.batch_norm, soft.use_sde) =
            (option == 1, option == 2, option == 3);
        (td3.replay.kind, soft.replay.kind) = (kind, kind);
        for score in [echo_score(&td3, space(), 6000), echo_score(&soft, space(), 6000)] {
            assert!(score > 0.93, "option {option}: {score}");
        }
    }
}

fn success_rate(policy: &Policy, mut envs: impl VecEnv) -> f64 {
    evaluate(policy, &mut envs, &Evaluation::new(100)).unwrap().success_rate().unwrap()
}

#[test]
fn hindsight_solves_what_plain_replay_cannot() {
    let [with, without] = [ReplayKind::Hindsight, ReplayKind::Uniform].map(|kind| {
        let mut dqn = dqn();
        (dqn.replay.kind, dqn.gamma, dqn.policy.net_arch, dqn.batch_size) =
            (kind, 0.8, vec![128], 64);
        success_rate(&learn(start(&dqn, bit_strings(2, 10), 15_000)).policy(), bit_strings(4, 10))
    });
    assert!(with > 0.8 && without < 0.3, "{with} with hindsight, {without} without");
}

#[test]
fn hindsight_needs_a_goal_and_waits_for_a_whole_episode() {
    let mut sac = sac();
    (sac.replay.kind, sac.learning_starts) = (ReplayKind::Hindsight, 100);
    assert!(refusal(&sac, pendulums(1)).contains("achieved_goal"));
    let lookalike = Echo::new(PointReach::default().observation_space()).unwrap();
    assert!(refusal(&sac, copies(lookalike, 1)).contains("implements `goal`"));

    assert_eq!(learn(start(&sac, points(1, 104), 106)).agent().clock().updates, 3);
    sac.buffer_size = 50;
    let error = start(&sac, points(1, 104), 1000).learn(&mut []).unwrap_err().to_string();
    assert!(error.contains("needs whole episodes, and buffer_size 50"), "{error}");
}

#[test]
fn an_agent_driven_by_hand_takes_its_goal() {
    let (mut td3, envs) = (td3(), points(1, 5));
    (td3.replay.kind, td3.learning_starts) = (ReplayKind::Hindsight, 0);
    let goal: Option<Arc<dyn Goal>> = envs.goal();
    for goal in [None, goal] {
        let mut agent =
            Agent::new(&td3, envs.observation_layout(), envs.action_layout(), 1, &Settings::new(9))
                .unwrap();
        let (mut step, has_goal) =
            (agent.new_step(), goal.is_some() && agent.set_goal(goal).is_ok());
        step.endings[0] = Some(Ending::Truncated);
        agent.start(&step.obs).unwrap();
        agent.act().unwrap();
        assert_eq!(agent.observe(&step).is_ok(), has_goal);
    }
}

#[test]
fn updates_follow_train_freq_and_gradient_steps() {
    // Episodes of 11 steps in two environments; learning starts after 50 steps.
    for (train_freq, gradient_steps, expected) in [
        (TrainFreq::Steps(4), 3, (104, 7 * 3)),
        (TrainFreq::Steps(4), -1, (104, 7 * 8)),
        (TrainFreq::Episodes(2), -1, (100, 22 + 22 + 12)),
        (TrainFreq::Steps(1), 0, (100, 0)),
    ] {
        let mut td3 = td3();
        (td3.train_freq, td3.gradient_steps, td3.learning_starts) =
            (train_freq, gradient_steps, 50);
        let clock = learn(start(&td3, pendulums(2), 100)).agent().clock();
        assert_eq!((clock.steps, clock.updates), expected);
    }
}

#[test]
fn the_policy_delay_counts_over_the_whole_run_across_loads_and_n_envs() {
    let (mut td3, file) = (td3(), tempfile::NamedTempFile::new().unwrap());
    (td3.learning_starts, td3.policy_delay) = (0, 2);
    let (mut trainer, mut changes) = (start(&td3, pendulums(1), 1000), Vec::new());
    for call in 1..=10 {
        let before = trainer.policy().weights_hash();
        trainer.step().unwrap();
        changes.extend((trainer.policy().weights_hash() != before).then_some(call));
        trainer.save(file.path()).unwrap();
        trainer = Trainer::load::<Td3>(file.path(), pendulums(1 + call % 3)).unwrap();
    }
    assert_eq!(changes, [2, 4, 6, 8, 10]);
    assert_eq!(trainer.agent().replay_buffer().unwrap().len() as u64, trainer.agent().steps());
}

#[test]
fn actor_and_critic_have_their_own_learning_rates() {
    for (actor_rate, critic_rate) in [(0.0, 1e-3), (1e-3, 0.0)] {
        let (mut td3, mut sac) = (td3(), sac());
        (td3.learning_rate, td3.critic_learning_rate) =
            (actor_rate.into(), Some(critic_rate.into()));
        (sac.learning_rate, sac.critic_learning_rate) =
            (actor_rate.into(), Some(critic_rate.into()));
        let envs = || counters(3, Ending::Terminated, unit_box());
        for before in [start(&td3, envs(), 100), start(&sac, envs(), 100)] {
            let (hash, first_value) = (before.policy().weights_hash(), value(&before, 1.0));
            let after = learn(before);
            assert_eq!(after.policy().weights_hash() == hash, actor_rate == 0.0);
            assert!(critic_rate == 0.0 || value(&after, 1.0) != first_value);
        }
    }
}

#[test]
fn a_loaded_sac_keeps_its_type_its_actions_and_a_moving_temperature() {
    let (mut sac, file) = (sac(), tempfile::NamedTempFile::new().unwrap());
    (sac.ent_coef, sac.use_sde, sac.log_interval) = (EntCoef::Auto(1.0), true, 1);
    // So low that the temperature can only fall.
    sac.target_entropy = tolman_algos::TargetEntropy::Fixed(-50.0);
    let (mut trainer, rows) = (start(&sac, pendulums(1), 100), Rows::default());
    trainer.agent_mut().log_to(rows.clone());
    trainer.learn(&mut []).unwrap();
    trainer.save(file.path()).unwrap();
    let error =
        Trainer::load::<tolman_algos::Ppo>(file.path(), pendulums(1)).unwrap_err().to_string();
    assert!(error.contains("saved by sac") && error.contains("as ppo"), "{error}");

    let act = |mut predictor: Predictor| {
        predictor.predict_floats(&[1.0, 0.0, 0.5]).unwrap().floats().unwrap()[0]
    };
    let policy = Policy::load(file.path()).unwrap();
    assert_eq!(act(policy.predictor()), act(trainer.policy().predictor()));
    assert_ne!(act(Predictor::stochastic(&policy, 1, 0)), act(policy.predictor()));

    let mut loaded = Trainer::load::<Sac>(file.path(), pendulums(1)).unwrap();
    loaded.agent_mut().set_total_steps(200).unwrap();
    let temperatures = [rows, Rows::of(loaded)].map(|rows| rows.column("train/ent_coef")).concat();
    assert!(temperatures.is_sorted_by(|a, b| a > b), "{temperatures:?}");
}

#[test]
fn two_models_never_share_a_buffer() {
    let dqn = dqn();
    let [trained, idle] = [(); 2].map(|()| start(&dqn, crate::cart_poles(1), 10));
    let len = |trainer: &Trainer| trainer.agent().replay_buffer().map(ReplayBuffer::len);
    assert_eq!((len(&learn(trained)), len(&idle)), (Some(10), Some(0)));
}

/// The actions of an agent that always sees zeros. Environment 0's episode ends at step `end`.
fn actions(algorithm: &impl Algorithm, space: &Space, steps: usize, end: usize) -> Vec<[f64; 2]> {
    let (obs, layout) = (Layout::new(&unit_box()).unwrap(), Layout::new(space).unwrap());
    let mut agent =
        Agent::new(algorithm, &obs, &layout, 2, &Settings::new(2 * steps as u64).with_seed(0))
            .unwrap();
    let mut step = agent.new_step();
    agent.start(&step.obs).unwrap();
    let take = |index| {
        let actions = agent.act().unwrap();
        let actions = [0, 1].map(|env| actions.row(env).element(&layout.leaves()[0], 0));
        step.endings[0] = (index == end).then_some(Ending::Truncated);
        agent.observe(&step).unwrap();
        actions
    };
    (0..steps).map(take).collect()
}

fn deviation(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (values.map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt()
}

#[test]
fn action_noise_has_its_scale_and_restarts_only_where_an_episode_ends() {
    let (mut td3, space) = (td3(), Space::vector(&[0.0], &[10.0]));
    (td3.learning_starts, td3.gradient_steps, td3.action_noise) = (0, 0, None);
    let centre = actions(&td3, &space, 1, 0)[0][0];

    td3.action_noise = Some(ActionNoise::new(NoiseKind::Normal, 0.1));
    let spread = deviation(actions(&td3, &space, 4000, 0).iter().map(|pair| pair[1]));
    assert!((spread - 0.5).abs() < 0.02, "{spread}");

    td3.action_noise = Some(ActionNoise::new(NoiseKind::OrnsteinUhlenbeck, 0.1));
    let (unbroken, broken) =
        (actions(&td3, &space, 4000, usize::MAX), actions(&td3, &space, 4000, 99));
    let stride = deviation(unbroken.windows(2).map(|pair| pair[1][0] - pair[0][0]));
    assert!((stride - 0.05).abs() < 0.002, "{stride}");
    // The same draw follows, but without what was left of the walk: 1 − θ · dt of it.
    let lost = 0.9985 * (unbroken[99][0] - centre);
    assert!((unbroken[100][0] - broken[100][0] - lost).abs() < 1e-5 && lost.abs() > 1e-3);
    assert!(unbroken.iter().zip(&broken).all(|(a, b)| a[1] == b[1]));
}

#[test]
fn warm_up_is_uniform_unless_it_uses_sde() {
    let (mut sac, space) = (sac(), Space::vector(&[0.0], &[10.0]));
    (sac.use_sde, sac.learning_starts, sac.train_freq, sac.sde_sample_freq) =
        (true, 10_000, TrainFreq::Steps(1), 4);
    let spread = deviation(actions(&sac, &space, 2000, 0).iter().map(|pair| pair[0]));
    assert!((spread - 10.0 / 12f64.sqrt()).abs() < 0.1, "{spread}");
    sac.use_sde_at_warmup = true;
    let held = actions(&sac, &space, 5, usize::MAX);
    assert!(
        held[..4].iter().all(|pair| *pair == held[0])
            && held[4] != held[0]
            && held[0][0] != held[0][1]
    );
}

#[test]
fn epsilon_falls_and_noisy_weights_explore_without_it() {
    let (mut dqn, choices) = (dqn(), Space::discrete(4));
    (
        dqn.learning_starts,
        dqn.gradient_steps,
        dqn.exploration_fraction,
        dqn.exploration_final_eps,
    ) = (0, 0, 0.5, 0.2);
    let distinct = |dqn: &Dqn, steps: std::ops::Range<usize>| {
        let taken = &actions(dqn, &choices, 8000, 0)[steps];
        let count = |choice| taken.iter().filter(|pair| pair[0] == f64::from(choice)).count();
        1.0 - (0..4).map(count).max().unwrap() as f64 / taken.len() as f64
    };
    // Three in four random choices differ from the best.
    assert!((distinct(&dqn, 0..4000) - 0.75 * 0.6).abs() < 0.03);
    assert!((distinct(&dqn, 4000..8000) - 0.75 * 0.2).abs() < 0.02);
    (dqn.exploration_initial_eps, dqn.exploration_final_eps) = (0.0, 0.0);
    assert_eq!(distinct(&dqn, 0..8000), 0.0);
    dqn.policy.noisy = true;
    assert!(distinct(&dqn, 0..8000) > 0.1);
}

#[test]
fn replayed_rewards_are_normalised_with_todays_statistics() {
    let mut settings = Settings::new(3000).with_seed(0);
    settings.normalize = Normalize::new(true, true);
    settings.normalize.clip_reward = 3.0;
    let envs = copies(Counter::new(1, Ending::Terminated, 100.0, Space::discrete(1)), 2);
    let trainer = learn(Trainer::new(&dqn(), envs, &settings).unwrap());
    assert!((value(&trainer, 0.0) - 3.0).abs() < 0.05);
}

#[test]
fn spaces_and_settings_that_cannot_work_are_refused_by_name() {
    let probe = |space| counters(1, Ending::Terminated, space);
    assert!(
        refusal(&dqn(), probe(unit_box())).contains("dqn needs a Discrete action space, not Box")
    );
    assert!(refusal(&tqc(), probe(Space::discrete(2))).contains("tqc needs continuous actions"));
    assert!(
        refusal(&sac(), probe(Space::vector(&[0.0], &[f32::INFINITY]))).contains("finite bounds")
    );

    type Change = fn(&mut Sac);
    let cases: [(Change, &str); 11] = [
        (
            |sac| (sac.policy.net_arch.vf, sac.batch_size) = (vec![10_000_000], 1_000_000),
            "more memory",
        ),
        (|sac| sac.tau = 2.0, "tau is 2.0"),
        (|sac| sac.buffer_size = 0, "buffer_size is 0"),
        (|sac| sac.buffer_size = usize::MAX, "bytes"),
        (|sac| sac.batch_size = usize::MAX, "more memory"),
        (|sac| sac.n_steps = 0, "n_steps is 0"),
        (|sac| sac.gradient_steps = -2, "gradient_steps is -2"),
        (|sac| sac.policy.n_critics = 0, "n_critics is 0"),
        (|sac| sac.top_quantiles_to_drop_per_net = 1, "below n_quantiles"),
        (|sac| sac.use_sde_at_warmup = true, "without use_sde"),
        (|sac| (sac.policy.layer_norm, sac.policy.batch_norm) = (true, true), "with layer_norm"),
    ];
    for (change, message) in cases {
        let mut sac = sac();
        change(&mut sac);
        let error = refusal(&sac, pendulums(1));
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_buffer_that_loses_its_last_whole_episode_stops_the_run() {
    let mut sac = sac();
    (sac.replay.kind, sac.buffer_size) = (ReplayKind::Episodic, 15);
    let mut trainer = start(&sac, pendulums(1), 1000);
    assert!(trainer.learn(&mut []).unwrap_err().to_string().contains("share (15 steps)"));
}

#[test]
fn a_filler_step_is_never_stored_or_counted() {
    let (mut dqn, envs) = (dqn(), counters(2, Ending::Truncated, Space::discrete(1)));
    (dqn.learning_starts, dqn.train_freq) = (0, TrainFreq::Steps(2));
    let mut agent =
        Agent::new(&dqn, envs.observation_layout(), envs.action_layout(), 1, &Settings::new(9))
            .unwrap();
    let mut step = agent.new_step();
    agent.start(&step.obs).unwrap();
    for (obs, ending, filler) in
        [(2.0, Some(Ending::Truncated), false), (100.0, None, true), (101.0, None, false)]
    {
        assert_eq!(agent.clock().updates, 0);
        agent.act().unwrap();
        step.obs.row_mut(0).set(&[obs]).unwrap();
        (step.final_obs, step.endings[0], step.filler[0]) = (step.obs.clone(), ending, filler);
        agent.observe(&step).unwrap();
    }
    let mut buffer = agent.replay_buffer().unwrap().clone();
    assert_eq!((agent.steps(), agent.clock().updates, buffer.len()), (2, 1, 2));
    let mut samples = buffer.samples(20);
    buffer.sample(0.0, &mut samples).unwrap();
    let mut pairs = samples.obs.planes().floats.iter().zip(samples.next_obs.planes().floats);
    assert!(pairs.all(|pair| [(&0.0, &2.0), (&100.0, &101.0)].contains(&pair)));
}
