use tolman_env::{Ending, Env, MultiTask, Space, Step, check_env, encode_state};
use tolman_tasks::{make, names, point_goals};

use crate::rig::Rig;

fn pinned(task: f64) -> Rig<Box<dyn Env>> {
    Rig::new(make("PointGoals-v0", &[("task", task)]).unwrap())
}

fn push(rig: &mut Rig<impl Env>, velocity: [f32; 2]) -> Step {
    rig.action.row_mut(0).set(&velocity).unwrap();
    rig.step().unwrap()
}

#[test]
fn every_task_is_drawn_and_starts_at_the_origin() {
    let (mut rig, mut seen) = (Rig::new(make("PointGoals-v0", &[]).unwrap()), [false; 4]);
    let position = Space::uniform_box(&[2], -2.0, 2.0);
    let expected = Space::dict([("observation", position), ("task", Space::discrete(4))]);
    assert_eq!(rig.env.observation_space(), expected);
    assert_eq!(rig.env.action_space(), Space::uniform_box(&[2], -1.0, 1.0));
    for _ in 0..50 {
        push(&mut rig, [1.0, 1.0]);
        rig.reset();
        assert_eq!(rig.floats(), [0.0, 0.0]);
        seen[rig.obs.planes().ints[0] as usize] = true;
    }
    assert_eq!(seen, [true; 4]);
}

#[test]
fn going_straight_to_the_goal_and_staying_scores_minus_four_and_a_half() {
    for (task, way) in [(0, [1.0, 0.0]), (1, [0.0, 1.0]), (2, [-1.0, 0.0]), (3, [0.0, -1.0])] {
        let mut rig = pinned(task.into());
        for count in 1..=30 {
            let step = push(&mut rig, if count <= 10 { way } else { [0.0; 2] });
            assert_eq!(step.ending, (count == 30).then_some(Ending::Truncated));
        }
        // 0.9 + 0.8 + ... + 0.1
        assert!((rig.number(&format!("task_{task}/ep_rew_mean")) + 4.5).abs() < 1e-4);
        assert_eq!(rig.number(&format!("task_{task}/success_rate")), 1.0);
    }
}

#[test]
fn success_is_to_end_nearer_than_the_threshold() {
    let mut rig = pinned(0.0);
    // 0.16 short of the goal, 0.14 short, 0.14 beyond and 0.16 beyond.
    for (steps, speed, success) in [(12, 0.7, 0.0), (1, 0.2, 1.0), (4, 0.7, 1.0), (1, 0.2, 0.0)] {
        for _ in 0..steps {
            push(&mut rig, [speed, 0.0]);
        }
        assert_eq!(rig.number("is_success"), success, "{:?}", rig.floats());
    }
}

#[test]
fn the_speed_and_the_position_are_clipped() {
    let mut rig = Rig::new(point_goals().only(2).unwrap());
    push(&mut rig, [5.0, -0.5]);
    assert_eq!(rig.floats(), [0.1, -0.05]);
    assert!((0..100).all(|_| push(&mut rig, [1.0, -1.0]).ending.is_none()));
    assert_eq!(rig.floats(), [2.0, -2.0]);
    assert_eq!(push(&mut rig, [0.0; 2]).reward, -13f64.sqrt());
}

#[test]
fn a_position_outside_the_square_is_not_loaded() {
    for x in [2.5, f32::NAN] {
        let position = encode_state(&[x, 0.0]).unwrap().unwrap();
        let state = encode_state(&(0, (0.0, 0), [&position; 4])).unwrap().unwrap();
        let error = point_goals().load_state(&state).unwrap_err().to_string();
        assert!(error.contains("not within ±2"), "{error}");
    }
}

/// Tasks that have not been played yet are saved and loaded too.
#[test]
fn every_other_task_can_be_one_of_several() {
    for name in names().filter(|&name| name != "PointGoals-v0") {
        // A family's trials must be joined, or the tasks would interleave them.
        let task = |_| make(name, &[("rl2", 1.0)]).or_else(|_| make(name, &[])).unwrap();
        let several = || MultiTask::new((0..3).map(task).collect());
        let report = check_env(|| several().unwrap());
        assert!(report.is_ok(), "{name}: {report}");
    }
}
