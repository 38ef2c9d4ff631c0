//! Worked cases, for every kind that each can touch.

use tolman_buffers::ReplayKind::{Episodic, Hindsight, Prioritized, PrioritizedEpisodic, Uniform};
use tolman_buffers::{
    GoalSelection, ReplayBuffer, ReplayConfig, Samples, Sequences, Transition, View,
};
use tolman_spaces::transform::{Preparer, RunningMoments};
use tolman_spaces::{Batch, Ending, Layout, Space};

use crate::common::*;

const PRIORITIZED: [tolman_buffers::ReplayKind; 2] = [Prioritized, PrioritizedEpisodic];

/// Each transition as observation, return, discount and next observation.
fn transitions(buffer: &mut ReplayBuffer) -> Vec<[f32; 4]> {
    distinct(buffer, |s, row| {
        [first(&s.obs, row), s.rewards[row], s.discounts[row], first(&s.next_obs, row)]
    })
}

fn weights(buffer: &mut ReplayBuffer) -> Vec<(f32, f32)> {
    distinct(buffer, |samples, row| (first(&samples.obs, row), samples.weights[row]))
}

/// One-step episodes, which both prioritized kinds treat alike.
fn add_items(buffer: &mut ReplayBuffer, items: impl IntoIterator<Item = u16>) {
    items.into_iter().for_each(|item| add(buffer, 0, item, 99, TERMINATED));
}

fn normalizing(layout: &Layout, frame_stack: usize, mean: f64) -> Preparer {
    let mut preparer = Preparer::new(layout, frame_stack).unwrap().normalizing(10.0, 0.0).unwrap();
    let moments = RunningMoments { mean, variance: 4.0, count: 1.0 };
    preparer.normalizer_mut().unwrap().columns.fill(Some(moments));
    preparer
}

fn draw_through(buffer: &mut ReplayBuffer, preparer: &Preparer) -> Samples {
    let mut samples = Samples::new(preparer.layout(), buffer.action_layout(), 1).unwrap();
    buffer.sample_with(1.0, View::new(preparer, &|reward| reward), &mut samples).unwrap();
    samples
}

#[test]
fn truncation_bootstraps_from_the_final_observation_and_termination_wins_a_tie() {
    for kind in KINDS {
        let mut buffer = buffer(8, kind, |_| {});
        add(&mut buffer, 0, 1, 2, TRUNCATED);
        add(&mut buffer, 0, 100, 101, Ending::from_flags(true, true));
        assert_eq!(transitions(&mut buffer), [[1.0, 2.0, 0.5, 2.0], [100.0, 101.0, 0.0, 101.0]]);
    }
}

#[test]
fn the_final_observation_is_normalised_and_stacked() {
    for kind in KINDS {
        let mut buffer = buffer(8, kind, |config| config.frame_stack = 2);
        add(&mut buffer, 0, 2, 3, TRUNCATED);
        let normalised = draw_through(&mut buffer, &normalizing(&goals(), 1, 1.0));
        assert_eq!(first(&normalised.next_obs, 0), 1.0);
        let stacked = draw_through(&mut buffer, &Preparer::new(&goals(), 2).unwrap());
        assert_eq!(stacked.obs.planes().floats[..2], [0.0, 2.0]);
        assert_eq!(stacked.next_obs.planes().floats[..2], [2.0, 3.0]);
    }
}

#[test]
fn n_step_sums_exactly_n_rewards_and_alters_nothing() {
    for kind in KINDS {
        let mut buffer = buffer(8, kind, |config| config.n_steps = 3);
        walk(&mut buffer, 0, 0, 5, TERMINATED);
        let expected = [
            [0.0, 2.75, 0.125, 3.0],
            [1.0, 4.5, 0.125, 4.0],
            [2.0, 6.25, 0.0, 5.0],
            [3.0, 6.5, 0.0, 5.0],
            [4.0, 5.0, 0.0, 5.0],
        ];
        assert_eq!(transitions(&mut buffer), expected);
        assert_eq!(transitions(&mut buffer), expected);
    }
}

#[test]
fn a_short_window_is_discounted_by_its_own_length() {
    let discounts = |buffer: &mut _| transitions(buffer).iter().map(|t| t[2]).collect::<Vec<_>>();
    for kind in KINDS {
        let mut buffer = buffer(8, kind, |config| config.n_steps = 3);
        walk(&mut buffer, 0, 0, 4, None);
        if matches!(kind, Uniform | Prioritized) {
            assert_eq!(discounts(&mut buffer), [0.125, 0.125, 0.25, 0.5]);
        }
        buffer.end_episode(0).unwrap();
        add(&mut buffer, 0, 4, 5, TERMINATED);
        assert_eq!(discounts(&mut buffer), [0.125, 0.125, 0.25, 0.5, 0.0]);
    }
}

#[test]
fn capacity_counts_transitions() {
    for kind in KINDS {
        let mut buffer = buffer(3, kind, |config| config.frame_stack = 4);
        add_items(&mut buffer, 1..=5);
        assert_eq!(buffer.len(), 3);
        assert_eq!(distinct(&mut buffer, |s, row| first(&s.obs, row)), [3.0, 4.0, 5.0]);
    }
}

#[test]
fn an_observation_that_does_not_follow_starts_an_episode() {
    for kind in KINDS {
        let mut buffer = buffer(8, kind, |config| config.n_steps = 2);
        add(&mut buffer, 0, 1, 2, None);
        add(&mut buffer, 0, 7, 8, None);
        assert_eq!(episodes(&buffer), [(1, TRUNCATED), (1, None)]);
        buffer.end_episode(0).unwrap();
        assert_eq!(transitions(&mut buffer), [[1.0, 2.0, 0.5, 2.0], [7.0, 8.0, 0.5, 8.0]]);
    }
}

#[test]
fn zero_mass_is_never_drawn() {
    for kind in PRIORITIZED {
        let mut buffer = buffer(4, kind, |_| {});
        add_items(&mut buffer, 0..4);
        prioritize(&mut buffer, &[(0, 0.0), (1, 1.0), (2, -0.0), (3, 0.0)]);
        assert_eq!(weights(&mut round_trip(&buffer).1), [(1.0, 1.0)]);
        prioritize(&mut buffer, &[(1, 0.0)]);
        assert!(!buffer.can_sample());
        assert_says(buffer.sample(1.0, &mut buffer.samples(1)), "every priority is 0");
    }
}

#[test]
fn importance_weights_ignore_empty_slots() {
    for kind in PRIORITIZED {
        let mut buffer = buffer(8, kind, |_| {});
        add_items(&mut buffer, 0..2);
        prioritize(&mut buffer, &[(0, 1.0), (1, 3.0)]);
        assert_eq!(weights(&mut buffer), [(0.0, 1.0), (1.0, 1.0 / 3.0)]);
    }
}

#[test]
fn a_new_item_gets_the_largest_priority_with_alpha_applied_once() {
    for kind in PRIORITIZED {
        for (alpha, mass) in [(0.5, 2.5), (0.0, 1.0)] {
            let mut buffer = buffer(8, kind, |config| config.alpha = alpha);
            add_items(&mut buffer, [0]);
            prioritize(&mut buffer, &[(0, 6.25)]);
            prioritize(&mut buffer, &[(0, 1.0)]);
            add_items(&mut buffer, [1]);
            assert_eq!(weights(&mut buffer), [(0.0, 1.0), (1.0, 1.0 / mass)]);
        }
    }
}

#[test]
fn feedback_for_an_overwritten_item_is_dropped() {
    for kind in PRIORITIZED {
        let mut buffer = buffer(3, kind, |_| {});
        add_items(&mut buffer, [0]);
        let stale = draw(&mut buffer, 1).handles;
        add_items(&mut buffer, 1..4);
        buffer.update_priorities(&stale, &[50.0]).unwrap();
        add_items(&mut buffer, [4]);
        assert_eq!(weights(&mut buffer), [(2.0, 1.0), (3.0, 1.0), (4.0, 1.0)]);
    }
}

#[test]
fn hindsight_goals_come_from_the_state_after_a_step_of_the_same_episode() {
    let cases: [(_, [&[f32]; 3]); 3] = [
        (GoalSelection::Final, [&[3.0]; 3]),
        (GoalSelection::Future, [&[1.0, 2.0, 3.0], &[2.0, 3.0], &[3.0]]),
        (GoalSelection::Episode, [&[1.0, 2.0, 3.0]; 3]),
    ];
    for (strategy, goals) in cases {
        let mut buffer = buffer(8, Hindsight, |config| {
            (config.goal_selection_strategy, config.n_sampled_goal) = (strategy, usize::MAX);
        });
        walk(&mut buffer, 0, 0, 3, TRUNCATED);
        add(&mut buffer, 0, 7, 8, TRUNCATED);
        let mut expected = Vec::new();
        for (from, goals) in [0.0, 1.0, 2.0].into_iter().zip(goals).chain([(7.0, &[8.0][..])]) {
            let to = from + 1.0;
            expected.extend(goals.iter().map(|&g| vec![from, g, to, g, 100.0 * to + g]));
        }
        let seen = distinct(&mut buffer, |s, row| {
            let [obs, next] = [&s.obs, &s.next_obs].map(|batch| batch.row(row).planes().floats);
            [obs, next, &[s.rewards[row]]].concat()
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn sampling_too_early_says_why() {
    for kind in KINDS {
        let mut buffer = buffer(200, kind, |_| {});
        let mut samples = buffer.samples(1);
        assert_says(buffer.sample(1.0, &mut samples), "the buffer is empty");
        walk(&mut buffer, 0, 0, 100, None);
        assert_eq!(buffer.can_sample(), matches!(kind, Uniform | Prioritized));
        if !buffer.can_sample() {
            assert_says(buffer.sample(1.0, &mut samples), "none has ended in the 100 steps");
            walk(&mut buffer, 0, 100, 104, TRUNCATED);
            assert!(buffer.can_sample());
            walk(&mut buffer, 0, 0, 201, TRUNCATED);
            assert_says(buffer.sample(1.0, &mut samples), "room of 200 steps");
        }
    }
}

#[test]
fn a_saved_buffer_keeps_its_kind_capacity_priorities_and_episode_ends() {
    for kind in KINDS {
        let mut buffer = buffer(9, kind, |_| {});
        walk(&mut buffer, 0, 0, 2, TERMINATED);
        walk(&mut buffer, 0, 10, 13, TRUNCATED);
        walk(&mut buffer, 0, 20, 21, None);
        if kind.is_prioritized() {
            prioritize(&mut buffer, &[(0, 4.0)]);
        }
        let (_, mut loaded) = round_trip(&buffer);
        assert_eq!((loaded.config().kind, loaded.config().capacity), (kind, 9));
        assert_eq!(episodes(&loaded), [(2, TERMINATED), (3, TRUNCATED), (1, None)]);
        assert_eq!(weights(&mut loaded)[0], (0.0, if kind.is_prioritized() { 0.25 } else { 1.0 }));
    }
}

#[test]
fn an_open_episode_never_merges_with_the_next() {
    for kind in KINDS {
        let mut buffer = buffer(20, kind, |_| {});
        walk(&mut buffer, 0, 0, 3, None);
        let (_, mut loaded) = round_trip(&buffer);
        walk(&mut loaded, 0, 0, 7, TERMINATED);
        assert_eq!(episodes(&loaded), [(3, TRUNCATED), (7, TERMINATED)]);
    }
}

#[test]
fn dict_and_flat_batches_are_normalised_with_todays_statistics() {
    let cases = KINDS.into_iter().flat_map(|kind| [(kind, goals()), (kind, scalar())]);
    for (kind, layout) in cases.filter(|case| *case != (Hindsight, scalar())) {
        let mut config = ReplayConfig::new(4, kind);
        config.n_sampled_goal = 0;
        let mut buffer = ReplayBuffer::new(&layout, &layout, &config).unwrap();
        buffer.set_goal(std::sync::Arc::new(Telltale));
        let width = layout.widths().floats;
        let five = floats(&layout, &vec![5.0; width]);
        let obs = five.row(0);
        let step = Transition { obs, action: obs, reward: 0.0, next_obs: obs, ending: TRUNCATED };
        buffer.add(0, step).unwrap();
        for (mean, expected) in [(1.0, 2.0), (3.0, 1.0)] {
            let samples = draw_through(&mut buffer, &normalizing(&layout, 1, mean));
            assert_eq!(samples.obs.planes().floats, vec![expected; width]);
            assert_eq!(samples.next_obs, samples.obs);
        }
    }
}

#[test]
fn a_view_makes_images_channels_first() {
    for (shape, expected) in [([1, 2, 3], [0, 1, 2, 3, 4, 5]), ([2, 1, 3], [0, 3, 1, 4, 2, 5])] {
        let layout = Layout::new(&Space::bytes(&shape)).unwrap();
        let mut buffer =
            ReplayBuffer::new(&layout, &layout, &ReplayConfig::new(1, Uniform)).unwrap();
        let mut image = Batch::new(&layout, 1);
        image.planes_mut().bytes.copy_from_slice(&[0, 1, 2, 3, 4, 5]);
        let obs = image.row(0);
        let step = Transition { obs, action: obs, reward: 0.0, next_obs: obs, ending: None };
        buffer.add(0, step).unwrap();
        let samples = draw_through(&mut buffer, &Preparer::new(&layout, 1).unwrap());
        assert_eq!(samples.obs.planes().bytes, expected);
    }
}

#[test]
fn a_buffer_too_large_for_memory_is_refused_with_its_size() {
    let frames = Layout::new(&Space::bytes(&[3, 960, 720])).unwrap();
    for kind in KINDS {
        let refusal = ReplayBuffer::new(&frames, &scalar(), &ReplayConfig::new(1_000_000, kind));
        let message = refusal.unwrap_err().to_string();
        let bytes = message.split(" bytes").next().unwrap().rsplit(' ').next().unwrap();
        assert!((2.0736e12..2.2e12).contains(&bytes.parse::<f64>().unwrap()), "{message}");
    }
}

#[test]
fn sequences_start_wherever_they_fit_and_short_episodes_are_padded() {
    for kind in [Episodic, PrioritizedEpisodic] {
        let mut buffer = buffer(9, kind, |_| {});
        walk(&mut buffer, 0, 1, 5, TERMINATED);
        walk(&mut buffer, 0, 8, 9, TRUNCATED);
        let mut out = Sequences::new(&goals(), &scalar());
        buffer.sample_sequences(100, 3, 1.0, &mut out).unwrap();
        let mut seen: Vec<_> =
            out.actions.planes().floats.chunks(3).zip(out.mask.chunks(3)).collect();
        seen.sort_by(|a, b| a.partial_cmp(b).unwrap());
        seen.dedup();
        let expected: [(&[f32], &[f32]); 3] = [
            (&[1.0, 2.0, 3.0], &[1.0; 3]),
            (&[2.0, 3.0, 4.0], &[1.0; 3]),
            (&[8.0, 0.0, 0.0], &[1.0, 0.0, 0.0]),
        ];
        assert_eq!(seen, expected);
    }
}

#[test]
fn regrouping_keeps_transitions_and_priorities() {
    for kind in KINDS {
        for (before, after) in [(1, 3), (3, 1), (2, 2), (2, 11)] {
            let mut buffer = buffer(11, kind, |config| config.n_envs = before);
            let (mut expected, share) = (Vec::new(), 11 / before as u16);
            for (env, start) in (0..before).zip([0, 20, 40]) {
                walk(&mut buffer, env, start, start + share, TERMINATED);
                expected.extend((start..start + share).map(f32::from).map(|x| {
                    let last = x + 1.0 == f32::from(start + share);
                    [x, x + 1.0, if last { 0.0 } else { 0.5 }, x + 1.0]
                }));
            }
            if kind.is_prioritized() {
                prioritize(&mut buffer, &[(1, 2.0)]);
            }
            let mut regrouped = crate::common::regrouped(&buffer, after).unwrap();
            assert_eq!((regrouped.config().n_envs, regrouped.config().capacity), (after, 11));
            assert_eq!(transitions(&mut regrouped), expected);
            assert_eq!(weights(&mut regrouped), weights(&mut buffer));
        }
    }
}
