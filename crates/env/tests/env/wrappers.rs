use tolman_env::Ending::{self, Terminated, Truncated};
use tolman_env::{
    Batch, Env, EnvResult, Info, MapAction, Rng, Space, Step, TimeLimit, Value, ValueMut, check_env,
};

use crate::support::{Walk, assert_mentions, layout};

/// Observes the action that reached it, and terminates at one step. It cannot be saved.
struct Mirror {
    space: Space,
    last_step: u64,
    steps: u64,
}

fn mirror(space: Space) -> Mirror {
    Mirror { space, last_step: u64::MAX, steps: 0 }
}

impl Env for Mirror {
    fn observation_space(&self) -> Space {
        self.space.clone()
    }

    fn action_space(&self) -> Space {
        self.space.clone()
    }

    fn reset(&mut self, _: &mut Rng, _: ValueMut<'_>) -> EnvResult {
        self.steps = 0;
        Ok(())
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        obs.copy_from(action)?;
        self.steps += 1;
        Ok(Step::new(0.0).terminated_if(self.steps == self.last_step))
    }
}

/// The length and ending of the next episode.
fn episode(env: &mut impl Env) -> Option<(u64, Ending)> {
    let action = Batch::new(&layout(env.action_space()), 1);
    let (mut obs, mut rng) = (action.clone(), Rng::new(0));
    env.reset(&mut rng, obs.row_mut(0)).unwrap();
    (1..100).find_map(|length| {
        Some((length, env.step(action.row(0), &mut rng, obs.row_mut(0)).unwrap().ending?))
    })
}

/// What reaches a `Mirror` of an action whose integers are all 7.
fn reaching(mut env: impl Env, floats: &[f32]) -> Batch {
    let mut action = Batch::new(&layout(env.action_space()), 1);
    action.planes_mut().floats.copy_from_slice(floats);
    action.planes_mut().ints.fill(7);
    let mut obs = Batch::new(&layout(env.observation_space()), 1);
    env.step(action.row(0), &mut Rng::new(0), obs.row_mut(0)).unwrap();
    obs
}

#[test]
fn a_time_limit_truncates_each_episode_and_termination_wins_a_tie() {
    for (limit, expected) in
        [(0, (1, Truncated)), (2, (2, Truncated)), (3, (3, Terminated)), (4, (3, Terminated))]
    {
        let mut env = TimeLimit::new(Mirror { last_step: 3, ..mirror(Space::discrete(2)) }, limit);
        assert_eq!([episode(&mut env), episode(&mut env)], [Some(expected); 2], "limit {limit}");
    }
}

#[test]
fn termination_wins_a_tie_in_either_order() {
    let step = Step::new(0.0);
    assert_eq!(step.truncated_if(true).terminated_if(true).ending, Some(Terminated));
    assert_eq!(step.terminated_if(true).truncated_if(true).ending, Some(Terminated));
    assert_eq!(step.truncated_if(true).terminated_if(false).ending, Some(Truncated));
}

#[test]
fn wrappers_pass_on_state_and_info() {
    let wrapped = || TimeLimit::new(MapAction::clip(Box::new(Walk::default())).unwrap(), 3);
    let report = check_env(wrapped);
    assert!(report.is_ok() && !report.to_string().contains("save_state"), "{report}");
    let mut info = Info::default();
    wrapped().info(&mut info);
    assert_eq!(info.iter().collect::<Vec<_>>(), [("steps", 0.0)]);

    assert_eq!(TimeLimit::new(mirror(Space::discrete(2)), 3).save_state().unwrap(), None);
}

#[test]
fn rescaling_stretches_only_the_reals() {
    let space = |reals| Space::tuple([reals, Space::discrete_from(5, 3)]);
    let inner = space(Space::vector(&[0.0, 3.0, -4.0], &[10.0, 3.0, 0.0]));
    let env = MapAction::rescale(mirror(inner)).unwrap();
    assert_eq!(env.action_space(), space(Space::uniform_box(&[3], -1.0, 1.0)));
    let reached = reaching(env, &[-0.5, 0.3, 1.5]);
    assert_eq!(reached.planes().floats, [2.5, 3.0, 0.0]);
    assert_eq!(reached.planes().ints, [7]);
}

#[test]
fn clipping_keeps_the_shape_and_hides_no_nan() {
    let env = MapAction::clip(mirror(Space::uniform_box(&[2, 2], -1.0, 2.0))).unwrap();
    assert_eq!(env.action_space(), Space::unbounded(&[2, 2]));
    let reached = reaching(env, &[-5.0, 1.5, f32::INFINITY, f32::NAN]);
    assert_eq!(reached.planes().floats[..3], [-1.0, 1.5, 2.0]);
    assert!(reached.planes().floats[3].is_nan());
}

#[test]
fn actions_that_cannot_be_mapped_are_refused() {
    let unbounded = mirror(Space::vector(&[0.0], &[f32::INFINITY]));
    assert_mentions(MapAction::rescale(unbounded).err().unwrap(), &["infinite bounds"]);
    let discrete = mirror(Space::discrete(2));
    assert_mentions(MapAction::clip(discrete).err().unwrap(), &["Discrete(2)", "no f32 Box"]);
}
