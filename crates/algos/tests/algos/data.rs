//! Learning from recorded episodes, alone or as demonstrations.

use tolman_algos::{Bc, Cql, Iql, Memory, NetArch, Td3Bc};
use tolman_buffers::DatasetBuilder;
use tolman_env::{Batch, Ending, Layout, Normalize, Rng, Space};
use tolman_policy::CellKind;
use tolman_spaces::ACTION_MASK;
use tolman_train::{Algorithm, Dataset, ReplayKind, Settings, Trainer};

use crate::{Rows, copies, learn, sac, start, unit_box, value};

fn batch(layout: &Layout, rows: &[Vec<f64>]) -> Batch {
    let mut batch = Batch::new(layout, rows.len());
    for (row, numbers) in rows.iter().enumerate() {
        for ((leaf, index), &number) in layout.elements().zip(numbers) {
            batch.row_mut(row).set_element(leaf, index, number);
        }
    }
    batch
}

/// What was seen, what was done, and the reward.
type Step = (Vec<f64>, Vec<f64>, f64);

/// Episodes that terminate.
fn record(
    spaces: [Space; 2],
    count: usize,
    mut play: impl FnMut(&mut Rng) -> Vec<Step>,
) -> Dataset {
    let [obs, actions] = spaces.map(|space| Layout::new(&space).unwrap());
    let (mut builder, rng) =
        (DatasetBuilder::new(&obs, &actions, 4 * count).unwrap(), &mut Rng::new(0));
    for steps in (0..count).map(|_| play(rng)) {
        let seen = Vec::from_iter(steps.iter().chain(steps.last()).map(|step| step.0.clone()));
        let taken = Vec::from_iter(steps.iter().map(|step| step.1.clone()));
        let rewards = Vec::from_iter(steps.iter().map(|step| step.2 as f32));
        let (seen, taken) = (batch(&obs, &seen), batch(&actions, &taken));
        builder.add_episode(&seen, &taken, &rewards, Ending::Terminated).unwrap();
    }
    builder.finish().unwrap()
}

fn number() -> Space {
    Space::unbounded(&[1])
}

fn offline(algorithm: &impl Algorithm, data: &Dataset, updates: u64) -> Trainer {
    let mut settings = Settings::new(updates).with_seed(0);
    settings.normalize = Normalize::new(true, false);
    Trainer::offline(algorithm, data, &settings).unwrap()
}

/// The action for the last of an episode's observations.
fn act(trainer: &Trainer, seen: &[Vec<f64>]) -> Vec<f64> {
    let (seen, mut predictor) =
        (batch(trainer.agent().observation_layout(), seen), trainer.policy().predictor());
    let mut answer = |row| {
        let action = predictor.predict(seen.row(row)).unwrap();
        action.layout().elements().map(|(leaf, index)| action.element(leaf, index)).collect()
    };
    (0..seen.rows()).map(&mut answer).fold(Vec::new(), |_, last| last)
}

fn bc() -> Bc {
    let mut bc = Bc::default();
    (bc.learning_rate, bc.batch_size, bc.policy.net_arch) = (1e-2.into(), 32, vec![16]);
    bc.check_interval = 50;
    bc
}

#[test]
fn a_clone_learns_choices_bits_and_a_saturating_amount_from_readings_in_any_units() {
    let parts =
        [Space::discrete_from(5, 2), Space::multi_binary(&[1]), Space::vector(&[0.0], &[40.0])];
    let rule = |x: f64| {
        vec![5.0 + f64::from(x > 9000.0), f64::from(x < 8950.0), (x - 8980.0).clamp(0.0, 40.0)]
    };
    let data = record([number(), Space::tuple(parts)], 500, |rng| {
        let x = rng.uniform(8900.0, 9100.0);
        vec![(vec![x], rule(x), 0.0)]
    });
    let trainer = learn(offline(&bc(), &data, 800));
    for x in [8920.0, 8990.0, 9010.0, 9080.0] {
        let (found, expected) = (act(&trainer, &[vec![x]]), rule(x));
        assert!(
            found[..2] == expected[..2] && (found[2] - expected[2]).abs() < 3.0,
            "{x}: {found:?}"
        );
    }
    // The moments of a uniform distribution.
    let moments = trainer.policy().preparer().normalizer().unwrap().columns[0].unwrap();
    assert!((moments.mean - 9000.0).abs() < 8.0 && (moments.variance.sqrt() - 57.7).abs() < 4.0);
}

#[test]
fn a_clone_strays_as_far_as_the_recorded_actions_do() {
    let data =
        record([number(), number()], 2000, |rng| vec![(vec![0.0], vec![0.3 * rng.normal()], 0.0)]);
    let policy = learn(offline(&bc(), &data, 300)).policy();
    let std = policy.network().weights().last().unwrap().exp();
    assert!((std - 0.3).abs() < 0.04, "{std}");
}

#[test]
fn a_clone_with_memory_repeats_what_it_saw_earlier() {
    let data = record([number(), Space::discrete(2)], 200, |rng| {
        let cue = rng.below(2) as f64;
        [2.0 * cue - 1.0, 0.0, 0.0].map(|seen| (vec![seen], vec![cue], 0.0)).to_vec()
    });
    let mut bc = bc();
    (bc.policy.memory, bc.batch_size) = (Some(Memory::new(CellKind::Gru, 4)), 8);
    let trainer = learn(offline(&bc, &data, 200));
    assert_eq!(
        [-1.0, 1.0].map(|cue| act(&trainer, &[vec![cue], vec![0.0], vec![0.0]])[0]),
        [0.0, 1.0]
    );
}

#[test]
fn masks_count_in_cloning_and_a_forbidden_action_is_refused() {
    let spaces = || {
        [
            Space::dict([(ACTION_MASK, Space::multi_binary(&[2])), ("x", number())]),
            Space::discrete(2),
        ]
    };
    // Choice 1 is the more common, but is taken only when there is no other.
    let data = record(spaces(), 200, |rng| {
        let is_free = f64::from(rng.below(5) == 0);
        vec![(vec![is_free, 1.0, 0.0], vec![1.0 - is_free], 0.0)]
    });
    assert_eq!(act(&learn(offline(&bc(), &data, 100)), &[vec![1.0, 1.0, 0.0]]), [0.0]);

    let data = record(spaces(), 1, |_| {
        [1.0, 0.0].map(|own| (vec![0.0, 1.0, 0.0], vec![own], 0.0)).to_vec()
    });
    let refusal = Trainer::offline(&bc(), &data, &Settings::new(1)).unwrap_err().to_string();
    assert_eq!(refusal, "episode 0, step 1: its mask forbids the action");
}

#[test]
fn cloning_noise_stops_early_and_keeps_the_policy_of_the_least_held_out_loss() {
    let data = record([Space::unbounded(&[8]), number()], 40, |rng| {
        vec![((0..8).map(|_| rng.normal()).collect(), vec![rng.normal()], 0.0)]
    });
    let mut bc = bc();
    (bc.held_out, bc.patience, bc.check_interval, bc.log_interval) = (0.5, 3, 5, 5);
    let (mut trainer, rows) = (offline(&bc, &data, 1000), Rows::default());
    trainer.agent_mut().log_to(rows.clone());
    let mut hashes = Vec::new();
    let mut note = |trainer: &mut Trainer| {
        hashes.push(trainer.policy().weights_hash());
        Ok(tolman_train::callbacks::Control::Continue)
    };
    trainer.learn(&mut [&mut note]).unwrap();

    let losses = rows.column("train/held_out_loss");
    let least = (0..losses.len()).min_by(|&a, &b| losses[a].total_cmp(&losses[b])).unwrap();
    assert_eq!((losses.len(), hashes.len()), (least + 5, 5 * losses.len()));
    let at_least = 5 * least + 4;
    assert!(hashes[at_least - 1] != hashes[at_least] && hashes.last() == Some(&hashes[at_least]));
}

/// Random actions around −0.3, over two steps. The second pays 1 + the first action, which it shows.
fn delayed() -> Dataset {
    record([number(), unit_box()], 500, |rng| {
        let [first, second] = [(); 2].map(|()| rng.uniform(-0.9, 0.3));
        vec![(vec![3.0], vec![first], 0.0), (vec![first], vec![second], 1.0 + first)]
    })
}

macro_rules! quick {
    ($type:ty) => {{
        let mut own = <$type>::default();
        (own.learning_rate, own.critic_learning_rate) = (3e-3.into(), 3e-3.into());
        (own.batch_size, own.tau, own.policy.net_arch) = (32, 0.05, NetArch::separate(&[16, 16]));
        own
    }};
}

#[test]
fn offline_learners_do_better_than_the_data_and_stay_near_them() {
    let mut cql = quick!(Cql);
    (cql.n_action_samples, cql.conservative_weight, cql.initial_temperature) = (2, Some(0.2), 0.01);
    let mut td3_bc = quick!(Td3Bc);
    td3_bc.alpha = 1.0;
    let data = delayed();
    for trainer in
        [offline(&td3_bc, &data, 800), offline(&quick!(Iql), &data, 800), offline(&cql, &data, 800)]
    {
        // With nothing to hold it, the action would go to 1.
        let trainer = learn(trainer);
        let action = act(&trainer, &[vec![3.0]])[0];
        assert!((-0.15..0.5).contains(&action), "{}: {action}", trainer.policy().origin().algo);
    }
}

#[test]
fn cql_takes_the_best_recorded_choice_and_not_one_that_was_never_tried() {
    let data = record([number(), Space::discrete(3)], 200, |rng| {
        let choice = f64::from(rng.below(5) < 2);
        vec![(vec![0.0], vec![choice], 2.0 * choice - 5.0)]
    });
    assert_eq!(act(&learn(offline(&quick!(Cql), &data, 600)), &[vec![0.0]]), [1.0]);
}

#[test]
fn values_need_rewards() {
    let data = record([number(), unit_box()], 2, |_| vec![(vec![0.0], vec![0.0], 0.0)]);
    let refusal = Trainer::offline(&Iql::default(), &data, &Settings::new(1)).unwrap_err();
    assert!(refusal.to_string().contains("needs rewards"));
}

#[test]
fn demonstrations_keep_their_share_of_each_minibatch() {
    use tolman_tasks::probes::Counter;
    // The environment pays 0 for its one step, and the data claim 1 for the same.
    let env = Counter::new(1, Ending::Terminated, 0.0, unit_box());
    let spaces = [tolman_env::Env::observation_space(&env), unit_box()];
    let data = record(spaces, 50, |rng| vec![(vec![0.0], vec![rng.uniform(-1.0, 1.0)], 1.0)]);
    let memory = Some(Memory::new(CellKind::Gru, 2));
    for (share, memory) in [(0.25, None), (0.75, memory)] {
        let mut sac = sac();
        (sac.demonstration_share, sac.policy.memory) = (share, memory);
        (sac.replay.kind, sac.replay.alpha) = (ReplayKind::Prioritized, 0.0);
        sac.ent_coef = tolman_algos::EntCoef::Fixed(10.0);
        let mut trainer = start(&sac, copies(env.clone(), 1), 400);
        trainer.agent_mut().set_data(&data).unwrap();
        let found = value(&learn(trainer), 0.0);
        assert!((f64::from(found) - share).abs() < 0.12, "{found} at {share}");
    }
}
