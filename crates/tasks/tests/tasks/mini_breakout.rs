use tolman_env::{Ending, Env, Rng, Space, Step, encode_state};
use tolman_tasks::{MiniBreakout, make};

use crate::rig::Rig;

/// A row from the top, and a column.
type Cell = (usize, usize);

const PADDLE: usize = 0;
const BALL: usize = 1;
const TRAIL: usize = 2;
const BRICKS: usize = 3;
const STAY: f64 = 0.0;
const LEFT: f64 = 1.0;
const RIGHT: f64 = 2.0;
/// Out of the ball's way, to keep the wall from refilling.
const SPARE: Cell = (1, 9);

fn lit(rig: &Rig<impl Env>, channel: usize) -> Vec<Cell> {
    let pixels = &rig.obs.planes().bytes[100 * channel..][..100];
    assert!(pixels.iter().all(|pixel| [0, 255].contains(pixel)));
    (0..100).filter(|&at| pixels[at] == 255).map(|at| (at / 10, at % 10)).collect()
}

fn only(rig: &Rig<impl Env>, channel: usize) -> Cell {
    let [cell] = lit(rig, channel).try_into().unwrap();
    cell
}

fn wall() -> Vec<Cell> {
    (10..40).map(|at| (at / 10, at % 10)).collect()
}

fn state(bricks: &[Cell], paddle: usize, ball: Cell, heading: (i8, i8)) -> Vec<u8> {
    let mut grid = [[false; 10]; 10];
    bricks.iter().for_each(|&(row, column)| grid[row][column] = true);
    encode_state(&(grid, paddle, 0, ball, ball, heading, false)).unwrap().unwrap()
}

/// A game without sticky actions. The heading is down and right.
fn game(bricks: &[Cell], paddle: usize, ball: Cell, heading: (i8, i8)) -> Rig<MiniBreakout> {
    let mut rig = Rig::new(MiniBreakout::new(0.0));
    rig.env.load_state(&state(bricks, paddle, ball, heading)).unwrap();
    rig
}

/// Checks the ball's next cells and the rewards, while the paddle stays.
#[track_caller]
fn assert_path(rig: &mut Rig<MiniBreakout>, path: &[(Cell, u8)]) {
    let mut before = None;
    for &(cell, reward) in path {
        assert_eq!((rig.act(STAY).unwrap(), only(rig, BALL)), (Step::new(reward.into()), cell));
        assert!(before.replace(cell).is_none_or(|before| only(rig, TRAIL) == before));
    }
}

#[test]
fn the_ball_starts_at_either_side_and_heads_for_the_middle() {
    let (mut rig, mut from_left) = (Rig::new(make("MiniBreakout-v0", &[]).unwrap()), 0);
    assert_eq!(rig.env.observation_space(), Space::bytes(&[4, 10, 10]));
    for _ in 0..400 {
        rig.reset();
        let start = only(&rig, BALL);
        assert_eq!((only(&rig, PADDLE), only(&rig, TRAIL)), ((9, 4), start));
        assert_eq!(lit(&rig, BRICKS), wall());
        rig.act(STAY).unwrap();
        assert!([((3, 0), (4, 1)), ((3, 9), (4, 8))].contains(&(start, only(&rig, BALL))));
        from_left += usize::from(start.1 == 0);
    }
    assert!((160..240).contains(&from_left), "{from_left}");
}

#[test]
fn the_ball_turns_at_the_sides_and_the_top() {
    for (ball, heading, path) in [
        ((4, 8), (1, 1), [(5, 9), (6, 9), (7, 8)]),
        ((7, 1), (-1, -1), [(6, 0), (5, 0), (4, 1)]),
        ((1, 3), (-1, 1), [(0, 4), (0, 5), (1, 6)]),
        ((1, 1), (-1, -1), [(0, 0), (0, 0), (1, 1)]),
    ] {
        assert_path(&mut game(&[SPARE], 4, ball, heading), &path.map(|cell| (cell, 0)));
    }
}

#[test]
fn the_paddle_returns_the_ball_from_below_it_or_from_its_next_column() {
    assert_path(&mut game(&[SPARE], 5, (8, 5), (1, 1)), &[((8, 6), 0), ((7, 7), 0)]);
    assert_path(&mut game(&[SPARE], 6, (8, 5), (1, 1)), &[((8, 6), 0), ((7, 5), 0)]);
    assert_path(&mut game(&[SPARE], 9, (8, 9), (1, 1)), &[((8, 9), 0), ((7, 8), 0)]);
    // The paddle moves first.
    assert_eq!(game(&[SPARE], 7, (8, 5), (1, 1)).act(LEFT).unwrap(), Step::new(0.0));
}

#[test]
fn a_missed_ball_ends_the_game_and_stays_lost() {
    for paddle in [4, 7] {
        let mut rig = game(&[SPARE], paddle, (8, 5), (1, 1));
        for action in [STAY, LEFT, RIGHT] {
            assert_eq!(rig.act(action).unwrap(), Step::new(0.0).terminated_if(true));
            assert_eq!(only(&rig, BALL), (9, 6));
        }
    }
}

#[test]
fn a_brick_breaks_and_turns_the_ball_but_not_on_two_steps_running() {
    let mut rig = game(&wall(), 4, (5, 2), (-1, 1));
    assert_path(&mut rig, &[((4, 3), 0), ((4, 4), 1), ((5, 5), 0)]);
    assert_eq!(lit(&rig, BRICKS), [&wall()[..24], &wall()[25..]].concat());

    let mut rig = game(&[(1, 3), (3, 4)], 4, (2, 2), (-1, 1));
    assert_path(&mut rig, &[((2, 3), 1), ((3, 4), 0), ((4, 5), 0)]);
    assert_eq!(lit(&rig, BRICKS), [(3, 4)]);
}

#[test]
fn a_cleared_wall_refills_when_the_ball_is_back_at_the_paddle() {
    let mut rig = game(&[(3, 1)], 5, (4, 0), (-1, 1));
    assert_path(&mut rig, &[((4, 1), 1), ((5, 2), 0), ((6, 3), 0), ((7, 4), 0), ((8, 5), 0)]);
    assert_eq!(lit(&rig, BRICKS), []);
    assert_path(&mut rig, &[((8, 6), 0)]);
    assert_eq!(lit(&rig, BRICKS), wall());
}

#[test]
fn the_paddle_stops_at_the_sides() {
    for (start, action, columns) in [(1, LEFT, [0, 0]), (8, RIGHT, [9, 9]), (4, RIGHT, [5, 6])] {
        let mut rig = game(&[SPARE], start, (4, 4), (1, 1));
        for column in columns {
            rig.act(action).unwrap();
            assert_eq!(only(&rig, PADDLE), (9, column));
        }
    }
}

#[test]
fn a_sticky_action_repeats_the_move_that_was_made() {
    for (options, chance) in [
        (&[][..], 0.1),
        (&[("sticky_action_prob", 0.0)], 0.0),
        (&[("sticky_action_prob", 0.5)], 0.5),
        (&[("sticky_action_prob", 1.0)], 1.0),
    ] {
        let (mut rig, mut shares) = (Rig::new(make("MiniBreakout-v0", options).unwrap()), [0.0; 4]);
        for _ in 0..10_000 {
            rig.reset();
            for action in [RIGHT, STAY, STAY] {
                rig.act(action).unwrap();
            }
            shares[only(&rig, PADDLE).1 - 4] += 1e-4;
        }
        // The first step sticks to staying. Otherwise the paddle goes on for as long as it sticks.
        let free: f64 = 1.0 - chance;
        let expected = [chance, free * free, free * chance * free, free * chance * chance];
        assert!(shares.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.015), "{shares:?}");
    }
}

#[test]
fn following_the_ball_clears_the_wall_and_lasts_until_the_time_limit() {
    let mut rig = Rig::new(make("MiniBreakout-v0", &[("sticky_action_prob", 0.0)]).unwrap());
    let mut score = 0.0;
    for count in 1..=1_000 {
        let gap = only(&rig, BALL).1 as i64 - only(&rig, PADDLE).1 as i64;
        let step = rig.act([LEFT, STAY, RIGHT][(gap.signum() + 1) as usize]).unwrap();
        assert_eq!(step.ending, (count == 1_000).then_some(Ending::Truncated));
        score += step.reward;
    }
    assert!(score > 30.0, "{score}");
}

#[test]
fn random_play_seldom_breaks_a_brick() {
    let (mut rig, mut rng) = (Rig::new(make("MiniBreakout-v0", &[]).unwrap()), Rng::new(1));
    let (mut score, mut episodes) = (0.0, 0);
    while episodes < 10_000 {
        let step = rig.act(rng.below(3) as f64).unwrap();
        score += step.reward;
        if step.ending.is_some() {
            episodes += 1;
            rig.reset();
        }
    }
    let mean = score / f64::from(episodes);
    println!("mean return: {mean}");
    // A return earns about one brick and needs the paddle in one of two columns. Even if that
    // happened half of the time, the mean would be only 1/2 + 1/4 + … = 1.
    assert!(mean > 0.0 && mean < 1.0, "{mean}");
}

#[test]
fn an_impossible_state_is_an_error() {
    for (paddle, ball, heading) in [(10, (4, 4), (1, 1)), (4, (10, 4), (1, 1)), (4, (4, 4), (0, 1))]
    {
        assert!(MiniBreakout::new(0.0).load_state(&state(&[], paddle, ball, heading)).is_err());
    }
}
