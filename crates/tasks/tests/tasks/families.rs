use std::f64::consts::{FRAC_PI_2, TAU};

use tolman_env::{Ending, Env, Space, TaskFamily, check_env, decode_state, encode_state};
use tolman_tasks::{Bandits, PointNavigation, make};

use crate::rig::Rig;

fn refusal(mut env: impl Env, state: impl serde::Serialize) -> String {
    env.load_state(&encode_state(&state).unwrap().unwrap()).unwrap_err().to_string()
}

/// The saved states of this many tasks.
fn draws<T: serde::de::DeserializeOwned>(mut family: impl TaskFamily, count: usize) -> Vec<T> {
    let mut rng = tolman_env::Rng::new(0);
    let mut draw = || {
        family.draw_task(&mut rng).unwrap();
        decode_state(&family.save_state().unwrap().unwrap()).unwrap()
    };
    (0..count).map(|_| draw()).collect()
}

/// Kolmogorov and Smirnov's test, at a level of 0.001.
#[track_caller]
fn assert_uniform(samples: impl Iterator<Item = f64>) {
    let mut sorted: Vec<_> = samples.collect();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len() as f64;
    let gaps = sorted.iter().enumerate().map(|(rank, x)| (x - rank as f64 / count).abs());
    let widest = gaps.fold(0.0, f64::max);
    assert!(widest < 1.95 / count.sqrt(), "{widest}");
}

#[test]
fn the_arms_chances_are_uniform_and_independent() {
    let tasks: Vec<[f64; 5]> = draws(Bandits::new(5).unwrap(), 4_000);
    assert_uniform(tasks.iter().flatten().copied());
    // The best of five is below x with the chance x⁵.
    assert_uniform(tasks.iter().map(|task| task.iter().copied().fold(0.0, f64::max).powi(5)));
}

#[test]
fn a_pull_pays_with_its_arms_chance_and_terminates() {
    let chances = [0.0, 0.3, 1.0];
    let mut rig = Rig::new(Bandits::new(3).unwrap());
    rig.env.load_state(&encode_state(&chances).unwrap().unwrap()).unwrap();
    for (arm, chance) in (0..).zip(chances) {
        let mut wins = 0.0;
        for _ in 0..10_000 {
            let step = rig.act(f64::from(arm)).unwrap();
            assert_eq!((step.ending, rig.floats()), (Some(Ending::Terminated), &[1.0][..]));
            wins += step.reward;
            rig.reset();
        }
        let deviation = f64::sqrt(1e4 * chance * (1.0 - chance));
        assert!((wins - 1e4 * chance).abs() <= 4.0 * deviation, "{wins} at {chance}");
    }
}

#[test]
fn the_goal_is_uniform_on_the_circle_unless_it_is_pinned() {
    let tasks: Vec<(f64, [f32; 2])> = draws(PointNavigation::default(), 4_000);
    assert_uniform(tasks.iter().map(|(angle, _)| angle / TAU));
    let tasks: Vec<(f64, [f32; 2])> = draws(PointNavigation::pinned(-2.0).unwrap(), 3);
    assert_eq!(tasks, [(-2.0, [0.0; 2]); 3]);
}

#[test]
fn the_reward_is_minus_the_distance_to_the_goal() {
    for angle in [0.0, 1.0, -2.5f64] {
        let mut rig = Rig::new(PointNavigation::pinned(angle).unwrap());
        // The law of cosines, at 0.1 along the first axis.
        let distance = (1.0 + 0.01 - 0.2 * angle.cos()).sqrt();
        assert!((rig.act(1.0).unwrap().reward + distance).abs() < 1e-6, "{angle}");
    }
}

#[test]
fn a_trial_compares_standing_still_with_going_straight() {
    let mut rig = Rig::new(make("PointNavigation-v0", &[("angle", FRAC_PI_2)]).unwrap());
    for speed in [0.0, 0.5, 1.0f32] {
        for count in 1..=20 {
            rig.action.row_mut(0).set(&[0.0, if count <= 10 { speed } else { 0.0 }]).unwrap();
            assert_eq!(rig.step().unwrap().ending, (count == 20).then_some(Ending::Truncated));
        }
        if speed < 1.0 {
            rig.reset();
        }
    }
    assert_eq!(rig.number("before/reward"), -20.0);
    // 0.9 + 0.8 + ... + 0.1
    assert!((rig.number("after/reward") + 4.5).abs() < 1e-4);
    assert_eq!([rig.number("before/success_rate"), rig.number("after/success_rate")], [0.0, 1.0]);
}

#[test]
fn success_is_to_end_nearer_than_a_fifth() {
    for (x, success) in [(0.79f32, 0.0), (0.81, 1.0), (1.19, 1.0), (1.21, 0.0)] {
        let mut rig = Rig::new(PointNavigation::default());
        rig.env.load_state(&encode_state(&(0.0, [x, 0.0])).unwrap().unwrap()).unwrap();
        assert_eq!(rig.number("is_success"), success, "{x}");
    }
}

#[test]
fn a_joined_trial_lasts_for_its_episodes_with_their_own_limit() {
    for (name, options, length) in [
        ("Bandits-v0", &[][..], 100),
        ("Bandits-v0", &[("episodes", 7.0), ("max_episode_steps", 3.0)], 7),
        ("PointNavigation-v0", &[], 3 * 20),
        ("PointNavigation-v0", &[("episodes", 2.0), ("max_episode_steps", 4.0)], 2 * 4),
    ] {
        let mut rig = Rig::new(make(name, &[options, &[("rl2", 1.0)]].concat()).unwrap());
        assert!(rig.env.has_time_limit());
        for count in 1..=length {
            assert_eq!(rig.step().unwrap().ending, (count == length).then_some(Ending::Terminated));
        }
    }
}

#[test]
fn the_option_sets_the_arms() {
    let arms = |options| make("Bandits-v0", options).unwrap().action_space();
    assert_eq!([arms(&[]), arms(&[("arms", 9.0)])], [5, 9].map(Space::discrete));
}

#[test]
fn every_form_passes_the_checker() {
    for (name, option) in [("Bandits-v0", ("arms", 2.0)), ("PointNavigation-v0", ("angle", 1.0))] {
        for rl2 in [0.0, 1.0] {
            let options = [option, ("episodes", 7.0), ("rl2", rl2)];
            let report = check_env(|| make(name, &options).unwrap());
            assert!(report.is_ok(), "{name} {options:?}: {report}");
        }
    }
}

#[test]
fn impossible_settings_and_states_are_refused() {
    let bandits = || Bandits::new(2).unwrap();
    let (drawn, origin) = (PointNavigation::default, [0f32; 2]);
    for (error, message) in [
        (Bandits::new(0).unwrap_err().to_string(), "from 2 to 1024"),
        (PointNavigation::pinned(f64::NAN).unwrap_err().to_string(), "a finite number"),
        (refusal(bandits(), [0.5; 3]), "for 3 arms, not 2"),
        (refusal(bandits(), [0.5, 1.5]), "chance is 1.5"),
        (refusal(bandits(), [f64::NAN, 0.5]), "chance is NaN"),
        (refusal(drawn(), (f64::NAN, origin)), "the angle NaN"),
        (refusal(drawn(), (0.0, [3f32, 0.0])), "not within ±2"),
        (refusal(PointNavigation::pinned(1.0).unwrap(), (2.0, origin)), "the angle 2"),
    ] {
        assert!(error.contains(message), "{error}");
    }
}
