//! What is particular to APPO, IQN, ACER and SAC for choices.

use tolman_algos::{Acer, Dqn, EntCoef, Memory, Ppo, Sac};
use tolman_env::{Batch, Ending, Env, EnvResult, Rng, Space, Step, Value, ValueMut};
use tolman_policy::{CellKind, Predictor};
use tolman_tasks::probes::{ConstantReward, Echo};
use tolman_train::{Algorithm, Evaluation, Settings, Trainer, evaluate};

use crate::{acer, cart_poles, copies, for_each_algorithm, iqn, learn, ppo, sac, start, value};

for_each_algorithm!(choices_that_start_anywhere_are_learned: acer, sac, crossq);

fn choices_that_start_anywhere_are_learned(algorithm: impl Algorithm) {
    let envs = || copies(Echo::new(Space::discrete_from(-2, 4)).unwrap(), 4);
    let policy = learn(start(&algorithm, envs(), 4000)).policy();
    assert_eq!(evaluate(&policy, &mut envs(), &Evaluation::new(100)).unwrap().mean_return(), 1.0);
}

#[test]
fn with_nobody_behind_appo_is_ppo() {
    for memory in [None, Some(Memory::new(CellKind::Gru, 4))] {
        let [plain, corrected] = [None, Ppo::appo().vtrace].map(|vtrace| {
            let mut ppo = ppo();
            (ppo.vtrace, ppo.policy.memory) = (vtrace, memory);
            learn(start(&ppo, cart_poles(2), 64)).policy().network().weights().to_vec()
        });
        let furthest = plain.iter().zip(corrected).map(|(one, other)| (one - other).abs());
        assert!(furthest.fold(0.0, f32::max) < 1e-4);
    }
}

/// Every choice pays 1 for ever, so the policy is even, and Q = 1 + γ (Q + α ln 3).
#[test]
fn sacs_values_of_choices_count_the_entropy_that_follows() {
    let mut sac = sac();
    sac.ent_coef = EntCoef::Fixed(0.5);
    for (ending, expected) in
        [(Ending::Terminated, 1.0), (Ending::Truncated, 2.0 + 0.5 * 3f32.ln())]
    {
        let envs = copies(ConstantReward::new(1, ending, Space::discrete(3)), 2);
        let found = value(&learn(start(&sac, envs, 2000)), 0.0);
        assert!((found - expected).abs() < 0.05, "{found} is not {expected}");
    }
}

#[test]
fn sac_refuses_for_choices_what_needs_continuous_actions() {
    let mut with_sde = Sac::default();
    with_sde.use_sde = true;
    let mut too_random = Sac::default();
    too_random.target_entropy = tolman_algos::TargetEntropy::Fixed(0.7);
    for (sac, setting) in [(with_sde, "use_sde"), (too_random, "0.693"), (crate::xqc(), "n_atoms")]
    {
        let error = Trainer::new(&sac, cart_poles(1), &Settings::new(1)).unwrap_err().to_string();
        assert!(error.contains(setting) && error.contains("Discrete"), "{error}");
    }
}

/// Pays 0, or one time in four 40, whatever is done.
#[derive(Clone)]
struct Lottery;

impl Env for Lottery {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[1])
    }

    fn action_space(&self) -> Space {
        Space::discrete(1)
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set(&[1f32])?)
    }

    fn step(&mut self, _: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.reset(rng, obs)?;
        Ok(Step::new(if rng.below(4) == 0 { 40.0 } else { 0.0 }).terminated_if(true))
    }
}

/// The mean is 10. A network that ignored its fractions would stay near the median, which is 0.
#[test]
fn iqns_quantiles_average_to_the_mean_of_a_skewed_return() {
    let mut iqn = iqn();
    (iqn.policy.n_quantiles, iqn.batch_size) = (8, 32);
    let found = value(&learn(start(&iqn, copies(Lottery, 2), 6000)), 1.0);
    assert!((found - 10.0).abs() < 2.0, "{found}");
}

#[test]
fn iqns_policy_has_the_values_of_its_network() {
    let changes: [fn(&mut Dqn); 4] = [
        |_| {},
        |iqn| (iqn.policy.dueling, iqn.policy.noisy, iqn.policy.layer_norm) = (true, true, true),
        |iqn| (iqn.policy.batch_norm, iqn.policy.residual_blocks) = (true, 1),
        |iqn| iqn.policy.net_arch.clear(),
    ];
    for change in changes {
        let mut iqn = iqn();
        change(&mut iqn);
        let trainer = learn(start(&iqn, cart_poles(1), 60));
        let mut obs = Batch::new(trainer.agent().observation_layout(), 3);
        (0..).zip(obs.planes_mut().floats).for_each(|(index, x)| *x = (index as f32).sin());
        let mut predictor = Predictor::deterministic(&trainer.policy(), 3);
        let acting = predictor.assess_batch(&obs).unwrap().action_values().unwrap();
        let learning = trainer.agent().predict_values(&obs).unwrap();
        assert_eq!(acting.len(), 6);
        assert!(acting.iter().zip(&learning).all(|(a, b)| (a - b).abs() < 1e-5), "{iqn:?}");
    }
}

#[test]
fn acer_stores_the_probabilities_that_its_policy_had() {
    let mut acer: Acer = acer();
    acer.learning_starts = 1000;
    let trainer = learn(start(&acer, cart_poles(2), 16));
    let mut predictor = Predictor::deterministic(&trainer.policy(), 1);
    let mut obs = Batch::new(trainer.agent().observation_layout(), 1);
    let steps = Vec::from_iter(trainer.agent().replay_buffer().unwrap().transitions(1));
    assert_eq!(steps.len(), 8);
    for (_, step) in steps {
        obs.row_mut(0).copy_from(step.obs).unwrap();
        let expected = predictor.assess_batch(&obs).unwrap().probabilities().unwrap();
        assert_eq!(step.action.field("probabilities").unwrap().floats().unwrap(), expected);
    }
}
