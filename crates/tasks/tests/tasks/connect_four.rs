use tolman_env::spaces::ACTION_MASK;
use tolman_env::{Batch, Ending, Env, Layout, Rng, Step, encode_state};
use tolman_tasks::ConnectFour;

/// Plays a column on a board that is drawn from its top: `x` is the agent, and `o` the opponent.
fn play(rows: &[&str], column: i64, skill: f64, seed: u64) -> (Step, Batch) {
    let mut board = [[0u8; 7]; 6];
    for (cells, drawn) in board.iter_mut().zip(rows.iter().rev()) {
        cells
            .iter_mut()
            .zip(drawn.chars())
            .for_each(|(cell, c)| *cell = ".xo".find(c).unwrap() as u8);
    }
    let mut env = ConnectFour::new(skill);
    env.load_state(&encode_state(&board).unwrap().unwrap()).unwrap();
    let [mut obs, mut action] = [env.observation_space(), env.action_space()]
        .map(|space| Batch::new(&Layout::new(&space).unwrap(), 1));
    action.row_mut(0).set_discrete(column).unwrap();
    (env.step(action.row(0), &mut Rng::new(seed), obs.row_mut(0)).unwrap(), obs)
}

#[test]
fn four_in_any_direction_win_and_three_do_not() {
    for (rows, column, wins) in [
        (&["xx.x"][..], 2, true),
        (&["......x", "......x", "......x"], 6, true),
        (&["..xo", ".xoo", "xoox"], 3, true),
        (&["x", "o", "oox", "xoox"], 1, true),
        (&["x.x.ox"], 1, false),
        (&["x", ".....xx"], 4, false),
    ] {
        let (step, _) = play(rows, column, 0.0, 0);
        assert_eq!(step.reward == 1.0 && step.ending == Some(Ending::Terminated), wins, "{rows:?}");
    }
}

#[test]
fn a_full_column_is_masked_and_loses() {
    let five = ["x", "o", "x", "o", "x"];
    let (step, obs) = play(&five, 0, 0.0, 0);
    assert_eq!(obs.row(0).field(ACTION_MASK).unwrap().get::<u8>().unwrap(), [0, 1, 1, 1, 1, 1, 1]);
    assert_eq!(step, Step::new(0.0));
    assert_eq!(
        play(&[&["o"], &five[..]].concat(), 0, 0.0, 0).0,
        Step::new(-1.0).terminated_if(true)
    );
}

#[test]
fn a_skilled_opponent_wins_before_it_blocks_and_a_random_one_seldom_does() {
    let losses = |skill| {
        (0..700).filter(|&seed| play(&["x", "x...ooo"], 0, skill, seed).0.reward == -1.0).count()
    };
    assert!(losses(1.0) == 700 && (70..130).contains(&losses(0.0)));
    let (_, obs) = play(&["x", "x"], 0, 1.0, 0);
    assert_eq!(obs.row(0).field("board").unwrap().array::<u8>().unwrap()[[1, 3, 0]], 1);
}
