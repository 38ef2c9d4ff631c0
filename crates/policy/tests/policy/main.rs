//! Acting, saving and loading, with networks whose outputs can be worked out by hand.

use std::fs;
use std::sync::Arc;

use tolman_policy::spaces::transform::{Preparer, RunningMoments};
use tolman_policy::spaces::{Layout, Space};
use tolman_policy::{
    Activation, Batch, CellKind, CnnKind, CnnSpec, EncoderSpec, FieldSpec, Filters, Graph, Head,
    MemorySpec, MlpSpec, Network, NetworkSpec, Op, Origin, Policy, PoolKind, Predictor, Sde, Shape,
    Window,
};

const PLAIN: Head = Head::Independent { squash: false };

fn sde(period: Option<u64>) -> Head {
    Head::Sde { squash: false, sde: Sde::default(), period, clip_mean: None }
}

fn preparer(space: &Space, frame_stack: usize) -> Preparer {
    Preparer::new(&Layout::new(space).unwrap(), frame_stack).unwrap()
}

/// A policy whose weight number `i` is `weight(i)`.
fn policy(
    preparer: Preparer,
    hidden: &[usize],
    actions: &Space,
    head: Head,
    weight: impl Fn(usize) -> f32,
) -> Policy {
    let actions = Layout::new(actions).unwrap();
    let distribution = head.distribution(&actions).unwrap();
    let mlp =
        MlpSpec::new(preparer.features(), hidden, head.outputs(&distribution), Activation::Tanh);
    let mlp = Graph::try_from(mlp).unwrap();
    let count = mlp.parameters() + head.parameters(mlp.latent(), distribution.gaussians());
    let weights: Vec<f32> = (0..count).map(weight).collect();
    let network = Network::new(NetworkSpec::new(mlp, head, true), &actions, &weights).unwrap();
    Policy::new(Origin::default(), preparer, Arc::new(network)).unwrap()
}

fn arbitrary(obs: &Space, actions: &Space, head: Head) -> Policy {
    policy(preparer(obs, 1), &[20, 17], actions, head, |i| 0.3 * (i as f32).sin())
}

fn continuous(head: Head) -> Policy {
    arbitrary(&Space::unbounded(&[2]), &Space::unbounded(&[1]), head)
}

fn act(predictor: &mut Predictor, obs: &[f32]) -> f32 {
    predictor.predict_floats(obs).unwrap().floats().unwrap()[0]
}

fn file_of(policy: &Policy) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    policy.save(folder.path().join("policy")).unwrap();
    fs::read(folder.path().join("policy")).unwrap()
}

#[test]
fn a_file_normalises_stacks_and_rescales() {
    let preparer = preparer(&Space::unbounded(&[1]), 2).normalizing(10.0, 0.0).unwrap();
    let moments = RunningMoments { mean: 1.0, variance: 4.0, count: 1.0 };
    let preparer = preparer.with_columns(vec![Some(moments)]).unwrap();
    let (actions, head) = (Space::vector(&[0.0], &[10.0]), Head::Independent { squash: true });
    let original = policy(preparer, &[], &actions, head, |i| [0.5, -0.25, 0.1, 0.0][i]);
    let mut predictor = Policy::from_bytes(&file_of(&original)).unwrap().predictor();

    let expected = |older: f32, newer: f32| 5.0 + 5.0 * (0.5 * older - 0.25 * newer + 0.1).tanh();
    assert!((act(&mut predictor, &[3.0]) - expected(0.0, 1.0)).abs() < 1e-5);
    assert!((act(&mut predictor, &[5.0]) - expected(1.0, 2.0)).abs() < 1e-5);
    predictor.start_episode(0);
    assert!((act(&mut predictor, &[5.0]) - expected(0.0, 2.0)).abs() < 1e-5);
}

#[test]
fn pixels_are_scaled_and_fields_keep_their_order() {
    let space = Space::dict([("a", Space::bytes(&[1, 1, 1])), ("b", Space::discrete_from(5, 2))]);
    let linear = policy(preparer(&space, 1), &[], &Space::unbounded(&[1]), PLAIN, |i| {
        [1.0, 10.0, 100.0, 0.0, 0.0][i]
    });
    let mut obs = Batch::new(linear.observation_layout(), 1);
    (obs.planes_mut().bytes[0], obs.planes_mut().ints[0]) = (51, 6);
    assert_eq!(linear.predictor().predict(obs.row(0)).unwrap().floats().unwrap(), [100.2]);
}

#[test]
fn predict_drops_only_the_batch_axis() {
    let flat = Space::unbounded(&[2]);
    let choosing = arbitrary(&flat, &Space::discrete(3), PLAIN);
    let (one, mut predictor) = (Batch::new(choosing.observation_layout(), 1), choosing.predictor());
    assert_eq!(predictor.predict(one.row(0)).unwrap().array::<i64>().unwrap().ndim(), 0);
    assert_eq!(predictor.predict_batch(&one).unwrap().array::<i64>(&[]).unwrap().shape(), [1]);

    let mut predictor = continuous(PLAIN).predictor();
    assert_eq!(predictor.predict(one.row(0)).unwrap().array::<f32>().unwrap().shape(), [1]);
    assert_eq!(predictor.predict_batch(&one).unwrap().array::<f32>(&[]).unwrap().shape(), [1, 1]);
}

#[test]
fn sde_noise_lasts_for_its_period_in_each_environment() {
    let policy = continuous(sde(Some(4)));
    let (mut predictor, obs) =
        (Predictor::stochastic(&policy, 2, 0), Batch::new(policy.observation_layout(), 2));
    let step =
        |predictor: &mut Predictor| predictor.predict_batch(&obs).unwrap().planes().floats.to_vec();
    let actions: Vec<_> = (0..5).map(|_| step(&mut predictor)).collect();
    assert!(actions[..4].iter().all(|action| *action == actions[0]));
    assert!(actions[4][0] != actions[0][0] && actions[4][1] != actions[0][1]);
    assert_ne!(actions[0][0], actions[0][1]);

    predictor.start_episode(0);
    let after = step(&mut predictor);
    assert!(after[0] != actions[4][0] && after[1] == actions[4][1]);
    predictor.reset_noise().unwrap();
    assert_ne!(step(&mut predictor)[1], after[1]);
}

#[test]
fn a_loaded_sde_policy_acts_at_once_in_both_modes() {
    let original = continuous(sde(None));
    let loaded = Policy::from_bytes(&file_of(&original)).unwrap();
    let obs = [0.3, -1.0];
    let [mode, sample] = [Policy::predictor, |policy: &Policy| Predictor::stochastic(policy, 1, 5)]
        .map(|make| {
            let action = act(&mut make(&loaded), &obs);
            assert_eq!(action, act(&mut make(&original), &obs));
            action
        });
    assert_ne!(mode, sample);
    assert!(
        continuous(PLAIN).predictor().reset_noise().unwrap_err().to_string().contains("use_sde")
    );
}

#[test]
fn a_rows_action_does_not_depend_on_its_batch() {
    let policy = continuous(PLAIN);
    let mut obs = Batch::new(policy.observation_layout(), 13);
    obs.planes_mut().floats.iter_mut().enumerate().for_each(|(i, x)| *x = (i as f32).cos());
    let together =
        Predictor::stochastic(&policy, 13, 9).predict_batch(&obs).unwrap().planes().floats[0];
    assert_eq!(
        act(&mut Predictor::stochastic(&policy, 1, 9), obs.row(0).floats().unwrap()),
        together
    );
}

#[test]
fn acting_allocates_nothing() {
    let mut predictor = Predictor::stochastic(&continuous(sde(Some(3))), 1, 0);
    let counted = allocation_counter::measure(|| {
        (0..100_000).for_each(|step| _ = act(&mut predictor, &[step as f32 * 1e-5, 1.0]));
    });
    assert_eq!(counted.count_total, 0);
}

#[test]
fn threads_share_a_policy_and_copy_a_predictor() {
    let predictor = continuous(sde(None)).predictor();
    let act_with_a_copy = || act(&mut predictor.clone(), &[0.5, 1.0]);
    let elsewhere = std::thread::scope(|scope| scope.spawn(act_with_a_copy).join().unwrap());
    assert_eq!(elsewhere, act_with_a_copy());
}

#[test]
fn bad_observations_and_outputs_are_errors() {
    let mut predictor = continuous(PLAIN).predictor();
    assert!(predictor.predict_floats(&[0.0]).unwrap_err().to_string().contains("1 f32"));
    assert!(
        predictor
            .predict_floats(&[0.0, f32::NAN])
            .unwrap_err()
            .to_string()
            .contains("element 1 is NaN")
    );

    let huge =
        policy(preparer(&Space::unbounded(&[1]), 1), &[], &Space::discrete(2), PLAIN, |_| 1e30);
    let error = huge.predictor().predict_floats(&[1e30]).unwrap_err().to_string();
    assert_eq!(error, "the policy's action for environment 0 is not finite");
}

#[test]
fn a_damaged_file_is_an_error() {
    let whole = file_of(&policy(
        preparer(&Space::unbounded(&[1]), 1),
        &[],
        &Space::discrete(2),
        PLAIN,
        |_| 1.0,
    ));
    for position in 0..whole.len() {
        let mut altered = whole.clone();
        altered[position] ^= 0x10;
        assert!(
            Policy::from_bytes(&altered).is_err()
                && Policy::from_bytes(&whole[..position]).is_err()
        );
    }
}

#[test]
fn the_hash_is_sha256_of_the_weights() {
    let zeros =
        policy(preparer(&Space::unbounded(&[3]), 1), &[], &Space::discrete(2), PLAIN, |_| 0.0);
    // `head -c 32 /dev/zero | sha256sum`
    assert_eq!(
        zeros.weights_hash(),
        "66687aadf862bd776c8fc18b8e9f8e20089714856ee233b3902a591d0d5f2925"
    );
}

#[test]
fn each_off_policy_head_means_what_it_says() {
    let biased = |actions: &Space, head, biases: &'static [f32]| {
        let bias = |i: usize| {
            i.checked_sub(biases.len()).and_then(|i| biases.get(i)).copied().unwrap_or(0.0)
        };
        policy(preparer(&Space::unbounded(&[1]), 1), &[], actions, head, bias)
    };
    let bounded = Space::vector(&[0.0], &[10.0]);
    let fixed = biased(&bounded, Head::Deterministic, &[-0.549_306_1]);
    assert!((act(&mut Predictor::stochastic(&fixed, 1, 0), &[1.0]) - 2.5).abs() < 1e-5);

    let narrow = biased(&bounded, Head::MeanAndStd, &[0.0, -4.0]);
    let mut predictor = Predictor::stochastic(&narrow, 1, 0);
    let variance =
        (0..4000).map(|_| (act(&mut predictor, &[1.0]) - 5.0).powi(2)).sum::<f32>() / 4000.0;
    assert!((variance.sqrt() / (5.0 * (-4f32).exp()) - 1.0).abs() < 0.05);

    let limited =
        Head::Sde { squash: true, sde: Sde::default(), period: None, clip_mean: Some(2.0) };
    assert!(
        (act(&mut biased(&bounded, limited, &[9.0]).predictor(), &[1.0])
            - (5.0 + 5.0 * 2f32.tanh()))
        .abs()
            < 1e-5
    );

    // The first choice has the largest logit, and the second the larger expectation.
    let support = Some(tolman_policy::Support { atoms: 2, low: -1.0, high: 1.0 });
    let values = biased(
        &Space::discrete_from(7, 2),
        Head::Values { support, epsilon: 1.0 },
        &[5.0, 5.5, -3.0, 0.0],
    );
    assert_eq!(values.predictor().predict_floats(&[1.0]).unwrap().discrete().unwrap(), 8);
}

#[test]
fn a_network_with_an_encoder_and_memory_remembers_forgets_and_allocates_nothing() {
    let space =
        Space::dict([("image", Space::bytes(&[9, 7, 3])), ("speed", Space::unbounded(&[2]))]);
    let cnn = CnnSpec::new(CnnKind::Impala, [3, 9, 7], 5);
    let (memory, mlp) =
        (MemorySpec::new(CellKind::Lstm, 7, 20, 2), MlpSpec::new(20, &[], 1, Activation::Tanh));
    let encoder = EncoderSpec::Fields(vec![FieldSpec::Cnn(cnn), FieldSpec::Flat(2)]);
    let parts = [encoder.try_into(), memory.try_into(), Graph::try_from(mlp)].map(Result::unwrap);
    let graph = parts.into_iter().reduce(|graph, next| graph.then(&next).unwrap()).unwrap();
    let count = graph.parameters() + 1;
    let spec = NetworkSpec::new(graph, PLAIN, true);
    let weights: Vec<f32> = (0..count).map(|i| 0.3 * (i as f32).sin()).collect();
    let network = Arc::new(
        Network::new(spec, &Layout::new(&Space::unbounded(&[1])).unwrap(), &weights).unwrap(),
    );
    assert!(Policy::new(Origin::default(), preparer(&space, 2), network.clone()).is_err());
    let policy = Policy::new(Origin::default(), preparer(&space, 1), network).unwrap();

    let mut predictor = Policy::from_bytes(&file_of(&policy)).unwrap().predictor();
    let (obs, mut actions) = (Batch::new(policy.observation_layout(), 1), [0.0; 4]);
    let counted = allocation_counter::measure(|| {
        for (step, action) in actions.iter_mut().enumerate() {
            if step == 2 {
                predictor.start_episode(0);
            }
            *action = predictor.predict(obs.row(0)).unwrap().floats().unwrap()[0];
        }
    });
    assert!(actions[0] != actions[1] && actions[..2] == actions[2..], "{actions:?}");
    assert_eq!(counted.count_total, 0);
}

#[test]
fn an_observation_that_is_refused_leaves_the_stack_alone() {
    let space =
        Space::dict([("action_mask", Space::multi_binary(&[2])), ("x", Space::unbounded(&[1]))]);
    let (preparer, actions) = (preparer(&space, 2), Layout::new(&Space::discrete(2)).unwrap());
    // It takes choice 1 if the older frame is above 0.
    let spec = NetworkSpec::new(
        MlpSpec::new(2, &[], 2, Activation::Tanh).try_into().unwrap(),
        PLAIN,
        true,
    );
    let network = Network::new(spec, &actions, &[0.0, 1.0, 0.0, 0.0, 0.0, 0.0]).unwrap();
    let policy = Policy::new(Origin::default(), preparer, Arc::new(network)).unwrap();
    let (mut predictor, mut obs) = (policy.predictor(), Batch::new(policy.observation_layout(), 1));
    let mut choose = |x: f32, mask: u8| {
        obs.planes_mut().floats[0] = x;
        obs.planes_mut().bytes.fill(mask);
        predictor.predict(obs.row(0)).ok().map(|action| action.discrete().unwrap())
    };
    let choices = [choose(1.0, 1), choose(-1.0, 0), choose(-1.0, 1), choose(1.0, 1)];
    assert_eq!(choices, [Some(0), None, Some(1), Some(0)]);
}

#[test]
fn a_residual_block_with_an_rms_norm_acts_by_its_formula() {
    let mut graph = Graph::input(2).unwrap();
    graph.push("norm", Op::Norm(tolman_policy::RowNorm::Rms)).unwrap();
    graph.push("", Op::Dropout { rate: 0.5 }).unwrap();
    let branch = graph.push("", Op::Activation(Activation::Silu)).unwrap();
    graph.add("", Op::Add, &[0, branch]).unwrap();
    graph.push("0", Op::Dense { outputs: 1 }).unwrap();
    let (spec, actions) =
        (NetworkSpec::new(graph, PLAIN, true), Layout::new(&Space::unbounded(&[1])).unwrap());
    let network = Network::new(spec, &actions, &[2.0, -1.0, 1.0, 10.0, 0.5, 0.0]).unwrap();
    let policy =
        Policy::new(Origin::default(), preparer(&Space::unbounded(&[2]), 1), Arc::new(network));
    let mut predictor = Policy::from_bytes(&file_of(&policy.unwrap())).unwrap().predictor();

    // The root mean square of 1 and 7 is 5.
    let silu = |x: f32| x / (1.0 + (-x).exp());
    let expected = (1.0 + silu(0.4)) + 10.0 * (7.0 + silu(-1.4)) + 0.5;
    assert!((act(&mut predictor, &[1.0, 7.0]) - expected).abs() < 1e-4);
}

#[test]
fn a_step_that_does_not_fit_is_refused_with_what_it_needs() {
    let conv = |kernel, stride, padding| {
        Op::Conv(Filters { count: 16, window: Window::square(kernel, stride, padding) })
    };
    let mut graph = Graph::input(3).unwrap();
    graph.add("", Op::Field { index: 0, shape: Shape::image([1, 4, 4]) }, &[]).unwrap();
    for (op, inputs, words) in [
        (Op::Add, &[0, 1][..], "two inputs of one width"),
        (Op::Add, &[0, 2], "earlier steps"),
        (Op::Concat, &[], "from 1 to"),
        (Op::Input(Shape::Row(1)), &[], "to be the first"),
        (Op::Dense { outputs: 0 }, &[0], "from 1 to"),
        (Op::Dense { outputs: 1 << 27 }, &[0], "at most 268435456 weights"),
        (Op::Dense { outputs: 1 }, &[0, 0], "one input"),
        (Op::Dropout { rate: 1.0 }, &[0], "below 1"),
        (Op::Pool { kind: PoolKind::Max, window: Window::square(2, 2, 0) }, &[1], "a map"),
        (conv(3, 1, 0), &[0], "an image, a map or a set"),
        (conv(5, 1, 0), &[1], "from 1 to"),
        (conv(3, 0, 0), &[1], "a stride"),
        (conv(3, 1, usize::MAX), &[1], "no more padding"),
        (Op::Memory { kind: CellKind::Gru, size: usize::MAX }, &[0], "from 1 to"),
    ] {
        let error = graph.add("", op, inputs).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(graph.steps().len(), 2);
}

#[test]
fn a_mask_holds_against_huge_action_values() {
    let space =
        Space::dict([("action_mask", Space::multi_binary(&[3])), ("x", Space::unbounded(&[1]))]);
    let head = Head::Values { epsilon: 0.5, support: None };
    let weight = |i| [1.0, -1.0, -0.5, 0.0, 0.0, 0.0][i];
    let policy = policy(preparer(&space, 1), &[], &Space::discrete(3), head, weight);
    let mut obs = Batch::new(policy.observation_layout(), 1);
    obs.row_mut(0).into_planes().bytes.copy_from_slice(&[0, 1, 1]);
    for x in [1.0, 1e11, f32::MAX] {
        obs.row_mut(0).into_planes().floats[0] = x;
        let mut predictor = policy.predictor();
        let assessment = predictor.assess(obs.row(0)).unwrap();
        assert_eq!(assessment.action_values().unwrap(), [f32::NEG_INFINITY, -x, -0.5 * x]);
        assert_eq!(assessment.values().unwrap(), [-0.5 * x]);
        let chances = assessment.probabilities().unwrap();
        assert!(chances[0] == 0.0 && (chances[1] - 0.25).abs() < 1e-6, "{chances:?}");
        assert_eq!(predictor.predict(obs.row(0)).unwrap().planes().ints, [2]);
    }
}

#[test]
fn a_bit_is_0_or_1() {
    let policy = arbitrary(&Space::multi_binary(&[2]), &Space::discrete(2), PLAIN);
    let mut obs = Batch::new(policy.observation_layout(), 1);
    obs.row_mut(0).into_planes().bytes.copy_from_slice(&[1, 2]);
    let error = policy.predictor().predict(obs.row(0)).unwrap_err().to_string();
    assert!(error.contains("element 1 is 2, which is not 0 or 1"), "{error}");
}
