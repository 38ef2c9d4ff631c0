use serde::{Deserialize, Serialize};
use tolman_env::Ending::{self, Terminated, Truncated};
use tolman_env::spaces::transform::{Preparer, RunningMoments};
use tolman_env::{
    Batch, Error, Monitor, Normalize, Pipeline, PipelineState, Space, VecStep, decode_state,
    encode_state,
};

use crate::support::{assert_close, assert_mentions, layout};

const NAN: f32 = f32::NAN;

/// One environment's part of a step, with one real for its observation.
#[derive(Clone, Copy)]
enum Row {
    /// The observation and the reward.
    Go(f32, f64),
    /// The last observation, the reward, the ending and the next episode's first observation.
    End(f32, f64, Ending, f32),
    /// A filler step: the first observation, and rubbish in all else.
    Filler(f32),
}
use Row::{End, Filler, Go};

fn outcome(pipeline: &Pipeline, rows: &[Row]) -> VecStep {
    let mut step = VecStep::new(pipeline.preparer().raw_layout(), rows.len());
    for (env, &row) in rows.iter().enumerate() {
        let (last, reward, ending, next) = match row {
            Go(next, reward) => (NAN, reward, None, next),
            End(last, reward, ending, next) => (last, reward, Some(ending), next),
            Filler(next) => (NAN, f64::NAN, Some(Terminated), next),
        };
        step.obs.planes_mut().floats[env] = next;
        step.final_obs.planes_mut().floats[env] = last;
        (step.rewards[env], step.endings[env]) = (reward, ending);
        step.filler[env] = matches!(row, Filler(_));
    }
    step
}

fn advance(pipeline: &mut Pipeline, rows: &[Row]) {
    pipeline.advance(&outcome(pipeline, rows)).unwrap();
}

fn start(pipeline: &mut Pipeline, first: &[f32]) {
    let mut obs = Batch::new(pipeline.preparer().raw_layout(), first.len());
    obs.planes_mut().floats.copy_from_slice(first);
    pipeline.start(&obs).unwrap();
}

fn scalar() -> Space {
    Space::unbounded(&[1])
}

fn dict() -> Space {
    Space::dict([("arm", Space::dict([("angle", scalar())])), ("mode", Space::discrete(2))])
}

/// With a discount of 0.5.
fn normalize(obs: bool, reward: bool) -> Normalize {
    let mut normalize = Normalize::new(obs, reward);
    normalize.gamma = Some(0.5);
    normalize
}

/// A pipeline whose environments have all started at 0.
fn started(space: Space, n_envs: usize, normalize: Normalize, frame_stack: usize) -> Pipeline {
    let mut pipeline = Pipeline::new(&layout(space), n_envs, &normalize, frame_stack).unwrap();
    start(&mut pipeline, &vec![0.0; n_envs]);
    pipeline
}

fn saved(pipeline: &Pipeline) -> Vec<u8> {
    encode_state(pipeline.state()).unwrap().unwrap()
}

fn reloaded(pipeline: &Pipeline) -> PipelineState {
    decode_state(&saved(pipeline)).unwrap()
}

/// Freezes the observation's statistics at mean 1 and variance 4, by editing the saved state.
fn freeze(pipeline: &mut Pipeline) {
    #[derive(Serialize, Deserialize)]
    struct State {
        preparer: Preparer,
        obs: Batch,
        monitor: Monitor,
    }
    let mut state: State = decode_state(&saved(pipeline)).unwrap();
    state.preparer.normalizer_mut().unwrap().columns[0] =
        Some(RunningMoments { mean: 1.0, variance: 4.0, count: 1.0 });
    pipeline.restore(decode_state(&encode_state(&state).unwrap().unwrap()).unwrap()).unwrap();
    pipeline.set_frozen(true);
}

fn obs_moments(pipeline: &Pipeline) -> RunningMoments {
    pipeline.preparer().normalizer().unwrap().columns[0].unwrap()
}

/// The moments must be those of the samples and of a standard normal with weight 1e-4.
#[track_caller]
fn assert_moments(moments: RunningMoments, samples: &[f64]) {
    let count = samples.len() as f64 + 1e-4;
    let mean = samples.iter().sum::<f64>() / count;
    let square = (samples.iter().map(|x| x * x).sum::<f64>() + 1e-4) / count;
    let actual = [moments.count, moments.mean, moments.variance];
    assert_close(&actual, &[count, mean, square - mean * mean]);
}

/// The environment, total reward and length of each episode just finished.
fn finished(pipeline: &Pipeline) -> Vec<(usize, f64, u64)> {
    pipeline.finished_episodes().iter().map(|e| (e.env, e.total_reward, e.length)).collect()
}

#[test]
fn the_final_observation_is_not_the_next_episodes_first() {
    let mut pipeline = started(scalar(), 1, Normalize::default(), 1);
    advance(&mut pipeline, &[Go(1.0, 0.0)]);
    advance(&mut pipeline, &[End(2.0, 50.0, Truncated, 100.0)]);
    assert_eq!(pipeline.final_obs().planes().floats, [2.0]);
    assert_eq!(pipeline.obs().planes().floats, [100.0]);
    assert_eq!(pipeline.rewards(), [50.0]);
}

#[test]
fn the_final_observation_is_normalised_and_stacked() {
    for (normalised, frame_stack, last, next) in [
        (true, 1, &[1.0][..], &[3.0][..]),
        (false, 2, &[2.0, 3.0], &[0.0, 7.0]),
        (true, 2, &[0.5, 1.0], &[0.0, 3.0]),
    ] {
        for ending in [Terminated, Truncated] {
            let mut pipeline = started(scalar(), 1, normalize(normalised, false), frame_stack);
            if normalised {
                freeze(&mut pipeline);
            }
            for row in [Go(1.0, 0.0), Go(2.0, 0.0), End(3.0, 0.0, ending, 7.0)] {
                advance(&mut pipeline, &[row]);
            }
            assert_close(pipeline.final_obs().planes().floats, last);
            assert_close(pipeline.obs().planes().floats, next);
        }
    }
}

#[test]
fn an_ending_clears_only_its_own_stack() {
    let mut pipeline = started(scalar(), 2, Normalize::default(), 3);
    advance(&mut pipeline, &[Go(1.0, 0.0), Go(4.0, 0.0)]);
    advance(&mut pipeline, &[Go(2.0, 0.0), End(5.0, 0.0, Terminated, 9.0)]);
    assert_eq!(pipeline.obs().planes().floats, [0.0, 1.0, 2.0, 0.0, 0.0, 9.0]);
    assert_eq!(pipeline.final_obs().row(1).planes().floats, [0.0, 4.0, 5.0]);
}

#[test]
fn a_dict_is_normalised_like_a_flat_box_but_its_choices_are_not() {
    let mut pipeline = started(dict(), 1, normalize(true, false), 1);
    freeze(&mut pipeline);
    advance(&mut pipeline, &[End(3.0, 0.0, Truncated, 5.0)]);
    assert_close(pipeline.obs().planes().floats, &[2.0, 1.0, 0.0]);
    assert_close(pipeline.final_obs().planes().floats, &[1.0, 1.0, 0.0]);
}

#[test]
fn a_discretes_start_is_honoured() {
    let space = Space::tuple([scalar(), Space::discrete_from(-1, 3)]);
    let mut pipeline = started(space, 1, Normalize::default(), 1);
    assert_eq!(pipeline.obs().planes().floats[1..], [0.0, 1.0, 0.0]);
    let mut step = outcome(&pipeline, &[Go(0.0, 0.0)]);
    step.obs.planes_mut().ints[0] = 2;
    assert_mentions(pipeline.advance(&step).unwrap_err(), &["environment 0", "`1` is 2"]);
}

#[test]
fn image_axes_are_never_swapped() {
    let raw = layout(Space::bytes(&[2, 5, 3]));
    let mut pipeline = Pipeline::new(&raw, 1, &Normalize::default(), 1).unwrap();
    let mut step = VecStep::new(&raw, 1);
    pipeline.start(&step.obs).unwrap();
    step.endings[0] = Some(Truncated);
    for batch in [&mut step.obs, &mut step.final_obs] {
        batch.planes_mut().bytes.iter_mut().zip(0..).for_each(|(byte, index)| *byte = index);
    }
    pipeline.advance(&step).unwrap();
    for batch in [pipeline.obs(), pipeline.final_obs()] {
        let image = batch.row(0).array::<u8>().unwrap();
        assert_eq!(image.shape(), [3, 2, 5]);
        // Pixels [1, 4, 2] and [0, 3, 1] of the original.
        assert_eq!([image[[2, 1, 4]], image[[1, 0, 3]]], [29, 10]);
    }
}

#[test]
fn running_returns_update_once_per_step_even_with_dict_observations() {
    for space in [scalar(), dict()] {
        let mut pipeline = started(space, 1, normalize(false, true), 1);
        let rows = [Go(5.0, 1.0), End(5.0, 1.0, Terminated, 5.0), Go(5.0, 1.0)];
        for (index, row) in rows.into_iter().enumerate() {
            advance(&mut pipeline, &[row]);
            assert_moments(pipeline.return_moments().unwrap(), &[1.0, 1.5, 1.0][..=index]);
            assert_eq!(pipeline.obs().planes().floats[0], 5.0);
        }
    }
}

#[test]
fn a_filler_step_is_never_counted() {
    let mut pipeline = started(scalar(), 2, normalize(true, true), 1);
    // A vector that restarts late shows the last observation in place of a first one.
    advance(&mut pipeline, &[Go(1.0, 1.0), End(2.0, 4.0, Truncated, 2.0)]);
    advance(&mut pipeline, &[Go(3.0, 1.0), Filler(50.0)]);
    assert_eq!((finished(&pipeline), pipeline.rewards()[1]), (vec![], 0.0));
    advance(&mut pipeline, &[End(4.0, 1.0, Terminated, 4.0), End(5.0, 8.0, Terminated, 5.0)]);
    assert_eq!(finished(&pipeline), [(0, 3.0, 3), (1, 8.0, 1)]);
    advance(&mut pipeline, &[Filler(60.0), Filler(70.0)]);

    assert_moments(obs_moments(&pipeline), &[0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_moments(pipeline.return_moments().unwrap(), &[1.0, 4.0, 1.5, 1.75, 8.0]);
}

#[test]
fn a_filler_step_starts_the_stack() {
    let mut pipeline = started(scalar(), 1, Normalize::default(), 2);
    advance(&mut pipeline, &[End(3.0, 0.0, Terminated, 3.0)]);
    advance(&mut pipeline, &[Filler(7.0)]);
    assert_eq!(pipeline.obs().planes().floats, [0.0, 7.0]);
}

#[test]
fn a_nan_names_its_source_and_changes_nothing() {
    let mut pipeline = started(dict(), 2, normalize(true, true), 2);
    advance(&mut pipeline, &[End(1.0, 1.0, Truncated, 2.0), Go(3.0, 2.0)]);
    let everything =
        |p: &Pipeline| (saved(p), p.final_obs().clone(), p.rewards().to_vec(), finished(p));
    let before = everything(&pipeline);
    for (row, parts) in [
        (Go(NAN, 0.0), ["`arm.angle`", "NaN"]),
        (Go(f32::INFINITY, 0.0), ["`arm.angle`", "inf"]),
        (End(NAN, 0.0, Terminated, 0.0), ["`arm.angle`", "NaN"]),
        (Filler(NAN), ["`arm.angle`", "NaN"]),
        (Go(0.0, f64::NAN), ["reward", "NaN"]),
        (Go(0.0, 1e300), ["reward", "1e300"]),
    ] {
        let step = outcome(&pipeline, &[End(8.0, 8.0, Terminated, 9.0), row]);
        assert_mentions(
            pipeline.advance(&step).unwrap_err(),
            &["environment 1", parts[0], parts[1]],
        );
        assert_eq!(everything(&pipeline), before);
    }
    let first = outcome(&pipeline, &[Go(1.0, 0.0), Go(NAN, 0.0)]).obs;
    assert_mentions(pipeline.start(&first).unwrap_err(), &["environment 1", "`arm.angle`"]);
    assert_eq!(everything(&pipeline), before);
}

#[test]
fn the_monitor_reports_raw_rewards() {
    let mut pipeline = started(scalar(), 1, normalize(true, true), 1);
    for row in [Go(1.0, 100.0), Go(2.0, 100.0), End(3.0, 100.0, Truncated, 0.0)] {
        assert_eq!(finished(&pipeline), []);
        advance(&mut pipeline, &[row]);
        assert!(pipeline.rewards()[0] <= 10.0);
    }
    assert_eq!(finished(&pipeline), [(0, 300.0, 3)]);
}

#[test]
fn frozen_statistics_stay_until_thawed() {
    let mut pipeline = started(scalar(), 1, normalize(true, true), 1);
    pipeline.set_frozen(true);
    start(&mut pipeline, &[4.0]);
    advance(&mut pipeline, &[End(5.0, 5.0, Terminated, 5.0)]);
    pipeline.set_frozen(false);
    advance(&mut pipeline, &[Go(2.0, 3.0)]);
    assert_moments(obs_moments(&pipeline), &[0.0, 2.0]);
    assert_moments(pipeline.return_moments().unwrap(), &[3.0]);
}

#[test]
fn a_return_never_crosses_an_ending_that_came_while_frozen() {
    let mut pipeline = started(scalar(), 1, normalize(false, true), 1);
    advance(&mut pipeline, &[Go(0.0, 8.0)]);
    pipeline.set_frozen(true);
    advance(&mut pipeline, &[End(0.0, 0.0, Terminated, 0.0)]);
    pipeline.set_frozen(false);
    advance(&mut pipeline, &[Go(0.0, 1.0)]);
    assert_moments(pipeline.return_moments().unwrap(), &[8.0, 1.0]);
}

#[test]
fn starting_again_drops_the_open_episode() {
    let mut pipeline = started(scalar(), 1, normalize(false, true), 2);
    advance(&mut pipeline, &[Go(1.0, 8.0)]);
    start(&mut pipeline, &[5.0]);
    assert_eq!(pipeline.obs().planes().floats, [0.0, 5.0]);
    advance(&mut pipeline, &[End(6.0, 1.0, Terminated, 0.0)]);
    assert_eq!(finished(&pipeline), [(0, 1.0, 1)]);
    assert_moments(pipeline.return_moments().unwrap(), &[8.0, 1.0]);
}

#[test]
fn a_restored_pipeline_continues_exactly() {
    let new = || started(dict(), 2, normalize(true, true), 3);
    let (mut original, mut restored) = (new(), new());
    advance(&mut original, &[Go(1.0, 1.0), End(2.0, 2.0, Truncated, 3.0)]);
    restored.restore(reloaded(&original)).unwrap();
    assert_eq!(restored.obs(), original.obs());
    for pipeline in [&mut original, &mut restored] {
        advance(pipeline, &[End(4.0, 5.0, Terminated, 6.0), Go(7.0, 8.0)]);
    }
    assert_eq!(finished(&restored), [(0, 6.0, 2)]);
    assert_eq!(restored.final_obs().row(0).planes(), original.final_obs().row(0).planes());
    assert_eq!((saved(&restored), restored.rewards()), (saved(&original), original.rewards()));
}

#[test]
fn with_another_n_envs_only_the_statistics_are_restored() {
    let mut one = started(scalar(), 1, normalize(true, true), 1);
    advance(&mut one, &[Go(6.0, 8.0)]);
    let mut three = started(scalar(), 3, normalize(true, true), 1);
    three.restore(reloaded(&one)).unwrap();
    start(&mut three, &[1.0, 2.0, 3.0]);
    advance(&mut three, &[End(0.0, 1.0, Terminated, 4.0), Go(5.0, 2.0), Go(7.0, 3.0)]);
    assert_eq!(finished(&three), [(0, 1.0, 1)]);
    assert_moments(obs_moments(&three), &[0.0, 6.0, 1.0, 2.0, 3.0, 4.0, 5.0, 7.0]);
    assert_moments(three.return_moments().unwrap(), &[8.0, 1.0, 2.0, 3.0]);
}

#[test]
fn a_state_with_other_settings_is_refused() {
    let mut pipeline = started(scalar(), 1, normalize(true, true), 1);
    let before = saved(&pipeline);
    for other in [
        started(dict(), 1, normalize(true, true), 1),
        started(scalar(), 1, normalize(false, true), 1),
        started(scalar(), 1, normalize(true, false), 1),
        started(scalar(), 1, normalize(true, true), 2),
    ] {
        assert!(pipeline.restore(reloaded(&other)).is_err());
        assert_eq!(saved(&pipeline), before);
    }
}

#[test]
fn unusable_settings_and_steps_are_refused() {
    let refusal = |space, n_envs, normalize, frame_stack| {
        Pipeline::new(&layout(space), n_envs, &normalize, frame_stack).unwrap_err()
    };
    let both = normalize(true, true);
    let (mut no_clip, mut steep) = (both, both);
    (no_clip.clip_obs, steep.gamma) = (f64::NAN, Some(1.5));
    assert_mentions(refusal(scalar(), 0, both, 1), &["n_envs is 0"]);
    assert_mentions(refusal(scalar(), 1, both, 0), &["frame_stack is 0"]);
    assert_mentions(refusal(scalar(), 1, no_clip, 1), &["clip_obs is NaN"]);
    assert_mentions(refusal(scalar(), 1, steep, 1), &["gamma is 1.5"]);
    assert_mentions(refusal(Space::discrete(2), 1, both, 1), &["cannot normalise"]);

    let mut pipeline = started(scalar(), 2, both, 1);
    let short = outcome(&pipeline, &[Go(0.0, 0.0)]);
    assert!(matches!(pipeline.advance(&short), Err(Error::Setting(_))));
}
