use std::f64::consts::{FRAC_PI_2, PI};

use serde::Serialize;
use tolman_env::{Env, Picture, Rng, encode_state};
use tolman_tasks::{
    Acrobot, Bandits, BitFlipping, CartPole, CueRecall, MiniBreakout, MountainCar, Pendulum,
    PointNavigation, PointReach, SparseMaze, make, names, point_goals,
};

use crate::rig::Rig;

const BLUE: [u8; 3] = [0, 114, 178];
const ORANGE: [u8; 3] = [230, 159, 0];
const RED: [u8; 3] = [213, 94, 0];
const GREEN: [u8; 3] = [0, 158, 115];
const PALE_GREEN: [u8; 3] = [208, 236, 225];

fn render(env: &impl Env) -> Picture {
    env.render().unwrap().unwrap()
}

fn picture_of(mut env: impl Env, state: impl Serialize) -> Picture {
    env.load_state(&encode_state(&state).unwrap().unwrap()).unwrap();
    render(&env)
}

/// The centres of the pixels of a colour, to the right of and above the picture's centre.
fn pixels(picture: &Picture, colour: [u8; 3]) -> Vec<(f64, f64)> {
    let found = picture.rgb().chunks(3).enumerate().filter(|(_, pixel)| *pixel == colour);
    found.map(|(index, _)| ((index % 400) as f64 - 199.5, 149.5 - (index / 400) as f64)).collect()
}

fn centre(picture: &Picture, colour: [u8; 3]) -> (f64, f64) {
    let pixels = pixels(picture, colour);
    let count = pixels.len() as f64;
    pixels.iter().fold((0.0, 0.0), |sum, (x, y)| (sum.0 + x / count, sum.1 + y / count))
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected}");
}

#[test]
fn every_task_draws_its_steps_and_drawing_changes_nothing() {
    for name in names() {
        let [mut drawn, mut plain] = [(); 2].map(|()| Rig::new(make(name, &[]).unwrap()));
        let (first, mut rng) = (render(&drawn.env), Rng::new(1));
        assert_eq!((first.width(), first.height()), (400, 300), "{name}");
        assert!(pixels(&first, RED).is_empty(), "{name} shows an action before the first");
        let mut shows_an_action = false;
        for _ in 0..9 {
            drawn.action.row_mut(0).sample(&mut rng);
            plain.action = drawn.action.clone();
            assert_eq!(drawn.step().unwrap(), plain.step().unwrap());
            shows_an_action |= !pixels(&render(&drawn.env), RED).is_empty();
        }
        assert!(shows_an_action, "{name}");
        assert_ne!(pixels(&render(&drawn.env), BLUE), pixels(&first, BLUE), "{name}");
        assert_eq!(drawn.env.save_state().unwrap(), plain.env.save_state().unwrap());
        drawn.reset();
        assert!(pixels(&render(&drawn.env), RED).is_empty(), "{name} shows an old action");
    }
}

#[test]
fn simulations_play_in_real_time_and_bits_flip_slowly() {
    let rates: Vec<_> = names().map(|name| make(name, &[]).unwrap().frames_per_second()).collect();
    assert_eq!(
        rates,
        [
            50.0, 20.0, 5.0, 30.0, 30.0, 2.0, 10.0, 1.0, 10.0, 50.0, 20.0, 2.0, 10.0, 10.0, 10.0,
            10.0
        ]
    );
}

#[test]
fn the_cart_and_its_pole_are_where_the_state_says() {
    for (position, angle) in [(0.0, 0.0), (1.2, 0.2), (-2.4, 0.1), (0.6, -0.15)] {
        let picture = picture_of(CartPole::default(), [position, 0.0, angle, 0.0]);
        assert_near(centre(&picture, BLUE).0, 160.0 * position / 2.4, 1.0);
        // The hinge is 50 pixels below the centre.
        let (x, y) = centre(&picture, ORANGE);
        assert_near((x - 160.0 * position / 2.4).atan2(y + 50.0), angle, 0.01);
    }
}

#[test]
fn the_arrow_points_the_way_of_the_push() {
    for (action, side) in [(0.0, -1.0), (1.0, 1.0)] {
        let mut rig = Rig::new(CartPole::default());
        rig.act(action).unwrap();
        let picture = render(&rig.env);
        assert!(side * (centre(&picture, RED).0 - centre(&picture, BLUE).0) > 5.0);
    }
}

#[test]
fn the_pendulum_turns_anticlockwise_from_upright() {
    for angle in [0.0, 1.0, -2.5] {
        let (x, y) = centre(&picture_of(Pendulum::default(), [angle, 0.0]), BLUE);
        assert_near((-x).atan2(y), angle, 0.01);
    }
}

#[test]
fn the_acrobot_crosses_the_line_when_its_tip_is_a_link_above_the_pivot() {
    let height = |picture: &Picture, colour| {
        pixels(picture, colour).into_iter().map(|(_, y)| y).fold(f64::MIN, f64::max)
    };
    // The first link points right and the second up, so the tip is just on the line.
    let picture = picture_of(Acrobot::default(), [FRAC_PI_2, FRAC_PI_2, 0.0, 0.0]);
    let line = pixels(&picture, GREEN).into_iter().find(|&(x, _)| x < 0.0).unwrap().1;
    assert_near(height(&picture, ORANGE), line, 8.0);
    assert_near(centre(&picture, ORANGE).0, line, 1.0);
    assert!(centre(&picture_of(Acrobot::default(), [PI, 0.0, 0.0, 0.0]), ORANGE).1 > line);
}

#[test]
fn the_car_is_lowest_in_the_valley_and_at_the_flag_at_the_goal() {
    let picture = |position| picture_of(MountainCar::default(), [position, 0.0]);
    let [left, bottom, goal] = [-1.1, -PI / 6.0, 0.5].map(|at| centre(&picture(at), BLUE));
    assert!(left.0 < bottom.0 && bottom.0 < goal.0 && bottom.1 < left.1 && left.1 < goal.1);
    let flagpole =
        pixels(&picture(0.0), GREEN).into_iter().map(|(x, _)| x).fold(f64::MAX, f64::min);
    assert_near(goal.0, flagpole, 6.0);
}

#[test]
fn only_wrong_bits_are_orange_however_many_there_are() {
    for count in [1, 15, 1024] {
        let area = |wrong: usize| {
            let bits: Vec<u8> = (0..count).map(|index| (index < wrong).into()).collect();
            pixels(&picture_of(BitFlipping::new(count), (bits, vec![0u8; count])), ORANGE).len()
        };
        assert_eq!(area(0), 0);
        assert!(area(count) > area(count / 2), "{count} bits");
    }
}

#[test]
fn the_point_lies_in_the_target_when_it_has_reached_it() {
    let target = [0.5f32, -0.3, 0.2];
    let free_area =
        |position| pixels(&picture_of(PointReach::default(), (position, target)), PALE_GREEN).len();
    // The point is a disc of radius 6.
    assert_near((free_area([-0.5f32, 0.0, 0.0]) - free_area(target)) as f64, PI * 36.0, 35.0);
}

#[test]
fn only_the_goal_of_the_task_is_green_and_the_point_is_where_it_went() {
    // A unit is 64 pixels.
    for (task, x, y) in [(0, 64.0, 0.0), (1, 0.0, 64.0), (2, -64.0, 0.0), (3, 0.0, -64.0)] {
        let mut rig = Rig::new(point_goals().only(task).unwrap());
        rig.action.row_mut(0).set(&[1.0, -0.5]).unwrap();
        assert!((0..5).all(|_| rig.step().is_ok()));
        let picture = render(&rig.env);
        for (colour, expected) in [(PALE_GREEN, (x, y)), (BLUE, (32.0, -16.0))] {
            let (x, y) = centre(&picture, colour);
            assert_near((x - expected.0).hypot(y - expected.1), 0.0, 1.0);
        }
    }
}

#[test]
fn the_ball_and_a_brick_are_in_their_cells() {
    let mut bricks = [[false; 10]; 10];
    bricks[2][7] = true;
    let state = (bricks, 4, 0, (6, 2), (5, 1), (1, 1), false);
    let picture = picture_of(MiniBreakout::new(0.0), state);
    let [ball, brick] = [BLUE, GREEN].map(|colour| centre(&picture, colour));
    // Cells are 26 pixels wide.
    assert_near(brick.0 - ball.0, 5.0 * 26.0, 1.0);
    assert_near(brick.1 - ball.1, 4.0 * 26.0, 1.0);
}

#[test]
fn the_cue_is_pale_while_the_agent_cannot_see_it() {
    for (elapsed, colour) in [(0, GREEN), (1, PALE_GREEN), (9, PALE_GREEN), (10, GREEN)] {
        let picture = picture_of(CueRecall::new(4, 8), (4, 8, 3, elapsed));
        // The last of four tiles, each 80 pixels wide.
        assert_near(centre(&picture, colour).0, 120.0, 1.0);
    }
}

#[test]
fn the_bars_show_the_best_chance_and_the_shares_of_the_pulls() {
    let mut rig = Rig::new(Bandits::new(2).unwrap());
    rig.env.load_state(&encode_state(&[0.0, 0.5]).unwrap().unwrap()).unwrap();
    for arm in [0.0, 0.0, 0.0, 1.0] {
        rig.act(arm).unwrap();
        rig.reset();
    }
    let picture = render(&rig.env);
    let area = |colour, side: f64| {
        pixels(&picture, colour).iter().filter(|(x, _)| side * x > 0.0).count() as f64
    };
    for (colour, side, height) in [(GREEN, 1.0, 0.5), (BLUE, -1.0, 0.75), (BLUE, 1.0, 0.25)] {
        // A full bar is 32 by 220 pixels.
        assert_near(area(colour, side) / (32.0 * 220.0), height, 0.02);
    }
}

#[test]
fn the_goal_is_at_its_angle_on_the_circle() {
    for angle in [0.0, 1.0, -2.5] {
        let (x, y) =
            centre(&picture_of(PointNavigation::default(), (angle, [0f32; 2])), PALE_GREEN);
        assert_near(y.atan2(x), angle, 0.02);
        assert_near(x.hypot(y), 64.0, 1.0);
    }
}

#[test]
fn the_walker_and_the_goal_are_in_their_cells() {
    let picture = picture_of(SparseMaze::default(), (2, 8));
    // Cells are 24 pixels wide, and (5, 5) is at the centre.
    for (colour, expected) in [(BLUE, (72.0, 72.0)), (PALE_GREEN, (120.0, -120.0))] {
        let (x, y) = centre(&picture, colour);
        assert_near((x - expected.0).hypot(y - expected.1), 0.0, 1.0);
    }
}

#[test]
fn a_state_far_out_of_view_leaves_only_the_scenery() {
    for position in [1e3, -1e300, f64::INFINITY, f64::NAN] {
        let picture = picture_of(CartPole::default(), [position, 0.0, 0.3, 0.0]);
        assert!(pixels(&picture, BLUE).is_empty(), "{position}");
    }
}
