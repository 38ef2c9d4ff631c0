use std::fs;
use std::sync::Arc;

use tolman_env::spaces::transform::Preparer;
use tolman_env::{Batch, Ending, Env, Layout, Picture, SerialVecEnv, Space, VecEnv, VecStep};
use tolman_plot::{GifEncoder, RecordOptions, Recorded, Result, record};
use tolman_policy::{Activation, Head, MlpSpec, Network, NetworkSpec, Origin, Policy};
use tolman_tasks::probes::Counter;
use tolman_train::{Evaluation, evaluate};

use crate::assert_mentions;

/// A vector that keeps a copy of each picture, and can have another rate or begin with a filler.
struct Watched {
    envs: SerialVecEnv<Box<dyn Env>>,
    pictures: std::sync::Mutex<Vec<Picture>>,
    rate: f64,
    filler: bool,
}

fn task(name: &str) -> Watched {
    let envs = SerialVecEnv::new(1, |_| tolman_tasks::make(name, &[]).unwrap()).unwrap();
    Watched { rate: envs.frames_per_second(), envs, pictures: Default::default(), filler: false }
}

impl VecEnv for Watched {
    fn n_envs(&self) -> usize {
        1
    }

    fn observation_layout(&self) -> &Layout {
        self.envs.observation_layout()
    }

    fn action_layout(&self) -> &Layout {
        self.envs.action_layout()
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> tolman_env::Result<()> {
        self.envs.reset(seed, obs)
    }

    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> tolman_env::Result<()> {
        if std::mem::take(&mut self.filler) {
            (step.filler[0], step.rewards[0]) = (true, 1e6);
            return Ok(());
        }
        self.envs.step(actions, step)
    }

    fn render(&self, env: usize) -> tolman_env::Result<Option<Picture>> {
        let picture = self.envs.render(env)?;
        self.pictures.lock().unwrap().extend(picture.clone());
        Ok(picture)
    }

    fn frames_per_second(&self) -> f64 {
        self.rate
    }
}

/// A policy with no hidden layer, and weights of zero.
fn idle(envs: &dyn VecEnv) -> Policy {
    let preparer = Preparer::new(envs.observation_layout(), 1).unwrap();
    let (actions, head) = (envs.action_layout(), Head::Independent { squash: false });
    let mlp = MlpSpec::new(preparer.features(), &[], actions.features(), Activation::Tanh);
    let mlp = tolman_policy::Graph::try_from(mlp).unwrap();
    let weights = vec![0.0; mlp.parameters() + actions.widths().floats];
    let network = Network::new(NetworkSpec::new(mlp, head, true), actions, &weights).unwrap();
    Policy::new(Origin::default(), preparer, Arc::new(network)).unwrap()
}

fn try_record(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    options: &RecordOptions,
) -> Result<(Recorded, Vec<u8>)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("episode.GIF");
    let recorded = record(policy, envs, options, &path);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), usize::from(recorded.is_ok()));
    Ok((recorded?, fs::read(path).unwrap()))
}

fn random(max_steps: u64) -> RecordOptions {
    let mut options = RecordOptions::default();
    (options.seed, options.deterministic, options.max_steps) = (3, false, max_steps);
    options
}

/// What a viewer shows, and for how many hundredths of a second.
fn decode(bytes: &[u8]) -> (Vec<Vec<u8>>, Vec<u16>) {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    let mut decoder = options.read_info(bytes).unwrap();
    let width = usize::from(decoder.width());
    let mut screen = vec![[0; 3]; width * usize::from(decoder.height())];
    let (mut screens, mut delays) = (Vec::new(), Vec::new());
    while let Some(frame) = decoder.read_next_frame().unwrap() {
        assert_eq!(frame.dispose, gif::DisposalMethod::Keep);
        let [left, top, columns] = [frame.left, frame.top, frame.width].map(usize::from);
        for (index, &[r, g, b, alpha]) in frame.buffer.as_chunks().0.iter().enumerate() {
            if alpha > 0 {
                screen[(top + index / columns) * width + left + index % columns] = [r, g, b];
            }
        }
        screens.push(screen.concat());
        delays.push(frame.delay);
    }
    assert_eq!(decoder.repeat(), gif::Repeat::Infinite);
    (screens, delays)
}

/// The mean and the largest difference in a channel.
fn errors(shown: &[u8], picture: &Picture) -> (f64, u8) {
    assert_eq!(shown.len(), picture.rgb().len());
    let errors = || shown.iter().zip(picture.rgb()).map(|(a, b)| a.abs_diff(*b));
    (errors().map(f64::from).sum::<f64>() / shown.len() as f64, errors().max().unwrap())
}

fn encode(pictures: &[Picture], rate: f64) -> Result<Vec<u8>> {
    let mut encoder = GifEncoder::new(Vec::new(), rate)?;
    pictures.iter().try_for_each(|picture| encoder.push(picture.clone()))?;
    encoder.finish()
}

fn paint(width: usize, height: usize, colour: impl Fn(usize, usize) -> [u8; 3]) -> Picture {
    let rgb = (0..width * height).flat_map(|index| colour(index % width, index / width));
    Picture::new(width, height, rgb.collect()).unwrap()
}

#[test]
fn the_gif_of_every_task_shows_what_it_rendered() {
    for name in tolman_tasks::names() {
        let mut envs = task(name);
        // MiniBreakout can end at its sixth step.
        let (recorded, bytes) = try_record(&idle(&envs), &mut envs, &random(5)).unwrap();
        // A bandit's episode is one pull.
        let steps = if name == "Bandits-v0" { 1 } else { 5 };
        assert_eq!(
            (recorded.steps, recorded.frames, recorded.cut),
            (steps, steps, steps > 1),
            "{name}"
        );
        let (screens, delays) = decode(&bytes);
        assert_eq!(screens.len(), steps as usize);
        for (screen, picture) in screens.iter().zip(envs.pictures.into_inner().unwrap()) {
            let (mean, largest) = errors(screen, &picture);
            assert!(mean < 0.1 && largest <= 12, "{name}: {mean}, {largest}");
        }
        // The last frame stays a second longer.
        assert_eq!(
            delays.iter().sum::<u16>(),
            (100.0 * steps as f64 / envs.rate).round() as u16 + 100,
            "{name}"
        );
    }
}

#[test]
fn the_episode_is_the_first_of_an_evaluation_and_fillers_do_not_count() {
    let policy = idle(&task("CartPole-v1"));
    let mut evaluation = Evaluation::new(1);
    (evaluation.seed, evaluation.deterministic) = (3, false);
    for filler in [false, true] {
        let envs = || Watched { filler, ..task("CartPole-v1") };
        let episode = evaluate(&policy, &mut envs(), &evaluation).unwrap().episodes()[0];
        let (recorded, _) = try_record(&policy, &mut envs(), &random(500)).unwrap();
        assert_eq!((recorded.steps, recorded.frames), (episode.length, episode.length));
        assert_eq!((recorded.total_reward, recorded.cut), (episode.total_reward, false));
    }
}

#[test]
fn an_episode_that_ends_at_the_limit_is_whole_and_its_file_is_small() {
    let mut envs = task("MountainCar-v0");
    let (recorded, bytes) = try_record(&idle(&envs), &mut envs, &random(200)).unwrap();
    assert_eq!((recorded.steps, recorded.total_reward, recorded.cut), (200, -200.0, false));
    assert!(bytes.len() < 200 * 1_200, "{}", bytes.len());
}

#[test]
fn a_fast_environment_keeps_its_rate_by_skipping_steps() {
    let mut envs = Watched { rate: 125.0, ..task("MountainCar-v0") };
    let (recorded, bytes) = try_record(&idle(&envs), &mut envs, &random(30)).unwrap();
    assert_eq!((recorded.steps, recorded.frames, recorded.total_reward), (30, 10, -30.0));
    assert_eq!(decode(&bytes).1.iter().sum::<u16>(), 24 + 100);
}

#[test]
fn what_cannot_be_recorded_is_an_error_and_leaves_no_file() {
    let counters = |count| {
        SerialVecEnv::new(count, |_| Counter::new(3, Ending::Terminated, 1.0, Space::discrete(2)))
            .unwrap()
    };
    let policy = idle(&counters(1));
    let error =
        |envs: &mut dyn VecEnv, steps| try_record(&policy, envs, &random(steps)).unwrap_err();
    assert_mentions(error(&mut counters(1), 9), &["no picture"]);
    assert_mentions(error(&mut counters(2), 9), &["one environment, not 2"]);
    assert_mentions(error(&mut counters(1), 0), &["max_steps"]);
    assert_mentions(error(&mut task("CartPole-v1"), 9), &["observation"]);
    let wrong_name = record(&policy, &mut counters(1), &random(9), "episode.mp4");
    assert_mentions(wrong_name.unwrap_err(), &["episode.mp4", ".gif"]);
    for rate in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let mut envs = Watched { rate, ..task("CartPole-v1") };
        assert_mentions(
            try_record(&idle(&envs), &mut envs, &random(9)).unwrap_err(),
            &["frames per second"],
        );
    }
}

#[test]
fn up_to_255_colours_are_exact_and_a_still_frame_keeps_its_time() {
    let ramp = |shift| paint(255, 2, move |x, _| [x as u8, shift, 0]);
    let pictures = [ramp(0), ramp(1), ramp(1), paint(255, 2, |_, _| [0; 3])];
    let (screens, delays) = decode(&encode(&pictures, 30.0).unwrap());
    assert_eq!(screens, pictures.each_ref().map(Picture::rgb));
    assert_eq!(delays, [3, 4, 3, 3]);
    assert_eq!(decode(&encode(&pictures, 1e3).unwrap()).1, [2; 4]);
    assert_eq!(decode(&encode(&pictures, 1e-300).unwrap()).1, [u16::MAX; 4]);
}

#[test]
fn photographs_stay_close_though_their_colours_change() {
    let photograph = |time: usize| {
        paint(256, 200, move |x, y| {
            let mut colour = [x as u8, (y + x * y % 7) as u8, (90 * time) as u8];
            colour.rotate_left(time);
            colour
        })
    };
    let pictures = [0, 1, 2].map(photograph);
    for (screen, picture) in decode(&encode(&pictures, 30.0).unwrap()).0.iter().zip(&pictures) {
        let (mean, largest) = errors(screen, picture);
        assert!(mean < 3.5 && largest <= 20, "{mean}, {largest}");
    }
}

#[test]
fn frames_must_exist_and_have_one_size_that_fits() {
    let black = |width, height| paint(width, height, |_, _| [0; 3]);
    assert_mentions(encode(&[], 30.0).unwrap_err(), &["needs a frame"]);
    assert_mentions(encode(&[black(2, 3), black(3, 2)], 30.0).unwrap_err(), &["3 by 2", "2 by 3"]);
    assert_mentions(encode(&[black(70_000, 1)], 30.0).unwrap_err(), &["65,535"]);
}
