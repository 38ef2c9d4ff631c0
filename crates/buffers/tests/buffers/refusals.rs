//! Bad settings and bad input.

use std::sync::Arc;

use tolman_buffers::ReplayKind::{Episodic, Hindsight, Prioritized, PrioritizedEpisodic, Uniform};
use tolman_buffers::{ReplayBuffer, ReplayConfig, Samples, Sequences, Transition, View};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{ACHIEVED_GOAL, Batch, DESIRED_GOAL, EnvResult, Goal, Layout, Space, Value};

use crate::common::*;

#[test]
fn settings_that_cannot_work_are_named() {
    let refuses = |change: fn(&mut ReplayConfig), words| {
        let mut config = ReplayConfig::new(4, Prioritized);
        change(&mut config);
        assert_says(ReplayBuffer::new(&scalar(), &scalar(), &config), words);
    };
    refuses(|c| c.n_envs = 5, "capacity is 4, but must be at least n_envs (5)");
    refuses(|c| c.n_envs = 0, "n_envs is 0");
    refuses(|c| c.n_steps = 0, "n_steps is 0");
    refuses(|c| c.frame_stack = 0, "frame_stack is 0");
    refuses(|c| c.gamma = f64::NAN, "gamma is NaN, but must be from 0 to 1");
    refuses(|c| c.alpha = -1.0, "alpha is -1");
    refuses(|c| c.capacity = usize::MAX, "bytes");
    refuses(|c| c.frame_stack = usize::MAX, "bytes");
    refuses(|c| (c.capacity, c.n_envs) = (usize::MAX, usize::MAX), "bytes");
    refuses(|c| c.kind = Hindsight, "`achieved_goal` and `desired_goal`");

    let unlike = [(ACHIEVED_GOAL, Space::unbounded(&[1])), (DESIRED_GOAL, Space::unbounded(&[2]))];
    let unlike = Layout::new(&Space::dict(unlike)).unwrap();
    assert_says(
        ReplayBuffer::new(&unlike, &scalar(), &ReplayConfig::new(4, Hindsight)),
        "one space",
    );
    assert_says(crate::common::regrouped(&buffer(4, Uniform, |_| {}), 5), "n_envs (5)");
}

#[test]
fn kinds_have_one_name_everywhere() {
    let names = ["uniform", "prioritized", "episodic", "prioritized-episodic", "hindsight"];
    for (kind, name) in KINDS.into_iter().zip(names) {
        assert_eq!(kind.to_string(), name);
        assert_eq!(serde_json::to_value(kind).unwrap(), name);
    }
}

#[test]
fn a_bad_transition_changes_nothing() {
    let (good, nan) = (floats(&goals(), &[7.0, 0.0]), floats(&goals(), &[0.0, f32::NAN]));
    let (one, infinite) = (floats(&scalar(), &[1.0]), floats(&scalar(), &[f32::INFINITY]));
    let (obs, action) = (good.row(0), one.row(0));
    let step = Transition { obs, action, reward: 0.0, next_obs: obs, ending: None };
    for kind in KINDS {
        let mut buffer = buffer(2, kind, |_| {});
        walk(&mut buffer, 0, 0, 2, None);
        let (before, _) = round_trip(&buffer);
        for (bad, words) in [
            (Transition { obs: action, ..step }, "the obs must be Dict"),
            (Transition { action: obs, ..step }, "the action must be Box"),
            (Transition { next_obs: nan.row(0), ..step }, "next_obs: element 0 at `desired_goal`"),
            (Transition { action: infinite.row(0), ..step }, "action: element 0 is inf"),
            (Transition { reward: f32::NAN, ..step }, "reward is NaN"),
        ] {
            assert_says(buffer.add(0, bad), words);
        }
        assert_says(buffer.add(1, step), "env is 1");
        assert_says(buffer.end_episode(1), "env is 1");
        assert_eq!(round_trip(&buffer).0, before);
    }
}

#[test]
fn an_unknown_choice_is_refused() {
    let choices = Layout::new(&Space::discrete_from(1, 3)).unwrap();
    let mut buffer =
        ReplayBuffer::new(&scalar(), &choices, &ReplayConfig::new(4, Uniform)).unwrap();
    let (obs, zero) = (Batch::new(&scalar(), 1), Batch::new(&choices, 1));
    let (obs, action) = (obs.row(0), zero.row(0));
    let step = Transition { obs, action, reward: 0.0, next_obs: obs, ending: None };
    assert_says(buffer.add(0, step), "action is 0, but must be from 1 to 3");
}

#[test]
fn bad_feedback_changes_nothing() {
    for kind in [Prioritized, PrioritizedEpisodic] {
        let mut buffer = buffer(4, kind, |_| {});
        walk(&mut buffer, 0, 0, 2, TERMINATED);
        let handles = draw(&mut buffer, 2).handles;
        let (before, _) = round_trip(&buffer);
        for bad in [f32::NAN, -1.0, f32::INFINITY] {
            let words = format!("priority 1 is {bad}");
            assert_says(buffer.update_priorities(&handles, &[5.0, bad]), &words);
        }
        assert_says(buffer.update_priorities(&handles, &[5.0]), "1 priorities given for 2 handles");
        assert_says(buffer.update_priorities(&[u64::MAX], &[5.0]), "one from this buffer");
        assert_eq!(round_trip(&buffer).0, before);
    }
    for kind in [Uniform, Episodic, Hindsight] {
        let refusal = buffer(4, kind, |_| {}).update_priorities(&[], &[]);
        assert_says(refusal, &format!("kind is {kind}"));
    }
}

#[test]
fn batches_and_views_must_suit_the_buffer() {
    let mut episodic = buffer(4, Episodic, |_| {});
    walk(&mut episodic, 0, 0, 2, TERMINATED);
    let mut samples = episodic.samples(2);
    assert_says(Samples::new(&goals(), &scalar(), 0), "batch size is 0");
    assert_says(Samples::new(&goals(), &scalar(), usize::MAX), "bytes");
    assert_says(episodic.sample(1.0, &mut episodic.samples(0)), "batch size is 0");
    assert_says(episodic.sample(f64::NAN, &mut samples), "beta is NaN");
    let mut other = Samples::new(&scalar(), &scalar(), 2).unwrap();
    assert_says(episodic.sample(1.0, &mut other), "obs must be Dict");
    for (layout, depth, words) in [(goals(), 2, "frame_stack is 2"), (scalar(), 1, "must be Dict")]
    {
        let preparer = Preparer::new(&layout, depth).unwrap();
        assert_says(episodic.sample_with(1.0, View::new(&preparer, &|r| r), &mut samples), words);
    }
    samples.weights.pop();
    assert_says(episodic.sample(1.0, &mut samples), "length of weights is 1");

    let out = &mut Sequences::new(&goals(), &scalar());
    assert_says(episodic.sample_episodes(0, 1.0, out), "sequences is 0");
    assert_says(episodic.sample_episodes(usize::MAX, 1.0, out), "bytes");
    assert_says(episodic.sample_sequences(2, 0, 1.0, out), "length is 0");
    assert_says(episodic.sample_sequences(2, usize::MAX, 1.0, out), "bytes");
    assert_says(buffer(4, Uniform, |_| {}).sample_episodes(1, 1.0, out), "kind is uniform");
}

#[test]
fn hindsight_needs_a_goal_that_works() {
    struct Broken(Option<f64>);
    impl Goal for Broken {
        fn reward(&self, _: Value<'_>, _: Value<'_>) -> EnvResult<f64> {
            Ok(self.0.ok_or("no rule for that")?)
        }
    }
    let mut buffer =
        ReplayBuffer::new(&goals(), &scalar(), &ReplayConfig::new(4, Hindsight)).unwrap();
    walk(&mut buffer, 0, 0, 2, TRUNCATED);
    let mut samples = buffer.samples(32);
    assert_says(buffer.sample(1.0, &mut samples), "set_goal");
    for (reward, words) in [(None, "no rule for that"), (Some(f64::NAN), "reward is NaN")] {
        buffer.set_goal(Arc::new(Broken(reward)));
        assert_says(buffer.sample(1.0, &mut samples), words);
    }
}
