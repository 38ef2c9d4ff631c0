use tolman_buffers::{ReplayBuffer, ReplayKind, Samples, Traces, View};
use tolman_spaces::transform::Preparer;

use crate::common::{TERMINATED, TRUNCATED, assert_says, buffer, first, goals, scalar, walk};

fn draw(
    buffer: &mut ReplayBuffer,
    count: usize,
    length: usize,
    burn_in: usize,
) -> tolman_buffers::Result<(Samples, Traces)> {
    let preparer = Preparer::new(&goals(), 1).unwrap();
    let mut steps = Samples::new(preparer.layout(), &scalar(), 1)?;
    let mut traces = Traces::new(preparer.layout(), count, length, burn_in)?;
    buffer.sample_traces(1.0, View::new(&preparer, &|reward| reward), &mut steps, &mut traces)?;
    Ok((steps, traces))
}

#[test]
fn a_trace_holds_its_lead_in_its_steps_and_what_they_bootstrap_from() {
    let mut buffer =
        buffer(100, ReplayKind::Episodic, |config| (config.n_envs, config.n_steps) = (2, 2));
    walk(&mut buffer, 0, 10, 19, TERMINATED);
    walk(&mut buffer, 1, 30, 32, TRUNCATED);
    walk(&mut buffer, 1, 50, 55, None);
    let (steps, traces) = draw(&mut buffer, 200, 3, 2).unwrap();

    let (mut lead_in_rows, mut rows, mut step) = (0.., 0.., 0);
    for (&lead_in, &length) in traces.lead_in_lengths.iter().zip(&traces.lengths) {
        let lead_in: Vec<_> = (&mut lead_in_rows)
            .take(lead_in)
            .map(|row| first(&traces.lead_in, row) as u16)
            .collect();
        let seen: Vec<_> =
            (&mut rows).take(length).map(|row| first(&traces.obs, row) as u16).collect();
        let (start, end, taken) = if seen[0] < 30 { (10, 19, 3) } else { (30, 32, 2) };
        assert_eq!(lead_in, Vec::from_iter(start.max(seen[0] - 2)..seen[0]));
        assert_eq!(seen, Vec::from_iter(seen[0]..=end.min(seen[0] + taken + 1)));
        for from in seen[0]..seen[0] + taken {
            let around =
                [traces.rows[step], traces.next_rows[step]].map(|row| first(&traces.obs, row));
            assert_eq!(around, [from, end.min(from + 2)].map(f32::from));
            assert_eq!(around, [first(&steps.actions, step), first(&steps.next_obs, step)]);
            step += 1;
        }
    }
    assert_eq!((step, rows.start), (steps.rewards.len(), traces.obs.rows()));
}

#[test]
fn the_ends_of_a_long_episode_are_drawn_as_often_as_its_middle() {
    let mut buffer = buffer(100, ReplayKind::Episodic, |_| {});
    walk(&mut buffer, 0, 0, 16, TERMINATED);
    let (steps, _) = draw(&mut buffer, 20_000, 5, 0).unwrap();
    for step in [0.0, 8.0, 15.0] {
        let count = steps.actions.planes().floats.iter().filter(|&&from| from == step).count();
        // Five of the twenty places for a run, within four standard deviations.
        assert!(count.abs_diff(5000) < 250, "step {step} was drawn {count} times");
    }
}

#[test]
fn the_middle_of_a_short_episode_is_drawn_more_often() {
    let mut buffer = buffer(100, ReplayKind::Episodic, |_| {});
    walk(&mut buffer, 0, 0, 20, TERMINATED);
    let (steps, _) = draw(&mut buffer, 3500, 16, 0).unwrap();
    for (step, expected) in [(0.0, 1600), (10.0, 3500), (19.0, 1600)] {
        let count = steps.actions.planes().floats.iter().filter(|&&from| from == step).count();
        assert!(count.abs_diff(expected) < 120, "step {step} was drawn {count} times");
    }
}

#[test]
fn traces_need_an_episodic_buffer() {
    let mut buffer = buffer(100, ReplayKind::Uniform, |_| {});
    walk(&mut buffer, 0, 0, 5, TERMINATED);
    assert_says(draw(&mut buffer, 1, 1, 0), "episodic");
}

#[test]
fn the_latest_traces_part_at_an_episodes_end_and_take_open_episodes() {
    let mut buffer = buffer(10, ReplayKind::Episodic, |config| config.n_envs = 2);
    walk(&mut buffer, 0, 10, 19, None);
    walk(&mut buffer, 1, 30, 33, TERMINATED);
    walk(&mut buffer, 1, 50, 51, None);
    let preparer = Preparer::new(&goals(), 1).unwrap();
    let mut steps = Samples::empty(preparer.layout(), &scalar());
    let mut traces = Traces::new(preparer.layout(), 1, 3, 4).unwrap();
    buffer.latest_traces(View::new(&preparer, &|own| own), &mut steps, &mut traces).unwrap();

    let all = |batch: &tolman_spaces::Batch| {
        Vec::from_iter((0..batch.rows()).map(|row| first(batch, row)))
    };
    assert_eq!(all(&steps.obs), [16.0, 17.0, 18.0, 50.0, 31.0, 32.0]);
    assert_eq!(traces.lengths, [4, 2, 3]);
    // The first environment's steps before 14 have been overwritten.
    assert_eq!(all(&traces.lead_in), [14.0, 15.0, 30.0]);
}
