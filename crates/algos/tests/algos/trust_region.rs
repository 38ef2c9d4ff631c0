//! What limits the updates of TRPO, NPG and REPS.

use tolman_algos::{CriticMemory, Memory, NetArch, Trpo};
use tolman_env::{Batch, Ending};
use tolman_policy::{Actor, CellKind, Policy};
use tolman_tasks::probes::ConstantReward;
use tolman_train::Trainer;

use crate::networks::Riddle;
use crate::{Rows, cart_poles, copies, learn, npg, pendulums, reps, start, trpo, unit_box};

#[test]
fn with_no_advantage_the_actor_stays_as_it_was() {
    for algorithm in [trpo(), npg()] {
        // Every step earns the same, so the standardised advantages are all 0.
        let envs = copies(ConstantReward::new(1, Ending::Terminated, unit_box()), 2);
        let trainer = start(&algorithm, envs, 320);
        let before = trainer.policy().weights_hash();
        assert_eq!(learn(trainer).policy().weights_hash(), before);
    }
}

#[test]
fn a_failed_line_search_changes_nothing() {
    let mut trpo = trpo();
    // The one try goes so far that the probability of every action taken rounds to 0.
    (trpo.target_kl, trpo.line_search_max_iter) = (1e12, 1);
    let (mut trainer, rows) = (start(&trpo, pendulums(2), 64), Rows::default());
    let before = trainer.policy().weights_hash();
    trainer.agent_mut().log_to(rows.clone());
    assert_eq!(learn(trainer).policy().weights_hash(), before);
    assert_eq!(rows.column("train/is_line_search_success"), [0.0]);
}

/// The probability of pushing left in each state, from the log-probability of the likelier action.
fn chances(policy: &Policy, states: &Batch) -> Vec<f64> {
    let mut actor = Actor::new(policy.network().clone(), states.rows(), 0);
    actor.act(states, true, &mut Batch::new(policy.action_layout(), states.rows())).unwrap();
    let of_left =
        |(log_prob, &choice): (f32, &f32)| (f64::from(choice) - f64::from(log_prob).exp()).abs();
    actor.log_probs().zip(actor.samples()).map(of_left).collect()
}

/// For each of 20 updates, the mean KL divergence on its rollout's states, and whether it moved.
fn divergences(trpo: &Trpo) -> Vec<f64> {
    let mut trainer = start(trpo, cart_poles(1), u64::MAX);
    (0..trpo.n_steps).for_each(|_| _ = trainer.step().unwrap());
    let mut states = Batch::new(trainer.agent().pipeline().obs().layout(), trpo.n_steps);
    let update = |_| {
        let old = trainer.policy();
        for row in 0..trpo.n_steps {
            states.copy_row(row, trainer.agent().pipeline().obs(), 0);
            trainer.step().unwrap();
        }
        let pairs = chances(&trainer.policy(), &states).into_iter().zip(chances(&old, &states));
        let terms = pairs.map(|(p, q)| p * (p / q).ln() + (1.0 - p) * ((1.0 - p) / (1.0 - q)).ln());
        terms.sum::<f64>() / trpo.n_steps as f64
    };
    (0..20).map(update).collect()
}

#[test]
fn an_accepted_step_keeps_within_the_limit_and_an_untried_one_comes_near_it() {
    let run = |mut algorithm: Trpo, hidden: &[usize], limit, damping| {
        (algorithm.target_kl, algorithm.cg_damping) = (limit, damping);
        algorithm.policy.net_arch = NetArch::separate(hidden);
        divergences(&algorithm)
    };
    let curved = run(trpo(), &[32], 0.002, 1e-3);
    assert!(curved.iter().all(|&kl| kl > 0.0 && kl < 0.002), "{curved:?}");

    // With linear logits and no damping the divergence is nearly quadratic in a small step, so
    // shrinking that once leaves 0.8² of it.
    let [of_trpo, of_npg] = [trpo(), npg()].map(|algorithm| run(algorithm, &[], 1e-4, 0.0));
    assert!(of_trpo.iter().all(|kl| (6.25e-5..1e-4).contains(kl)), "{of_trpo:?}");
    assert!(of_npg.iter().all(|kl| (0.9e-4..1.1e-4).contains(kl)), "{of_npg:?}");
    assert!(of_npg.iter().any(|&kl| kl > 1e-4), "{of_npg:?}");
}

#[test]
fn the_critic_leaves_what_it_shares_with_the_actor_alone() {
    let shared = Memory::new(CellKind::Gru, 4);
    for critic in [None, Some(CriticMemory::Shared), Some(CriticMemory::Own)] {
        let [idle, busy] = [0, 3].map(|passes| {
            let mut trpo = trpo();
            (trpo.n_critic_updates, trpo.policy.features_dim) = (passes, Some(8));
            (trpo.policy.net_arch, trpo.policy.memory) =
                (NetArch::separate(&[8]), critic.map(|_| shared));
            trpo.policy
                .memory
                .iter_mut()
                .zip(critic)
                .for_each(|(memory, kind)| memory.critic = kind);
            trpo.policy.net_arch.shared = vec![8];
            learn(start(&trpo, copies(Riddle::new(true), 2), 1))
        });
        let value =
            |trainer: &Trainer| trainer.agent().predict_values(&idle.latest_step().obs).unwrap();
        assert_eq!(idle.policy(), busy.policy());
        assert_ne!(value(&idle), value(&busy));
    }
}

#[test]
fn reps_keeps_its_samples_within_epsilon() {
    for epsilon in [0.01, 0.5] {
        let mut reps = reps();
        reps.epsilon = epsilon;
        for trainer in [start(&reps, cart_poles(4), 4000), start(&reps, pendulums(4), 4000)] {
            let rows = Rows::of(trainer);
            let kls = rows.column("train/sample_kl");
            println!("{kls:?} for an epsilon of {epsilon}");
            assert!(kls.iter().all(|&kl| (0.99 * epsilon..=epsilon).contains(&kl)), "{kls:?}");
            assert!(rows.column("train/temperature").iter().all(|&eta| eta > 0.0));
        }
    }
}
