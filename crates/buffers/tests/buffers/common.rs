//! A task whose observation is one number, in a form that suits every kind of buffer.

use std::sync::Arc;

use tolman_buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Samples, Transition};
use tolman_spaces::{
    ACHIEVED_GOAL, Batch, DESIRED_GOAL, Ending, EnvResult, Goal, Layout, Space, Value,
};

pub const KINDS: [ReplayKind; 5] = [
    ReplayKind::Uniform,
    ReplayKind::Prioritized,
    ReplayKind::Episodic,
    ReplayKind::PrioritizedEpisodic,
    ReplayKind::Hindsight,
];
pub const TERMINATED: Option<Ending> = Some(Ending::Terminated);
pub const TRUNCATED: Option<Ending> = Some(Ending::Truncated);

/// The goal that is really pursued, and never achieved.
pub const REAL_GOAL: f32 = -1.0;

/// Pays 100 · achieved + desired, which shows what it was asked.
pub struct Telltale;

impl Goal for Telltale {
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64> {
        Ok((100.0 * achieved.floats()?[0] + desired.floats()?[0]).into())
    }
}

pub fn scalar() -> Layout {
    Layout::new(&Space::unbounded(&[1])).unwrap()
}

pub fn goals() -> Layout {
    let fields = [ACHIEVED_GOAL, DESIRED_GOAL].map(|key| (key, Space::unbounded(&[1])));
    Layout::new(&Space::dict(fields)).unwrap()
}

/// One row, of which this is the `f32` plane.
pub fn floats(layout: &Layout, numbers: &[f32]) -> Batch {
    let mut batch = Batch::new(layout, 1);
    batch.planes_mut().floats.copy_from_slice(numbers);
    batch
}

/// A buffer with γ 0.5 and α 1 that relabels nothing, unless `change` says otherwise.
pub fn buffer(
    capacity: usize,
    kind: ReplayKind,
    change: impl FnOnce(&mut ReplayConfig),
) -> ReplayBuffer {
    let mut config = ReplayConfig::new(capacity, kind);
    (config.gamma, config.alpha, config.n_sampled_goal) = (0.5, 1.0, 0);
    change(&mut config);
    let mut buffer = ReplayBuffer::new(&goals(), &scalar(), &config).unwrap();
    buffer.set_goal(Arc::new(Telltale));
    buffer
}

/// Adds a step whose action is `from` and whose reward is `to`.
pub fn add(buffer: &mut ReplayBuffer, env: usize, from: u16, to: u16, ending: Option<Ending>) {
    let [obs, next_obs] =
        [from, to].map(|x| floats(buffer.observation_layout(), &[x.into(), REAL_GOAL]));
    let action = floats(buffer.action_layout(), &[from.into()]);
    let (obs, action, next_obs) = (obs.row(0), action.row(0), next_obs.row(0));
    buffer.add(env, Transition { obs, action, reward: to.into(), next_obs, ending }).unwrap();
}

/// Counts from `from` to `to`. The last step has the `ending`.
pub fn walk(buffer: &mut ReplayBuffer, env: usize, from: u16, to: u16, ending: Option<Ending>) {
    (from..to).for_each(|x| add(buffer, env, x, x + 1, ending.filter(|_| x + 1 == to)));
}

pub fn draw(buffer: &mut ReplayBuffer, rows: usize) -> Samples {
    let mut samples = buffer.samples(rows);
    buffer.sample(1.0, &mut samples).unwrap();
    samples
}

/// What `pick` gives for the rows of a large draw: sorted, each once.
pub fn distinct<T: PartialOrd>(
    buffer: &mut ReplayBuffer,
    pick: impl Fn(&Samples, usize) -> T,
) -> Vec<T> {
    let samples = draw(buffer, 400);
    let mut seen: Vec<T> = (0..400).map(|row| pick(&samples, row)).collect();
    seen.sort_by(|a, b| a.partial_cmp(b).unwrap());
    seen.dedup();
    seen
}

/// The first number of a row: the achieved goal, or the action.
pub fn first(batch: &Batch, row: usize) -> f32 {
    batch.row(row).planes().floats[0]
}

/// Sets the priorities of the steps from these observations, which must be likely to be drawn.
pub fn prioritize(buffer: &mut ReplayBuffer, priorities: &[(u16, f32)]) {
    let known = distinct(buffer, |samples, row| (first(&samples.obs, row), samples.handles[row]));
    let handle = |from: u16| known.iter().find(|(obs, _)| *obs == f32::from(from)).unwrap().1;
    let (handles, priorities): (Vec<_>, Vec<_>) =
        priorities.iter().map(|&(from, priority)| (handle(from), priority)).unzip();
    buffer.update_priorities(&handles, &priorities).unwrap();
}

pub fn episodes(buffer: &ReplayBuffer) -> Vec<(usize, Option<Ending>)> {
    buffer.episodes().map(|episode| (episode.length, episode.ending)).collect()
}

/// The bytes of the buffer's file, and what is loaded from it.
pub fn round_trip(buffer: &ReplayBuffer) -> (Vec<u8>, ReplayBuffer) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buffer");
    buffer.save(&path).unwrap();
    let mut loaded = ReplayBuffer::load(&path).unwrap();
    loaded.set_goal(Arc::new(Telltale));
    (std::fs::read(path).unwrap(), loaded)
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(result: Result<T, impl ToString>, words: &str) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

pub fn regrouped(buffer: &ReplayBuffer, n_envs: usize) -> tolman_buffers::Result<ReplayBuffer> {
    let mut config = buffer.config().clone();
    config.n_envs = n_envs;
    buffer.regrouped(&config)
}
