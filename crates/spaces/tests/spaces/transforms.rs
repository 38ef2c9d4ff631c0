use tolman_spaces::transform::{Preparer, RunningMoments, from_unit, to_unit};
use tolman_spaces::{Batch, Space};

use crate::values::batch;

/// The prepared observation after the rows of `raw`, as one episode.
fn prepare(preparer: &Preparer, raw: &Batch) -> Batch {
    let mut frame = Batch::new(preparer.frame_layout(), 1);
    let mut prepared = Batch::new(preparer.layout(), 1);
    for row in 0..raw.rows() {
        preparer.encode(raw.row(row), frame.row_mut(0)).unwrap();
        preparer.push(frame.row_mut(0), row == 0, prepared.row_mut(0));
    }
    prepared
}

#[test]
fn image_axes_are_never_swapped() {
    let mut raw = batch(&Space::bytes(&[2, 5, 3]), 2);
    raw.row_mut(1).get_mut::<u8>().unwrap()[(5 + 4) * 3 + 2] = 9;
    for (depth, channel) in [(1, 2), (2, 5)] {
        let prepared = prepare(&Preparer::new(raw.layout(), depth).unwrap(), &raw);
        let image = prepared.row(0).array::<u8>().unwrap();
        assert_eq!(image.shape(), [3 * depth, 2, 5]);
        assert_eq!((image[[channel, 1, 4]], image.sum()), (9, 9));
    }
    let channels_first = batch(&Space::bytes(&[3, 8, 6]), 1);
    assert_eq!(
        Preparer::new(channels_first.layout(), 1).unwrap().layout(),
        channels_first.layout()
    );
}

#[test]
fn frames_stack_on_the_last_axis_behind_zeros() {
    let mut raw = batch(&Space::unbounded(&[2, 1]), 2);
    raw.planes_mut().floats.copy_from_slice(&[1.0, 2.0, 3.0, 4.0]);
    let prepared = prepare(&Preparer::new(raw.layout(), 3).unwrap(), &raw);
    assert_eq!(prepared.planes().floats, [0.0, 1.0, 3.0, 0.0, 2.0, 4.0]);
}

#[test]
fn only_boxes_are_normalised_and_results_are_clipped() {
    let space = Space::dict([("a", Space::discrete(2)), ("b", Space::integers(&[2], 0, 1000))]);
    let mut raw = batch(&space, 1);
    raw.planes_mut().ints.copy_from_slice(&[1, 5, 1000]);
    let mut preparer = Preparer::new(raw.layout(), 1).unwrap().normalizing(10.0, 0.0).unwrap();
    for moments in preparer.normalizer_mut().unwrap().columns.iter_mut().flatten() {
        (moments.mean, moments.variance) = (1.0, 4.0);
    }
    assert_eq!(prepare(&preparer, &raw).planes().floats, [0.0, 1.0, 2.0, 10.0]);

    let choices = Preparer::new(batch(&Space::discrete(2), 1).layout(), 1).unwrap();
    assert!(choices.normalizing(10.0, 0.0).unwrap_err().to_string().contains("Discrete(2)"));
}

#[test]
fn running_moments_match_the_whole_sample() {
    let mut moments = RunningMoments { count: 0.0, ..RunningMoments::default() };
    for part in [&[2.0][..], &[], &[4.0, 4.0, 4.0], &[5.0, 5.0, 7.0, 9.0]] {
        moments.update(part.iter().copied());
    }
    assert!((moments.mean - 5.0).abs() < 1e-12 && (moments.variance - 4.0).abs() < 1e-12);
}

#[test]
fn rescaling_maps_both_ways_and_survives_equal_bounds() {
    assert_eq!((from_unit(-0.5, (0.0, 10.0)), to_unit(7.5, (0.0, 10.0))), (2.5, 0.5));
    assert_eq!((from_unit(0.3, (3.0, 3.0)), to_unit(3.0, (3.0, 3.0))), (3.0, 0.0));
}

#[test]
fn unsound_statistics_are_refused_when_given_and_when_loaded() {
    let plain = Preparer::new(batch(&Space::unbounded(&[1]), 1).layout(), 1).unwrap();
    let (sound, normalizing) =
        (RunningMoments::default(), plain.clone().normalizing(10.0, 0.0).unwrap());
    for columns in [
        vec![],
        vec![Some(RunningMoments { variance: -1.0, ..sound })],
        vec![Some(RunningMoments { variance: f64::NAN, ..sound })],
        vec![Some(RunningMoments { mean: f64::INFINITY, ..sound })],
        vec![Some(RunningMoments { count: -1.0, ..sound })],
    ] {
        let mut preparer = normalizing.clone();
        assert!(preparer.clone().with_columns(columns.clone()).is_err());
        preparer.normalizer_mut().unwrap().columns = columns;
        let loaded =
            rmp_serde::from_slice::<Preparer>(&rmp_serde::to_vec_named(&preparer).unwrap());
        assert!(loaded.unwrap_err().to_string().contains("the normaliser must have"));
    }
    for (clip, epsilon) in [(0.0, 0.0), (f64::NAN, 0.0), (1.0, -1.0), (1.0, f64::NAN)] {
        assert!(plain.clone().normalizing(clip, epsilon).is_err());
    }
    assert!(plain.with_columns(vec![Some(sound)]).is_err());
}
