//! Data sets, and drawing from them.

use tolman_buffers::spaces::transform::Preparer;
use tolman_buffers::spaces::{Batch, Ending, Layout, Rng, Space};
use tolman_buffers::{
    Dataset, DatasetBuilder, ReplayBuffer, ReplayConfig, ReplayKind, Sampler, Samples, Traces, View,
};

fn layouts(bound: f32) -> [Layout; 2] {
    [Space::unbounded(&[1]), Space::uniform_box(&[1], -bound, bound)]
        .map(|space| Layout::new(&space).unwrap())
}

fn column(layout: &Layout, values: impl Iterator<Item = f32>) -> Batch {
    let values = Vec::from_iter(values);
    let mut batch = Batch::new(layout, values.len());
    batch.planes_mut().floats.copy_from_slice(&values);
    batch
}

/// Episode e sees 100 e + t at its step t, answers with that number, and earns 1. The even ones terminate.
fn counting(lengths: &[usize]) -> Dataset {
    let [obs, actions] = layouts(1000.0);
    let mut builder = DatasetBuilder::new(&obs, &actions, lengths.iter().sum()).unwrap();
    for (episode, &length) in lengths.iter().enumerate() {
        let seen = |count| (0..count).map(move |t| (100 * episode + t) as f32);
        let ending = [Ending::Terminated, Ending::Truncated][episode % 2];
        let (seen, taken) = (column(&obs, seen(length + 1)), column(&actions, seen(length)));
        builder.add_episode(&seen, &taken, &vec![1.0; length], ending).unwrap();
    }
    builder.finish().unwrap()
}

fn draw(sampler: &mut Sampler, count: usize, traces: Option<&mut Traces>) -> Samples {
    let [obs, actions] = layouts(1000.0);
    let (preparer, mut out) =
        (Preparer::new(&obs, 1).unwrap(), Samples::new(&obs, &actions, 1).unwrap());
    out.resize(0);
    let view = View::new(&preparer, &|reward| reward);
    sampler.append(count, &mut Rng::new(0), view, &mut out, traces).unwrap();
    out
}

#[test]
fn the_steps_of_the_chosen_episodes_are_drawn_evenly_with_their_returns_and_next_actions() {
    let mut config = ReplayConfig::new(1, ReplayKind::Uniform);
    (config.n_steps, config.gamma) = (2, 0.5);
    let mut sampler =
        Sampler::new(&counting(&[3, 9, 4, 2]), &config, |i| i != 1 && i != 2).unwrap();
    let drawn = draw(&mut sampler, 5000, None);
    let (next_actions, is_known) = sampler.next_actions(&drawn);

    // What was seen, the return, the discount, what was seen next, and whether that was answered.
    let expected = [
        [0.0, 1.5, 0.25, 2.0, 1.0],
        [1.0, 1.5, 0.0, 3.0, 0.0],
        [2.0, 1.0, 0.0, 3.0, 0.0],
        [300.0, 1.5, 0.25, 302.0, 0.0],
        [301.0, 1.0, 0.5, 302.0, 0.0],
    ];
    let mut counts = [0; 5];
    for (row, &is_known) in is_known.iter().enumerate() {
        let [obs, next_obs] = [&drawn.obs, &drawn.next_obs].map(|all| all.planes().floats[row]);
        let found = [obs, drawn.rewards[row], drawn.discounts[row], next_obs, is_known];
        counts[expected.iter().position(|own| *own == found).unwrap()] += 1;
        assert!(is_known == 0.0 || next_actions.planes().floats[row] == next_obs);
    }
    assert!(counts.iter().all(|count| (880..1120).contains(count)), "{counts:?}");
}

#[test]
fn traces_come_from_episodes_in_proportion_to_their_lengths() {
    let config = ReplayConfig::new(1, ReplayKind::Uniform);
    let mut sampler = Sampler::new(&counting(&[4, 36]), &config, |_| true).unwrap();
    let mut traces = Traces::new(&layouts(1.0)[0], 1, 3, 2).unwrap();
    let drawn = draw(&mut sampler, 2000, Some(&mut traces));
    let seen = traces.obs.planes().floats;
    assert_eq!(Vec::from_iter(traces.rows.iter().map(|&row| seen[row])), drawn.obs.planes().floats);
    assert!(seen.chunks(4).all(|run| run[3] - run[0] == 3.0));
    let of_first = seen.chunks(4).filter(|run| run[0] < 100.0).count();
    assert!((150..250).contains(&of_first), "{of_first}");
}

#[test]
fn a_file_keeps_the_checksum_and_other_episodes_have_another() {
    let (data, file) = (counting(&[3, 2]), tempfile::tempdir().unwrap());
    let path = file.path().join("episodes");
    data.save(&path).unwrap();
    let loaded = Dataset::from_buffer(ReplayBuffer::load(path).unwrap()).unwrap();
    assert_eq!(
        (loaded.checksum(), Vec::from_iter(loaded.returns())),
        (data.checksum(), vec![3.0, 2.0])
    );
    assert_ne!(counting(&[2, 3]).checksum(), data.checksum());
}

#[test]
fn an_action_outside_a_tasks_bounds_is_named() {
    let data = counting(&[3, 2]);
    let check = |bound| data.check_spaces(&layouts(bound)[0], &layouts(bound)[1]);
    check(101.0).unwrap();
    let refusal = check(100.5).unwrap_err().to_string();
    assert!(refusal.starts_with("episode 1, step 1: the action is out of bounds"), "{refusal}");
}
