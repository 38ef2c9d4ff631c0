use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_buffers::{Outcome, Rollout};
use tolman_spaces::{Batch, Ending, Layout, Space};

fn layout() -> Layout {
    Layout::new(&Space::unbounded(&[1])).unwrap()
}

fn obs(values: &[f32]) -> Batch {
    let mut batch = Batch::new(&layout(), values.len());
    batch.planes_mut().floats.copy_from_slice(values);
    batch
}

/// In these tests, an observation is its own value.
fn critic(obs: &Batch, _: &mut [f32], values: &mut Vec<f32>) {
    values.extend(obs.planes().floats);
}

fn push(rollout: &mut Rollout, seen: f32, outcome: Outcome, last: f32) {
    rollout.begin_step(&obs(&[seen]), &[0.0], [0.0]).unwrap();
    rollout.end_step(&obs(&[last]), [outcome]).unwrap();
}

fn step(ending: Option<Ending>) -> Outcome {
    Outcome::Step { reward: 1.0, ending }
}

fn two_steps() -> Rollout {
    Rollout::new(&layout(), 1, 2, 1).unwrap()
}

#[test]
fn advantages_bootstrap_from_the_state_after_the_last_step() {
    let mut rollout = two_steps();
    (0..2).for_each(|_| push(&mut rollout, 0.5, step(None), 9.0));
    rollout.estimate(&obs(&[2.0]), 0.5, 1.0, critic).unwrap();
    assert_eq!((rollout.returns(), rollout.advantages()), (&[2.0, 2.0][..], &[1.5, 1.5][..]));
}

#[test]
fn truncation_bootstraps_from_the_final_observation_and_termination_does_not() {
    for (ending, expected) in
        [(Some(Ending::Truncated), 2.0), (Ending::from_flags(true, true), 1.0)]
    {
        let mut rollout = two_steps();
        push(&mut rollout, 1.0, step(ending), 2.0);
        push(&mut rollout, 100.0, step(ending), 2.0);
        rollout.estimate(&obs(&[100.0]), 0.5, 1.0, critic).unwrap();
        assert_eq!(rollout.returns(), [expected; 2]);
    }
}

#[test]
fn a_cut_episode_never_merges_with_the_next() {
    let mut rollout = two_steps();
    push(&mut rollout, 1.0, step(None), 9.0);
    rollout.cut_episodes(&obs(&[2.0]), &[0]).unwrap();
    push(&mut rollout, 100.0, step(None), 9.0);
    rollout.estimate(&obs(&[4.0]), 0.5, 1.0, critic).unwrap();
    assert_eq!(rollout.returns(), [2.0, 3.0]);
}

#[test]
fn a_filler_step_is_not_learned_from() {
    let mut rollout = two_steps();
    push(&mut rollout, 1.0, step(Some(Ending::Terminated)), 2.0);
    push(&mut rollout, 2.0, Outcome::Filler, 2.0);
    assert_eq!(rollout.real_rows().collect::<Vec<_>>(), [0]);
}

#[test]
fn a_rollout_too_large_for_memory_is_refused_with_its_size() {
    let frames = Layout::new(&Space::bytes(&[3, 960, 720])).unwrap();
    let error = Rollout::new(&frames, 1, 1_000_000, 1).unwrap_err().to_string();
    assert!(error.contains("2073632000000 bytes"), "{error}");
    assert!(Rollout::new(&frames, 1, usize::MAX, usize::MAX).is_err());
}

/// A value, a reward, an ending and a final value.
type Event = (f32, f32, Option<Ending>, f32);

fn events() -> impl Strategy<Value = Vec<[Event; 3]>> {
    let ending = prop::sample::select(
        &[None, None, None, Some(Ending::Terminated), Some(Ending::Truncated)][..],
    );
    prop::collection::vec(
        prop::array::uniform3((-1f32..1.0, -1f32..1.0, ending, -1f32..1.0)),
        2..12,
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn advantages_are_discounted_sums_of_td_errors(events in events(), gamma in 0f32..=1.0, lambda in 0f32..=1.0) {
        let n_steps = events.len() - 1;
        let mut rollout = Rollout::new(&layout(), 1, n_steps, 3).unwrap();
        for row in &events[..n_steps] {
            rollout.begin_step(&obs(&row.map(|event| event.0)), &[0.0; 3], [0.0; 3]).unwrap();
            let outcomes = row.map(|(_, reward, ending, _)| Outcome::Step { reward, ending });
            rollout.end_step(&obs(&row.map(|event| event.3)), outcomes).unwrap();
        }
        rollout.estimate(&obs(&events[n_steps].map(|event| event.0)), gamma, lambda, critic).unwrap();

        prop_assert_eq!(rollout.real_rows().count(), 3 * n_steps);
        for row in rollout.real_rows() {
            let (first, env, mut expected) = (row / 3, row % 3, 0.0);
            for t in first..n_steps {
                let (value, reward, ending, last) = events[t][env];
                let next = match ending {
                    None => events[t + 1][env].0,
                    Some(Ending::Truncated) => last,
                    Some(Ending::Terminated) => 0.0,
                };
                expected += (gamma * lambda).powi((t - first) as i32) * (reward + gamma * next - value);
                if ending.is_some() {
                    break;
                }
            }
            prop_assert!((rollout.advantages()[row] - expected).abs() < 1e-5);
        }
    }
}

#[test]
fn memory_follows_each_episode_across_rollouts() {
    // It remembers the sum of the episode's observations, which is also the value.
    let summing = |obs: &Batch, memory: &mut [f32], values: &mut Vec<f32>| {
        memory.iter_mut().zip(obs.planes().floats).for_each(|(sum, seen)| *sum += seen);
        values.extend(&*memory);
    };
    let mut rollout = two_steps().with_memory(1).unwrap();
    let round = |rollout: &mut Rollout, [first, second]: [Option<Ending>; 2]| {
        push(rollout, 1.0, step(first), 10.0);
        push(rollout, 2.0, step(second), 10.0);
        rollout.estimate(&obs(&[4.0]), 1.0, 0.0, summing).unwrap();
        let result = ([0, 1].map(|row| rollout.memory(row)[0]), rollout.returns().to_vec());
        rollout.clear();
        result
    };
    assert_eq!(round(&mut rollout, [None, None]), ([0.0, 1.0], vec![4.0, 8.0]));
    assert_eq!(round(&mut rollout, [Some(Ending::Truncated), None]), ([3.0, 0.0], vec![15.0, 7.0]));
    assert_eq!(round(&mut rollout, [None, Some(Ending::Terminated)]), ([2.0, 3.0], vec![6.0, 1.0]));
    assert_eq!(round(&mut rollout, [None, None]).0, [0.0, 1.0]);
    rollout.cut_episodes(&obs(&[4.0]), &[0]).unwrap();
    assert_eq!(round(&mut rollout, [None, None]).0, [0.0, 1.0]);
}

/// The critic adds up what it has seen in the episode, so a step that it takes in twice would show.
#[test]
fn pauses_change_no_estimate_and_keep_the_action_that_waits() {
    let remembering = |obs: &Batch, memory: &mut [f32], values: &mut Vec<f32>| {
        memory.iter_mut().zip(obs.planes().floats).for_each(|(sum, seen)| *sum += seen);
        values.extend_from_slice(memory);
    };
    let steps = [(1.0, None), (2.0, Some(Ending::Truncated)), (3.0, None), (4.0, None)];
    let estimates = |pauses: [usize; 4]| {
        let length = 4 + pauses.iter().sum::<usize>();
        let mut rollout = Rollout::new(&layout(), 1, length, 1).unwrap().with_memory(1).unwrap();
        for ((seen, ending), pauses) in steps.into_iter().zip(pauses) {
            for attempt in 0..=pauses {
                let drawn = seen + attempt as f32 / 8.0;
                rollout.begin_step(&obs(&[seen]), &[drawn], [-drawn]).unwrap();
                let outcome = if attempt < pauses { Outcome::Paused } else { step(ending) };
                rollout.end_step(&obs(&[5.0]), [outcome]).unwrap();
            }
        }
        rollout.estimate(&obs(&[6.0]), 0.5, 1.0, remembering).unwrap();
        let of = |row: usize| {
            let drawn = [rollout.samples()[row], rollout.log_probs()[row]];
            (drawn, rollout.values()[row], rollout.returns()[row], rollout.starts_episode(row))
        };
        Vec::from_iter(rollout.real_rows().map(of))
    };
    // The episodes are cut where the critic's sums are 1 + 2 + 5 and 3 + 4 + 6.
    let expected = [
        ([1.0, -1.0], 1.0, 3.5, true),
        ([2.0, -2.0], 3.0, 5.0, false),
        ([3.0, -3.0], 3.0, 4.75, true),
        ([4.0, -4.0], 7.0, 7.5, false),
    ];
    for pauses in [[0, 0, 0, 0], [1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 0], [2, 1, 2, 1]] {
        assert_eq!(estimates(pauses), expected, "{pauses:?}");
    }
}

/// Three steps from the values 1, 2 and 4 to 8, with γ = 0.5, under policies with these ratios.
fn vtrace(ratios: [f32; 3], lambda: f32, limits: (f32, f32)) -> Rollout {
    let mut rollout = Rollout::new(&layout(), 1, 3, 1).unwrap();
    [1.0, 2.0, 4.0].into_iter().for_each(|seen| push(&mut rollout, seen, step(None), 9.0));
    rollout.evaluate(&obs(&[8.0]), critic).unwrap();
    rollout.estimate_by_vtrace((0.5, lambda), limits, ratios.map(f32::ln).into());
    rollout
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    let is_close = found.iter().zip(expected).all(|(one, other)| (one - other).abs() < 1e-5);
    assert!(is_close, "{found:?} is not {expected:?}");
}

/// The paper has vₛ = V + Σ γᵗ⁻ˢ (cₛ ⋯ cₜ₋₁) ρₜ δₜ, and the advantage ρₛ (r + γ vₛ₊₁ − V). Every δ here
/// is 1, the ρ are 2, 0.5 and 1.5, and the c are 1 and 0.5.
#[test]
fn vtrace_is_its_papers_sum() {
    let rollout = vtrace([3.0, 0.5, 1.5], 1.0, (2.0, 1.0));
    let v = [1.0 + 2.0 + 0.5 * 0.5 + 0.25 * 0.5 * 1.5, 2.0 + 0.5 + 0.5 * 0.5 * 1.5, 4.0 + 1.5];
    assert_close(rollout.returns(), &v);
    let advantages = [2.0 * (0.5 * v[1]), 0.5 * (0.5 * v[2] - 1.0), 1.5];
    assert_close(rollout.advantages(), &advantages);
    assert_close(rollout.estimated_log_probs(), &[3f32, 0.5, 1.5].map(f32::ln));
}

#[test]
fn on_policy_vtrace_is_the_n_step_return_or_gae() {
    let returns = [1.0 + 0.5 + 0.25 + 0.125 * 8.0, 1.0 + 0.5 + 0.25 * 8.0, 1.0 + 0.5 * 8.0];
    assert_close(vtrace([1.0; 3], 1.0, (1.0, 1.0)).returns(), &returns);
    assert_close(vtrace([1.0; 3], 0.5, (1.0, 1.0)).advantages(), &[1.0 + 0.25 + 0.0625, 1.25, 1.0]);
}

#[test]
fn vtrace_stops_at_an_episodes_end() {
    for (ending, first) in
        [(Ending::Truncated, 1.0 + 0.5 * (1.0 + 3.0 - 1.0)), (Ending::Terminated, 1.0)]
    {
        let mut rollout = two_steps();
        push(&mut rollout, 1.0, step(Some(ending)), 6.0);
        push(&mut rollout, 100.0, step(None), 9.0);
        rollout.evaluate(&obs(&[0.0]), critic).unwrap();
        rollout.estimate_by_vtrace((0.5, 1.0), (1.0, 1.0), vec![0.5f32.ln(); 2]);
        assert_close(rollout.returns(), &[first]);
    }
}
