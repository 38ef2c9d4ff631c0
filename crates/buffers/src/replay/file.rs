//! Saving and loading. What is written never depends on how a buffer came by its contents.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tolman_spaces::{Ending, Layout, Rng};
use tolman_store::{Format, Reader, Writer};

use super::priorities::Priorities;
use super::ring::{Episode, Ring};
use super::transition::{check_reward, check_value};
use super::{ReplayBuffer, ReplayConfig, ReplayKind};
use crate::sections::{read_rows, write_circular_rows, write_rows};
use crate::{Error, Result};

/// The format of a file that holds one replay buffer.
pub const BUFFER_FORMAT: Format = Format::own("buffer");

/// An ending is saved as its place here.
const ENDINGS: [Option<Ending>; 3] = [None, Some(Ending::Terminated), Some(Ending::Truncated)];

/// A file's handles must lie below this, so that adding steps cannot overflow them.
const MAX_HANDLE: u64 = 1 << 62;

#[derive(Serialize, Deserialize)]
struct Header {
    obs: Layout,
    actions: Layout,
    config: ReplayConfig,
    rng: Rng,
    /// Whether the file is a record of episodes, which any kind of buffer may load.
    #[serde(default)]
    any_kind: bool,
    /// Whether the steps' infos follow each ring.
    #[serde(default)]
    has_infos: bool,
}

impl ReplayBuffer {
    /// Saves everything but the goal. If this fails, an older file at `path` stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(tolman_store::save(path, BUFFER_FORMAT, |file| self.write(file))?)
    }

    /// Like [`save`](Self::save), for episodes that a buffer of any kind may [load](Self::load_as).
    pub fn save_as_episodes(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(tolman_store::save(path, BUFFER_FORMAT, |file| self.write_marked(file, true))?)
    }

    /// Loads a buffer of any kind. It goes on exactly as the saved one would have, so call
    /// [`end_episode`](Self::end_episode) for each environment that is reset instead.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_file(path.as_ref(), None)
    }

    /// Like [`load`](Self::load), but a buffer of another kind is an error. A file of
    /// [episodes](Self::save_as_episodes) becomes a buffer of this kind.
    pub fn load_as(path: impl AsRef<Path>, kind: ReplayKind) -> Result<Self> {
        Self::load_file(path.as_ref(), Some(kind))
    }

    fn load_file(path: &Path, expected: Option<ReplayKind>) -> Result<Self> {
        let mut file = Reader::open(path)?;
        file.check_format(&[BUFFER_FORMAT])?;
        let header: Header = file.value("replay")?;
        let found = header.config.kind;
        let other_kind = expected.filter(|&expected| expected != found);
        if let Some(expected) = other_kind.filter(|_| !header.any_kind) {
            return Err(Error::Kind { file: path.display().to_string(), found, expected });
        }
        let buffer = Self::read_contents(&mut file, header)?;
        file.finish()?;
        match other_kind {
            Some(kind) => buffer.regrouped(&ReplayConfig { kind, ..buffer.config.clone() }),
            None => Ok(buffer),
        }
    }

    /// Adds the buffer's sections to a file, such as a checkpoint.
    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.write_marked(file, false)
    }

    fn write_marked(&self, file: &mut Writer<'_>, any_kind: bool) -> tolman_store::Result<()> {
        let header = Header {
            obs: self.observation_layout().clone(),
            actions: self.action_layout().clone(),
            config: self.config.clone(),
            rng: self.rng.clone(),
            any_kind,
            has_infos: self.rings.iter().any(|ring| !ring.infos.is_empty()),
        };
        file.value("replay", &header)?;
        file.array("added", &self.rings.iter().map(|ring| ring.added).collect::<Vec<_>>())?;
        for ring in &self.rings {
            write_ring(file, ring)?;
            if header.has_infos {
                write_infos(file, ring)?;
            }
        }
        if let Some(Priorities { tree, largest }) = &self.priorities {
            file.value("largest_mass", largest)?;
            for ring in &self.rings {
                file.array("masses", &tree.masses()[ring.offset..][..ring.len()])?;
            }
        }
        Ok(())
    }

    /// Reads the sections that [`write`](Self::write) added.
    pub fn read(file: &mut Reader<'_>) -> tolman_store::Result<Self> {
        let header = file.value("replay")?;
        Self::read_contents(file, header)
    }

    fn read_contents(file: &mut Reader<'_>, header: Header) -> tolman_store::Result<Self> {
        let Header { obs, actions, config, rng, has_infos, .. } = header;
        // The file's own size bounds this array, and with it the number of rings.
        let added: Vec<u64> = file.array("added")?;
        if added.len() != config.n_envs
            || added.iter().any(|&steps| steps > MAX_HANDLE / added.len() as u64)
        {
            let n_envs = config.n_envs;
            return Err(file.damaged(format!("its step counts do not suit n_envs {n_envs}")));
        }
        let mut buffer = Self::new(&obs, &actions, &config).map_err(|error| blame(file, error))?;
        buffer.rng = rng;
        for (ring, added) in buffer.rings.iter_mut().zip(added) {
            ring.added = added;
            read_ring(file, ring)?;
            if has_infos {
                read_infos(file, ring)?;
            }
        }
        if let Some(priorities) = &mut buffer.priorities {
            read_priorities(file, priorities, &buffer.rings, config.kind)?;
        }
        Ok(buffer)
    }
}

fn write_ring(file: &mut Writer<'_>, ring: &Ring) -> tolman_store::Result<()> {
    let code = |ending| ENDINGS.iter().take_while(|&&other| other != ending).count() as u8;
    let (starts, endings): (Vec<u64>, Vec<u8>) =
        ring.episodes.iter().map(|episode| (episode.start, code(episode.ending))).unzip();
    file.array("episode_starts", &starts)?;
    file.array("episode_endings", &endings)?;
    let first_tail = ring.episodes.front().map_or(0, |episode| episode.tail);
    write_circular_rows(file, "tails", &ring.tails, first_tail, starts.len())?;
    let filled = ring.filled_slots();
    write_rows(file, "obs", &ring.obs, filled)?;
    write_rows(file, "actions", &ring.actions, filled)?;
    file.array("rewards", &ring.rewards[..filled])
}

/// Fills a new ring that knows how many steps were added.
fn read_ring(file: &mut Reader<'_>, ring: &mut Ring) -> tolman_store::Result<()> {
    let starts: Vec<u64> = file.array("episode_starts")?;
    let endings: Vec<u8> = file.array("episode_endings")?;
    let episodes = join_episodes(ring, &starts, &endings)
        .ok_or_else(|| file.damaged("its episodes do not cover its steps"))?;
    ring.reserve_episodes(episodes.len()).map_err(|error| blame(file, error))?;
    read_rows(file, "tails", &mut ring.tails, episodes.len())?;
    let filled = ring.filled_slots();
    read_rows(file, "obs", &mut ring.obs, filled)?;
    read_rows(file, "actions", &mut ring.actions, filled)?;
    file.array_into("rewards", &mut ring.rewards[..filled])?;
    check_contents(ring, episodes.len()).map_err(|error| blame(file, error))?;

    for (number, episode) in episodes.iter().enumerate() {
        for step in ring.live_part(episode) {
            let slot = ring.slot(step);
            ring.episode_numbers[slot] = number as u32;
        }
    }
    ring.episodes.extend(episodes);
    Ok(())
}

fn write_infos(file: &mut Writer<'_>, ring: &Ring) -> tolman_store::Result<()> {
    let infos: Vec<_> = ring.infos.iter().map(|info| info.as_deref().unwrap_or_default()).collect();
    file.array("info_lengths", &Vec::from_iter(infos.iter().map(|info| info.len() as u64)))?;
    file.array_from_parts("infos", &infos)
}

fn read_infos(file: &mut Reader<'_>, ring: &mut Ring) -> tolman_store::Result<()> {
    let (lengths, bytes): (Vec<u64>, Vec<u8>) = (file.array("info_lengths")?, file.array("infos")?);
    let mut rest = &bytes[..];
    let infos = lengths.iter().map(|&length| {
        let info = rest.split_off(..usize::try_from(length).ok()?)?;
        Some((!info.is_empty()).then(|| info.into()))
    });
    let infos = infos.collect::<Option<_>>().filter(|_| lengths.len() <= ring.filled_slots());
    ring.infos = infos.ok_or_else(|| file.damaged("its infos do not fit its steps"))?;
    Ok(())
}

/// Refuses what `add` would have refused.
fn check_contents(ring: &Ring, episodes: usize) -> Result<()> {
    let filled = ring.filled_slots();
    for (field, batch, rows) in [
        ("obs", &ring.obs, filled),
        ("action", &ring.actions, filled),
        ("next_obs", &ring.tails, episodes),
    ] {
        (0..rows).try_for_each(|row| check_value(field, batch.row(row), batch.layout()))?;
    }
    ring.rewards[..filled].iter().copied().try_for_each(check_reward)
}

/// The episodes, if they cover the live steps, each has one, and only the last is open.
fn join_episodes(ring: &Ring, starts: &[u64], endings: &[u8]) -> Option<Vec<Episode>> {
    let live = ring.live();
    let covered = starts.first().map_or(live.is_empty(), |&first| first <= live.start);
    if !covered || starts.len() != endings.len() {
        return None;
    }
    let episodes = starts.iter().zip(endings).enumerate().map(|(index, (&start, &code))| {
        let next = starts.get(index + 1);
        let ending = *ENDINGS.get(usize::from(code))?;
        let episode = Episode { start, end: *next.unwrap_or(&live.end), ending, tail: index };
        let sound = !ring.live_part(&episode).is_empty() && (ending.is_some() || next.is_none());
        sound.then_some(episode)
    });
    episodes.collect()
}

fn read_priorities(
    file: &mut Reader<'_>,
    Priorities { tree, largest }: &mut Priorities,
    rings: &[Ring],
    kind: ReplayKind,
) -> tolman_store::Result<()> {
    *largest = file.value("largest_mass")?;
    if !(1.0..=f32::MAX.into()).contains(largest) {
        return Err(file.damaged(format!("its largest mass cannot be {largest}")));
    }
    for ring in rings {
        let mut masses = vec![0.0f64; ring.len()];
        file.array_into("masses", &mut masses)?;
        for (leaf, &mass) in (ring.offset..).zip(&masses) {
            let step = ring.step_at(leaf);
            let episode = ring.episode_of(step);
            let drawable = !kind.is_episodic() || (step == episode.start && ring.is_whole(episode));
            let limit = if drawable { *largest } else { 0.0 };
            if !(mass.is_sign_positive() && mass <= limit) {
                return Err(file.damaged(format!("step {step} cannot have the mass {mass}")));
            }
        }
        tree.set_all((ring.offset..).zip(masses));
    }
    Ok(())
}

/// Turns a refusal of what a file holds into an error about that file.
fn blame(file: &Reader<'_>, error: Error) -> tolman_store::Error {
    match (file.damaged(&error), error) {
        // A sound file may come from a machine with more memory.
        (
            tolman_store::Error::Damaged { file, reason },
            Error::Space(tolman_spaces::Error::Memory { .. }),
        ) => {
            let cause = io::Error::new(io::ErrorKind::OutOfMemory, reason);
            tolman_store::Error::Read { file, cause }
        }
        (damaged, _) => damaged,
    }
}
