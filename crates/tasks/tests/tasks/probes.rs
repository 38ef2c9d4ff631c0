use tolman_env::Ending::{self, Terminated, Truncated};
use tolman_env::{Env, Info, Space, check_env};
use tolman_tasks::Error;
use tolman_tasks::probes::{ConstantReward, Counter, DelayedReward, Echo, ObservedReward};

use crate::rig::Rig;

fn two() -> Space {
    Space::discrete(2)
}

fn mixed() -> Space {
    Space::dict([
        ("bits", Space::multi_binary(&[2])),
        ("choice", Space::discrete_from(-3, 5)),
        ("level", Space::integers(&[1], 0, 4)),
        ("reals", Space::vector(&[0.0, 3.0], &[10.0, 3.0])),
    ])
}

/// The observations, rewards and ending of an episode.
fn episode(env: impl Env) -> (Vec<f32>, Vec<f64>, Ending) {
    let mut rig = Rig::new(env);
    let (mut observations, mut rewards) = (rig.floats().to_vec(), Vec::new());
    for _ in 0..100 {
        let step = rig.step().unwrap();
        observations.extend(rig.floats());
        rewards.push(step.reward);
        if let Some(ending) = step.ending {
            return (observations, rewards, ending);
        }
    }
    panic!("the episode did not end");
}

#[test]
fn every_probe_passes_the_checker() {
    fn check(probe: impl Env + Clone) {
        let report = check_env(|| probe.clone());
        assert!(report.is_ok(), "{report}");
        assert!(!report.to_string().contains("save_state"), "{report}");
    }
    check(ConstantReward::new(5, Truncated, two()));
    check(ObservedReward::new(mixed()));
    check(DelayedReward::new(two()));
    check(Counter::new(7, Terminated, -2.0, two()));
    check(Echo::new(mixed()).unwrap());
}

#[test]
fn scripted_probes_play_their_scripts() {
    for ending in [Terminated, Truncated] {
        let constant = |length| episode(ConstantReward::new(length, ending, two()));
        assert_eq!(constant(3), (vec![0.0; 4], vec![1.0; 3], ending));
        assert_eq!(constant(0), (vec![0.0; 2], vec![1.0], ending));
        let counter = episode(Counter::new(3, ending, 100.0, two()));
        assert_eq!(counter, (vec![0.0, 1.0, 2.0, 3.0], vec![100.0; 3], ending));
    }
    let delayed = episode(DelayedReward::new(two()));
    assert_eq!(delayed, (vec![0.0, 1.0, 1.0], vec![0.0, 1.0], Terminated));
}

#[test]
fn the_observed_reward_is_a_fair_sign() {
    let (mut rig, mut total) = (Rig::new(ObservedReward::new(two())), 0.0);
    for _ in 0..400 {
        rig.reset();
        let seen = f64::from(rig.floats()[0]);
        let step = rig.step().unwrap();
        assert_eq!((step.reward, seen.abs(), step.ending), (seen, 1.0, Some(Terminated)));
        total += seen;
    }
    assert!(total.abs() < 80.0, "{total} is four standard deviations from 0");
}

fn success(env: &Echo) -> f64 {
    let mut info = Info::default();
    env.info(&mut info);
    info.iter().find(|(name, _)| *name == "is_success").unwrap().1
}

#[test]
fn a_perfect_echo_earns_one() {
    let mut rig = Rig::new(Echo::new(mixed()).unwrap());
    let first = rig.obs.clone();
    rig.reset();
    assert_ne!(rig.obs, first);
    rig.action = rig.obs.clone();
    let step = rig.step().unwrap();
    assert_eq!((step.reward, step.ending, success(&rig.env)), (1.0, Some(Terminated), 1.0));
}

#[test]
fn an_echo_is_scored_by_element() {
    let mut rig = Rig::new(Echo::new(mixed()).unwrap());
    rig.action = rig.obs.clone();
    let action = rig.action.planes_mut();
    action.bytes[0] ^= 1;
    action.ints[0] += if action.ints[0] < 0 { 1 } else { -1 };
    action.ints[1] += if action.ints[1] < 2 { 1 } else { -1 };
    action.floats[0] += if action.floats[0] < 5.0 { 4.0 } else { -4.0 };
    let expected = (0.0 + 1.0 + 0.0 + 0.75 + 0.6 + 1.0) / 6.0;
    assert!((rig.step().unwrap().reward - expected).abs() < 1e-6);
    assert_eq!(success(&rig.env), 0.0);
}

#[test]
fn an_echo_outside_the_space_is_an_error() {
    for bad in [10.5, f32::NAN] {
        let mut rig = Rig::new(Echo::new(mixed()).unwrap());
        rig.action = rig.obs.clone();
        rig.action.planes_mut().floats[0] = bad;
        let error = rig.step().unwrap_err().to_string();
        assert!(error.contains(&format!("`reals` is {bad}")), "{error}");
    }
}

#[test]
fn echo_refuses_unusable_spaces_and_states() {
    assert!(matches!(Echo::new(Space::unbounded(&[2])), Err(Error::Unbounded { .. })));
    assert!(matches!(Echo::new(Space::discrete(0)), Err(Error::Space(_))));
    let state = Echo::new(two()).unwrap().save_state().unwrap().unwrap();
    assert!(Echo::new(mixed()).unwrap().load_state(&state).is_err());
}
