//! The tasks against what `scripts/record_gymnasium.py` recorded.

use std::collections::BTreeMap;

use serde::Deserialize;
use tolman_env::{Ending, Env, Space, decode_state, encode_state};
use tolman_tasks::{Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum, make, names};

use crate::rig::Rig;

#[derive(Deserialize)]
struct Fixture {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    options: BTreeMap<String, f64>,
    time_limit: u64,
    observation_space: RecordedSpace,
    action_space: RecordedSpace,
    start_quantiles: Vec<[f64; 5]>,
    steps: Vec<RecordedStep>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RecordedSpace {
    Discrete(usize),
    Box([Vec<String>; 2]),
}

#[derive(Deserialize)]
struct RecordedStep {
    situation: String,
    state: Vec<f64>,
    action: f64,
    next: Vec<f64>,
    obs: Vec<f64>,
    reward: f64,
    terminated: bool,
}

fn cases() -> Vec<Case> {
    serde_json::from_str::<Fixture>(include_str!("../fixtures/gymnasium.json")).unwrap().cases
}

impl Case {
    fn rig(&self) -> Rig<Box<dyn Env>> {
        let options: Vec<_> = self.options.iter().map(|(name, &x)| (name.as_str(), x)).collect();
        Rig::new(make(&self.name, &options).unwrap())
    }

    /// Compares each recorded step, given ways to put a state in and to get one out.
    fn replay<E: Env>(
        &self,
        mut rig: Rig<E>,
        set_state: impl Fn(&mut E, &[f64]),
        state: impl Fn(&E) -> Vec<f64>,
    ) {
        // Gymnasium rounds this task's state to `f32`.
        let tolerance = if self.name == "MountainCarContinuous-v0" { 1e-7 } else { 1e-10 };
        for recorded in &self.steps {
            let what = format!("{} {:?}, {}", self.name, self.options, recorded.situation);
            set_state(&mut rig.env, &recorded.state);
            let step = rig.act(recorded.action).unwrap();
            let obs: Vec<f64> = rig.floats().iter().map(|&x| x.into()).collect();
            assert_close(&state(&rig.env), &recorded.next, tolerance, &what);
            assert_close(&obs, &recorded.obs, 2e-7, &what);
            assert_close(&[step.reward], &[recorded.reward], 1e-12, &what);
            assert_eq!(step.ending, Ending::from_flags(recorded.terminated, false), "{what}");
        }
    }
}

impl RecordedSpace {
    fn space(&self) -> Space {
        let parse = |bounds: &[String]| bounds.iter().map(|x| x.parse().unwrap()).collect();
        match self {
            Self::Discrete(n) => Space::discrete(*n),
            Self::Box([low, high]) => {
                let (low, high): (Vec<f32>, Vec<f32>) = (parse(low), parse(high));
                Space::vector(&low, &high)
            }
        }
    }
}

fn encode(state: &impl serde::Serialize) -> Vec<u8> {
    encode_state(state).unwrap().unwrap()
}

/// Sets the state of a task in a time limit, of which no step is used.
fn set_limited_state(env: &mut impl Env, state: &[f64]) {
    env.load_state(&encode(&(0, encode(&state)))).unwrap();
}

fn limited_state(env: &impl Env) -> Vec<f64> {
    let saved = env.save_state().unwrap().unwrap();
    let (_elapsed, inner): (u64, Vec<u8>) = decode_state(&saved).unwrap();
    decode_state(&inner).unwrap()
}

fn assert_close(ours: &[f64], theirs: &[f64], tolerance: f64, what: &str) {
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    let all_close = ours.len() == theirs.len() && ours.iter().zip(theirs).all(close);
    assert!(all_close, "{what}: {ours:?}, but Gymnasium has {theirs:?}");
}

#[test]
fn every_task_has_gymnasiums_spaces() {
    let cases = cases();
    let our_own = [
        "BitFlipping-v0",
        "PointReach-v0",
        "ConnectFour-v0",
        "MiniBreakout-v0",
        "CueRecall-v0",
        "PointGoals-v0",
        "Bandits-v0",
        "PointNavigation-v0",
        "SparseMaze-v0",
    ];
    for name in names().filter(|name| !our_own.contains(name)) {
        let case = cases.iter().find(|case| case.name == name.replace("NoVel", "")).expect(name);
        let env = make(name, &[]).unwrap();
        assert_eq!(env.observation_space(), case.observation_space.space(), "{name}");
        assert_eq!(env.action_space(), case.action_space.space(), "{name}");
    }
}

#[test]
fn steps_match_with_and_without_options() {
    for case in cases() {
        case.replay(case.rig(), set_limited_state, limited_state);
    }
}

#[test]
fn the_default_structs_match_too() {
    let defaults: [(&str, Box<dyn Env>); 5] = [
        ("CartPole-v1", Box::new(CartPole::default())),
        ("Pendulum-v1", Box::new(Pendulum::default())),
        ("Acrobot-v1", Box::new(Acrobot::default())),
        ("MountainCar-v0", Box::new(MountainCar::default())),
        ("MountainCarContinuous-v0", Box::new(MountainCarContinuous::default())),
    ];
    let cases = cases();
    for (name, env) in defaults {
        let case = cases.iter().find(|case| case.name == name && case.options.is_empty()).unwrap();
        case.replay(
            Rig::new(env),
            |env, state| env.load_state(&encode(&state)).unwrap(),
            |env| decode_state(&env.save_state().unwrap().unwrap()).unwrap(),
        );
    }
}

#[test]
fn time_limits_match() {
    for case in cases() {
        let mut rig = case.rig();
        // Left alone, only the pole falls; pushing the cart under it keeps it up.
        let balance = |obs: &[f32]| {
            f64::from(0.1 * obs[0] + 0.5 * obs[1] + 10.0 * obs[2] + 2.0 * obs[3] > 0.0)
        };
        for count in 1..=case.time_limit {
            let action = match case.action_space {
                RecordedSpace::Discrete(2) => balance(rig.floats()),
                RecordedSpace::Discrete(_) => 1.0,
                RecordedSpace::Box(_) => 0.0,
            };
            let expected = (count == case.time_limit).then_some(Ending::Truncated);
            assert_eq!(rig.act(action).unwrap().ending, expected, "{}, step {count}", case.name);
        }
    }
}

#[test]
fn starts_have_the_same_distribution() {
    const STARTS: usize = 5_000;
    for case in cases().iter().filter(|case| case.options.is_empty()) {
        let mut rig = case.rig();
        let draw = |_| {
            rig.reset();
            limited_state(&rig.env)
        };
        let mut starts: Vec<_> = (0..STARTS).map(draw).collect();
        for (part, theirs) in case.start_quantiles.iter().enumerate() {
            starts.sort_by(|a, b| a[part].total_cmp(&b[part]));
            // Several standard errors of each quantile, as shares of the range.
            for (quarter, share) in [0.003, 0.035, 0.035, 0.035, 0.003].into_iter().enumerate() {
                let ours = starts[(STARTS - 1) * quarter / 4][part];
                let close = (ours - theirs[quarter]).abs() <= share * (theirs[4] - theirs[0]);
                assert!(close, "{}, part {part}: quartile {quarter} is {ours}", case.name);
            }
        }
    }
}
