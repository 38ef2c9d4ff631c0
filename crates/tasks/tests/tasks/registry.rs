use tolman_env::{Env, check_env};
use tolman_tasks::{CartPole, Error, Pendulum, make, names};

use crate::rig::Rig;

fn refusal(name: &str, options: &[(&str, f64)]) -> Error {
    make(name, options).err().expect("the task is refused")
}

#[test]
fn every_task_passes_the_checker() {
    for name in names() {
        let report = check_env(|| make(name, &[]).unwrap());
        assert!(report.is_ok(), "{name}: {report}");
        // A pendulum's torque runs from −2 to 2.
        assert_eq!(
            report.warnings().len(),
            usize::from(name.starts_with("Pendulum")),
            "{name}: {report}"
        );
    }
}

#[test]
fn an_unknown_name_lists_the_tasks() {
    let error = refusal("cartpole", &[]);
    assert!(matches!(&error, Error::UnknownTask { name, .. } if name == "cartpole"));
    assert_eq!(
        error.to_string(),
        "unknown task `cartpole`; the tasks are: CartPole-v1, Pendulum-v1, Acrobot-v1, \
         MountainCar-v0, MountainCarContinuous-v0, BitFlipping-v0, PointReach-v0, ConnectFour-v0, \
         MiniBreakout-v0, CartPoleNoVel-v1, PendulumNoVel-v1, CueRecall-v0, PointGoals-v0, \
         Bandits-v0, PointNavigation-v0, SparseMaze-v0"
    );
}

#[test]
fn an_unknown_option_lists_the_tasks_own() {
    assert_eq!(
        refusal("CartPole-v1", &[("g", 9.8)]).to_string(),
        "CartPole-v1 has no option `g`; its options are: max_episode_steps, sutton_barto_reward"
    );
}

#[test]
fn a_bad_value_is_named_with_what_is_allowed() {
    for (task, name, value, allowed) in [
        ("Acrobot-v1", "max_episode_steps", 0.0, "a whole number from 1 up"),
        ("Acrobot-v1", "max_episode_steps", 2.5, "a whole number from 1 up"),
        ("Acrobot-v1", "max_episode_steps", f64::INFINITY, "a whole number from 1 up"),
        ("CartPole-v1", "sutton_barto_reward", 2.0, "0 (false) or 1 (true)"),
        ("Pendulum-v1", "g", f64::NAN, "a finite number"),
        ("MountainCar-v0", "goal_velocity", f64::NEG_INFINITY, "a finite number"),
        ("MiniBreakout-v0", "sticky_action_prob", 1.5, "from 0 to 1"),
        ("MiniBreakout-v0", "sticky_action_prob", f64::NAN, "from 0 to 1"),
        ("CueRecall-v0", "cues", 1.0, "a whole number from 2 to 1024"),
        ("CueRecall-v0", "cues", 2.5, "a whole number from 2 to 1024"),
        ("CueRecall-v0", "delay", -1.0, "a whole number from 0 to 1000000"),
        ("CueRecall-v0", "delay", 1e30, "a whole number from 0 to 1000000"),
        ("PointGoals-v0", "task", 4.0, "a whole number from 0 to 3"),
        ("PointGoals-v0", "task", 0.5, "a whole number from 0 to 3"),
        ("Bandits-v0", "arms", 1.0, "a whole number from 2 to 1024"),
        ("Bandits-v0", "episodes", 0.0, "a whole number from 1 to 1000000"),
        ("PointNavigation-v0", "angle", f64::NAN, "a finite number"),
        ("PointNavigation-v0", "rl2", 2.0, "0 (false) or 1 (true)"),
    ] {
        assert_eq!(
            refusal(task, &[(name, value)]).to_string(),
            format!("the option `{name}` of {task} is {value}, but must be {allowed}")
        );
    }
}

#[test]
fn the_later_of_two_options_counts() {
    let options = [("sutton_barto_reward", 1.0), ("sutton_barto_reward", 0.0)];
    assert_eq!(Rig::new(make("CartPole-v1", &options).unwrap()).act(0.0).unwrap().reward, 1.0);
}

#[test]
fn a_bad_action_is_an_error() {
    for (name, action) in [
        ("CartPole-v1", 2.0),
        ("CartPole-v1", -1.0),
        ("Acrobot-v1", 3.0),
        ("MountainCar-v0", 3.0),
        ("MiniBreakout-v0", 3.0),
        ("CueRecall-v0", 4.0),
        ("CueRecall-v0", -1.0),
        ("Bandits-v0", 5.0),
        ("SparseMaze-v0", 4.0),
        ("PointNavigation-v0", f64::NAN),
        ("Pendulum-v1", f64::NAN),
        ("PointGoals-v0", f64::NAN),
        ("MountainCarContinuous-v0", f64::NAN),
        ("MountainCarContinuous-v0", f64::INFINITY),
    ] {
        let error = Rig::new(make(name, &[]).unwrap()).act(action).unwrap_err().to_string();
        assert!(
            error.starts_with("the action is") && error.contains(&action.to_string()),
            "{error}"
        );
    }
}

#[test]
fn a_state_of_another_task_is_an_error() {
    let state = Pendulum::default().save_state().unwrap().unwrap();
    assert!(CartPole::default().load_state(&state).is_err());
}

#[test]
fn a_struct_has_no_time_limit() {
    let mut rig = Rig::new(Pendulum::default());
    assert!((0..2_000).all(|_| rig.act(0.0).unwrap().ending.is_none()));
}
