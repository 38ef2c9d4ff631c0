//! The Fisher-vector product against the definition: F = E[∇ ln π(a|s) ∇ ln π(a|s)ᵀ].

use tolman_buffers::{Outcome, Rollout};
use tolman_nn::{gradient, matrix, ops, read, set_flat};
use tolman_policy::{Activation, CellKind};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{ACTION_MASK, Batch, Layout, Rng, Space};
use tolman_train::{Model, Setup};

use crate::parts::{ActorCritic, Minibatch};
use crate::trust_region::LocalModel;
use crate::{Memory, NetArch, Trpo};

const STEPS: usize = 3;

/// Three points give a standard normal's expectation of any polynomial up to degree 5.
const QUADRATURE: [(f32, f64); 3] =
    [(-1.732_050_8, 1.0 / 6.0), (0.0, 2.0 / 3.0), (1.732_050_8, 1.0 / 6.0)];

/// A choice of three, a bit and two Gaussians.
fn actions() -> Layout {
    let parts =
        [Space::discrete(3), Space::multi_binary(&[1]), Space::uniform_box(&[2], -1.0, 1.0)];
    Layout::new(&Space::tuple(parts)).unwrap()
}

/// One episode, in which the mask forbids another choice at each step.
fn episode(networks: &ActorCritic, preparer: &Preparer, rng: &mut Rng) -> Minibatch {
    let rollout = Rollout::new(preparer.layout(), 4, STEPS, 1).unwrap();
    let (mut rollout, mut obs) =
        (rollout.with_memory(networks.memory_width()).unwrap(), Batch::new(preparer.layout(), 1));
    for step in 0..STEPS {
        let planes = obs.planes_mut();
        planes.floats.fill_with(|| rng.normal() as f32);
        planes.bytes.fill_with(|| rng.below(256) as u8);
        planes.ints.fill(1);
        planes.ints[step] = 0;
        rollout.begin_step(&obs, &[0.0; 4], [0.0]).unwrap();
        rollout.end_step(&obs, [Outcome::Step { reward: 0.0, ending: None }]).unwrap();
    }
    let critic =
        |obs: &_, memory: &mut _, values: &mut _| networks.values_with_memory(obs, memory, values);
    rollout.estimate(&obs, 1.0, 1.0, critic).unwrap();
    networks.minibatches(&rollout).gather(&[0, 1, 2], false)
}

/// Each action's gradient in each state, with its share of the expectation.
fn scores(networks: &mut ActorCritic, batch: &Minibatch) -> Vec<(f64, Vec<f32>)> {
    let (rows, mut scores) = (networks.infer_actor(batch), Vec::new());
    let (heads, log_stds) = (read(&rows.head), read(&rows.log_std.unwrap().expand([STEPS, 2])));
    for (row, (head, log_std)) in heads.chunks(6).zip(log_stds.chunks(2)).enumerate() {
        let odds: Vec<_> = head[..4].iter().map(|&logit| f64::from(logit).exp()).collect();
        for outcome in 0..3 * 2 * 3 * 3 {
            let (choice, bit) = (outcome % 3, outcome / 3 % 2);
            let points = [outcome / 6 % 3, outcome / 18].map(|index| QUADRATURE[index]);
            let [x, y] = [0, 1].map(|i| head[4 + i] + points[i].0 * log_std[i].exp());
            let share = odds[choice] / odds[..3].iter().sum::<f64>() * [1.0, odds[3]][bit]
                / (1.0 + odds[3])
                * points[0].1
                * points[1].1;

            let samples = [choice as f32, bit as f32, x, y].repeat(STEPS);
            let samples = matrix(samples, 4, &networks.loader.device);
            let distribution = &networks.distribution().clone();
            let log_probs = ops::log_prob(distribution, &networks.forward_actor(batch), &samples);
            let score = gradient(log_probs.narrow(0, row, 1).sum(), &networks.actor_parameters());
            scores.push((share / STEPS as f64, score));
        }
    }
    scores
}

/// The largest error in any column of the matrix, as a share of its largest entry.
fn error(change: impl FnOnce(&mut Trpo), seen: Space) -> f64 {
    let (mut trpo, rng) = (Trpo::default(), &mut Rng::new(0));
    trpo.policy.net_arch = NetArch::separate(&[4, 3]);
    change(&mut trpo);
    let space = Space::dict([(ACTION_MASK, Space::multi_binary(&[5])), ("seen", seen)]);
    let preparer = Preparer::new(&Layout::new(&space).unwrap(), 1).unwrap();
    let mut networks = trpo.networks(&Setup::new(&preparer, &actions(), 1, 0)).unwrap();
    let mut own = Vec::new();
    networks.actor_weights(&mut own);
    own.iter_mut().for_each(|weight| *weight += 0.2 * rng.normal() as f32);
    set_flat(networks.actor_parameters(), &own);

    let batch = episode(&networks, &preparer, rng);
    let (scores, model) =
        (scores(&mut networks, &batch), LocalModel::new(&networks, &batch).unwrap());
    let (mut worst, mut largest) = (0f64, 0f64);
    for column in (0..own.len()).step_by(own.len().div_ceil(200)) {
        let unit: Vec<_> = (0..own.len()).map(|index| f64::from(index == column)).collect();
        for (row, ours) in model.fisher_product(&mut networks, &unit).into_iter().enumerate() {
            let terms =
                scores.iter().map(|(share, score)| share * f64::from(score[row] * score[column]));
            let entry: f64 = terms.sum();
            assert!(ours.is_finite() && entry.is_finite());
            (worst, largest) = (worst.max((ours - entry).abs()), largest.max(entry.abs()));
        }
    }
    println!("the largest error is {:e} of the largest entry", worst / largest);
    worst / largest
}

#[test]
fn dense_layers_give_the_explicit_matrix() {
    let changes: [fn(&mut Trpo); 8] = [
        |_| {},
        |trpo| trpo.policy.net_arch = NetArch::separate(&[]),
        |trpo| (trpo.policy.net_arch.shared, trpo.policy.activation) = (vec![3], Activation::Elu),
        |trpo| (trpo.policy.squash_output, trpo.policy.activation) = (true, Activation::Relu),
        |trpo| (trpo.use_sde, trpo.policy.learn_features) = (true, true),
        |trpo| (trpo.use_sde, trpo.policy.use_expln, trpo.policy.full_std) = (true, true, false),
        |trpo| (trpo.policy.layer_norm, trpo.policy.activation) = (true, Activation::Gelu),
        |trpo| (trpo.policy.rms_norm, trpo.policy.residual_blocks) = (true, 1),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let error = error(change, Space::unbounded(&[2]));
        assert!(error < 1e-5, "case {index}: {error}");
    }
}

#[test]
fn so_do_convolutions() {
    let error = error(|trpo| trpo.policy.features_dim = Some(6), Space::bytes(&[1, 8, 8]));
    assert!(error < 1e-5, "{error}");
}

#[test]
fn so_does_that_with_memory() {
    for (kind, layers) in [(CellKind::Lstm, 1), (CellKind::Lstm, 2), (CellKind::Gru, 2)] {
        let memory =
            |trpo: &mut Trpo| trpo.policy.memory = Some(Memory { layers, ..Memory::new(kind, 3) });
        let error = error(memory, Space::unbounded(&[2]));
        assert!(error < 1e-5, "{kind:?}: {error}");
    }
}

#[test]
fn pooling_comes_close_to_it() {
    let pooling = |trpo: &mut Trpo| {
        (trpo.policy.encoder, trpo.policy.features_dim) = (crate::EncoderKind::Impala, Some(6));
        trpo.policy.activation = Activation::Relu;
    };
    let error = error(pooling, Space::bytes(&[1, 3, 3]));
    assert!(error < 1e-2, "{error}");
}
