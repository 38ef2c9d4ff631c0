use std::collections::BTreeMap;

use tolman_env::{Ending, Env, decode_state, encode_state};
use tolman_tasks::{SparseMaze, make};

use crate::rig::Rig;

type Cell = (usize, usize);

/// The chance that a uniformly random walk ends at each of its first 100 steps, by dynamic
/// programming over the maze's own moves.
fn arrivals() -> Vec<f64> {
    let mut rig = Rig::new(SparseMaze::default());
    let mut chances: BTreeMap<Cell, f64> = [((0, 0), 1.0)].into();
    let mut arrivals = vec![0.0; 100];
    for arrived in &mut arrivals {
        for (cell, chance) in std::mem::take(&mut chances) {
            for action in 0..4 {
                rig.env.load_state(&encode_state(&cell).unwrap().unwrap()).unwrap();
                if rig.act(action.into()).unwrap().ending.is_some() {
                    *arrived += chance / 4.0;
                } else {
                    let next = decode_state(&rig.env.save_state().unwrap().unwrap()).unwrap();
                    *chances.entry(next).or_default() += chance / 4.0;
                }
            }
        }
    }
    arrivals
}

#[test]
fn a_random_walk_almost_never_arrives() {
    let arrivals = arrivals();
    // There is one shortest path, of 36 moves.
    assert_eq!(arrivals[..35], [0.0; 35]);
    assert_eq!(arrivals[35], 0.25f64.powi(36));
    assert_eq!(format!("{:.1e}", arrivals.iter().sum::<f64>()), "1.3e-7");
}

#[test]
fn only_the_goal_pays_and_it_terminates() {
    let mut rig = Rig::new(make("SparseMaze-v0", &[]).unwrap());
    // Each letter is two moves.
    let path = "rdrurrdldlddrurdrd".chars().flat_map(|way| ["urdl".find(way).unwrap(); 2]);
    for (count, action) in (1..).zip(path) {
        let (step, is_last) = (rig.act(action as f64).unwrap(), count == 36);
        assert_eq!(step.ending, is_last.then_some(Ending::Terminated));
        assert_eq!([step.reward, rig.number("is_success")], [f64::from(is_last); 2]);
    }
    assert_eq!(rig.floats(), [1.0, 1.0]);
}

#[test]
fn edges_and_walls_stop_a_move_until_the_time_is_up() {
    let mut rig = Rig::new(make("SparseMaze-v0", &[]).unwrap());
    for action in [0.0, 3.0] {
        rig.act(action).unwrap();
        assert_eq!(rig.floats(), [-1.0, -1.0]);
    }
    for count in 3..=100 {
        assert_eq!(rig.act(1.0).unwrap().ending, (count == 100).then_some(Ending::Truncated));
    }
    assert_eq!(rig.floats(), [2.0 / 5.0 - 1.0, -1.0]);
}

#[test]
fn a_state_in_a_wall_or_outside_is_refused() {
    for cell in [(0, 3), (11, 0), (0, usize::MAX)] {
        let state = encode_state(&cell).unwrap().unwrap();
        let error = SparseMaze::default().load_state(&state).unwrap_err().to_string();
        assert!(error.contains("is a wall, or outside"), "{error}");
    }
}
