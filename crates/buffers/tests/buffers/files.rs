//! Files that are embedded, damaged, senseless or very large.

use tolman_buffers::ReplayKind::{Episodic, Prioritized, PrioritizedEpisodic, Uniform};
use tolman_buffers::{BUFFER_FORMAT, ReplayBuffer, ReplayConfig, Transition};
use tolman_spaces::{Batch, Layout, Rng, Space};
use tolman_store::{Format, Reader, save};

use crate::common::*;

fn read(bytes: &[u8]) -> tolman_store::Result<ReplayBuffer> {
    let mut file = Reader::from_bytes(bytes)?;
    file.check_format(&[BUFFER_FORMAT])?;
    let buffer = ReplayBuffer::read(&mut file)?;
    file.finish().map(|()| buffer)
}

#[test]
fn another_kind_or_a_later_version_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let (path, buffer) = (folder.path().join("buffer"), buffer(4, Episodic, |_| {}));
    buffer.save(&path).unwrap();
    ReplayBuffer::load_as(&path, Episodic).unwrap();
    assert_says(ReplayBuffer::load_as(&path, Prioritized), "`episodic`, but `prioritized`");
    save(&path, Format { version: 999, ..BUFFER_FORMAT }, |file| buffer.write(file)).unwrap();
    assert_says(ReplayBuffer::load(&path), "version 999");
}

#[test]
fn a_buffer_can_lie_between_other_sections() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut buffer) = (folder.path().join("file"), buffer(4, Prioritized, |_| {}));
    walk(&mut buffer, 0, 0, 6, None);
    save(&path, Format { kind: "checkpoint", version: 1 }, |file| {
        file.value("before", &1)?;
        buffer.write(file)?;
        file.value("after", &2)
    })
    .unwrap();
    let mut file = Reader::open(&path).unwrap();
    assert_eq!(file.value::<u8>("before").unwrap(), 1);
    assert_eq!(draw(&mut ReplayBuffer::read(&mut file).unwrap(), 9), draw(&mut buffer, 9));
    assert_eq!(file.value::<u8>("after").unwrap(), 2);
}

#[test]
fn any_cut_or_flipped_byte_is_an_error() {
    let mut buffer = buffer(4, PrioritizedEpisodic, |_| {});
    walk(&mut buffer, 0, 0, 3, TERMINATED);
    walk(&mut buffer, 0, 0, 2, TRUNCATED);
    let (mut bytes, _) = round_trip(&buffer);
    read(&bytes).unwrap();
    for index in 0..bytes.len() {
        assert!(read(&bytes[..index]).is_err());
        bytes[index] ^= 0x10;
        assert!(read(&bytes).is_err());
        bytes[index] ^= 0x10;
    }
}

/// The sections of a file, as the manual lists them, to be altered under sound checksums.
struct Forgery {
    config: ReplayConfig,
    added: Vec<u64>,
    starts: Vec<u64>,
    endings: Vec<u8>,
    obs: Vec<f32>,
    rewards: Vec<f32>,
    largest: f64,
    masses: Vec<f64>,
}

#[derive(serde::Serialize)]
struct Header<'a> {
    obs: Layout,
    actions: Layout,
    config: &'a ReplayConfig,
    rng: Rng,
}

/// Steps 2 to 4 of five: the end of one episode, a whole one and the start of another.
fn load_forgery(change: impl FnOnce(&mut Forgery)) -> tolman_buffers::Result<ReplayBuffer> {
    let mut f = Forgery {
        config: ReplayConfig::new(3, PrioritizedEpisodic),
        added: vec![5],
        starts: vec![0, 3, 4],
        endings: vec![2, 1, 0],
        obs: vec![3.0, 4.0, 2.0],
        rewards: vec![30.0, 40.0, 20.0],
        largest: 2.0,
        masses: vec![2.0, 0.0, 0.0],
    };
    change(&mut f);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buffer");
    save(&path, BUFFER_FORMAT, |file| {
        let header =
            Header { obs: scalar(), actions: scalar(), config: &f.config, rng: Rng::new(0) };
        file.value("replay", &header)?;
        file.array("added", &f.added)?;
        file.array("episode_starts", &f.starts)?;
        file.array("episode_endings", &f.endings)?;
        for (name, floats) in
            [("tails", &[7.0, 8.0, 9.0][..]), ("obs", &f.obs), ("actions", &[0.0; 3])]
        {
            file.array(name, floats)?;
            file.array::<u8>(name, &[])?;
            file.array::<i64>(name, &[])?;
        }
        file.array("rewards", &f.rewards)?;
        file.value("largest_mass", &f.largest)?;
        file.array("masses", &f.masses)
    })?;
    ReplayBuffer::load(path)
}

#[test]
fn the_format_is_the_documented_one() {
    let mut buffer = load_forgery(|_| {}).unwrap();
    assert_eq!(episodes(&buffer), [(1, TRUNCATED), (1, TERMINATED), (1, None)]);
    let seen =
        distinct(&mut buffer, |s, i| [first(&s.obs, i), s.rewards[i], first(&s.next_obs, i)]);
    assert_eq!(seen, [[3.0, 30.0, 8.0]]);
}

#[test]
fn nonsense_under_sound_checksums_is_an_error() {
    let refuses = |change: fn(&mut Forgery), words| assert_says(load_forgery(change), words);
    refuses(|f| f.config.capacity = 1 << 60, "bytes");
    refuses(|f| f.config.capacity = 0, "capacity is 0");
    refuses(|f| f.config.n_envs = 1 << 40, "step counts");
    refuses(|f| (f.config.n_envs, f.added) = (0, vec![]), "n_envs is 0");
    refuses(|f| f.config.frame_stack = 2, "3 items, not 4");
    refuses(|f| f.added = vec![u64::MAX], "step counts");
    refuses(|f| f.added = vec![0], "episodes");
    refuses(|f| f.added = vec![4], "episodes");
    refuses(|f| (f.starts, f.endings) = (vec![], vec![]), "episodes");
    refuses(|f| f.starts = vec![0, 4, 3], "episodes");
    refuses(|f| f.starts = vec![0, 1, 4], "episodes");
    refuses(|f| f.starts = vec![3, 4, 5], "episodes");
    refuses(|f| f.starts = vec![0, 3, u64::MAX], "episodes");
    refuses(|f| f.endings = vec![0, 1, 0], "episodes");
    refuses(|f| f.endings = vec![2, 3, 0], "episodes");
    refuses(|f| f.endings = vec![2, 1], "episodes");
    refuses(|f| f.obs[1] = f32::NAN, "obs: element 0 is NaN");
    refuses(|f| f.rewards[2] = f32::INFINITY, "reward is inf");
    refuses(|f| f.largest = f64::NAN, "largest mass");
    refuses(|f| f.masses[0] = f64::NAN, "mass NaN");
    refuses(|f| f.masses[0] = -1.0, "mass -1");
    refuses(|f| f.masses[0] = 3.0, "mass 3");
    refuses(|f| f.masses[1] = 1.0, "step 4");
    refuses(|f| f.masses[2] = 1.0, "step 2");
}

#[test]
#[ignore = "needs 5 GB each of memory and disk"]
fn a_buffer_past_4_gib_comes_back() {
    const FRAME: usize = 1 << 20;
    const CAPACITY: usize = 4200;
    let frames = Layout::new(&Space::bytes(&[FRAME])).unwrap();
    let frame = |step: usize| {
        let mut batch = Batch::new(&frames, 1);
        batch.planes_mut().bytes.fill(step as u8);
        batch.planes_mut().bytes[FRAME - 8..].copy_from_slice(&(step as u64).to_le_bytes());
        batch
    };
    let mut buffer =
        ReplayBuffer::new(&frames, &scalar(), &ReplayConfig::new(CAPACITY, Uniform)).unwrap();
    for step in 0..CAPACITY + 50 {
        let (obs, next_obs, action) =
            (frame(step), frame(step + 1), floats(&scalar(), &[step as f32]));
        let (obs, next_obs, action) = (obs.row(0), next_obs.row(0), action.row(0));
        buffer.add(0, Transition { obs, action, reward: 0.0, next_obs, ending: None }).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buffer");
    buffer.save(&path).unwrap();
    drop(buffer);
    assert!(path.metadata().unwrap().len() > 1 << 32);

    let mut loaded = ReplayBuffer::load(&path).unwrap();
    assert_eq!(loaded.len(), CAPACITY);
    let (mut samples, mut beyond) = (loaded.samples(1), 0);
    for _ in 0..1000 {
        loaded.sample(1.0, &mut samples).unwrap();
        let step = first(&samples.actions, 0) as usize;
        assert!(samples.obs == frame(step) && samples.next_obs == frame(step + 1), "step {step}");
        beyond += usize::from(step % CAPACITY >= 4096);
    }
    assert!(beyond > 0);
}
