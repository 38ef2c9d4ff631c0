use tolman_env::spaces::{ACHIEVED_GOAL, DESIRED_GOAL};
use tolman_env::{Ending, Env, Step, Value};
use tolman_tasks::make;

use crate::rig::Rig;

type Task = Rig<Box<dyn Env>>;

fn goals(rig: &Task) -> [Value<'_>; 2] {
    [ACHIEVED_GOAL, DESIRED_GOAL].map(|key| rig.obs.row(0).field(key).unwrap())
}

/// Plays one episode, checking at each step that the task's `Goal` agrees with the task.
fn episode(rig: &mut Task, mut play: impl FnMut(&mut Task) -> Step) -> Vec<Step> {
    let (goal, mut steps) = (rig.env.goal().unwrap(), Vec::<Step>::new());
    rig.reset();
    while steps.last().is_none_or(|step| step.ending.is_none()) {
        let step = play(rig);
        let [achieved, desired] = goals(rig);
        assert_eq!(goal.reward(achieved, desired).unwrap(), step.reward);
        assert_eq!(
            goal.terminates(achieved, desired, false).unwrap(),
            step.ending == Some(Ending::Terminated)
        );
        steps.push(step);
    }
    steps
}

#[test]
fn flipping_each_wrong_bit_wins_and_flipping_a_right_one_runs_out_of_time() {
    let mut rig = Rig::new(make("BitFlipping-v0", &[("n_bits", 40.0)]).unwrap());
    let flip_first = |wrong: bool| {
        move |rig: &mut Task| {
            let [bits, goal] = goals(rig).map(|value| value.get::<u8>().unwrap());
            let index = bits.iter().zip(goal).position(|(bit, goal)| (bit != goal) == wrong);
            rig.act(index.unwrap_or(0) as f64).unwrap()
        }
    };
    let won = episode(&mut rig, flip_first(true));
    assert_eq!(won.last(), Some(&Step::new(0.0).terminated_if(true)));
    assert_eq!(won.iter().map(|step| step.reward).sum::<f64>(), 1.0 - won.len() as f64);

    let lost = episode(&mut rig, flip_first(false));
    assert_eq!((lost.len(), lost[39]), (40, Step::new(-1.0).truncated_if(true)));
    assert!(rig.act(40.0).unwrap_err().to_string().contains("must be from 0 to 39"));
}

#[test]
fn heading_for_the_target_reaches_it_within_twenty_steps_and_stays() {
    let mut rig = Rig::new(make("PointReach-v0", &[]).unwrap());
    let steps = episode(&mut rig, |rig| {
        let [position, target] = goals(rig).map(|value| value.floats().unwrap());
        let velocity: Vec<f32> =
            position.iter().zip(target).map(|(from, to)| 10.0 * (to - from)).collect();
        rig.action.row_mut(0).set(&velocity).unwrap();
        rig.step().unwrap()
    });
    assert_eq!((steps.len(), steps[0].reward), (50, -1.0));
    assert!(steps[19..].iter().all(|step| step.reward == 0.0));
}
