use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tolman_spaces::Ending;

use super::config::refuse;
use super::{ReplayBuffer, ReplayConfig};
use crate::Result;

impl ReplayBuffer {
    /// A buffer of the same transitions and goal with other settings, such as another number of
    /// environments. Priorities carry over if the kind and α are the same.
    ///
    /// Open episodes are truncated, and so is one that must be split to fit. Every piece, and what
    /// is left of a partly overwritten episode, becomes an episode of its own. Old handles mean
    /// nothing to the new buffer.
    pub fn regrouped(&self, config: &ReplayConfig) -> Result<Self> {
        if config.capacity < self.len() {
            let allowed = format!("at least the {} transitions that it is to hold", self.len());
            return Err(refuse("the buffer's size", config.capacity, allowed));
        }
        let mut new = Self::new(self.observation_layout(), self.action_layout(), config)?;
        new.rng = self.rng.clone();
        self.hindsight.iter().for_each(|hindsight| new.set_goal(hindsight.rules.clone()));
        let alike = (config.kind, config.alpha) == (self.config.kind, self.config.alpha);
        let priorities = self.priorities.as_ref().filter(|_| alike);
        if let (Some(from), Some(to)) = (priorities, &mut new.priorities) {
            to.largest = from.largest;
        }

        // The oldest go in first, so that they are still the first to be overwritten.
        let mut episodes: Vec<_> = (self.rings.iter())
            .flat_map(|ring| ring.episodes.iter().map(move |episode| (ring, episode)))
            .collect();
        episodes.sort_by_key(|(ring, episode)| Reverse(ring.added - episode.end));
        let mut rooms: BinaryHeap<_> = new
            .rings
            .iter()
            .zip(0..)
            .map(|(ring, env)| (ring.capacity as u64, Reverse(env)))
            .collect();

        for (ring, episode) in episodes {
            let mut rest = ring.live_part(episode);
            while !rest.is_empty() {
                let mut roomiest = rooms.peek_mut().expect("there is an environment");
                let (room, Reverse(env)) = &mut *roomiest;
                let piece = rest.start..rest.end.min(rest.start + *room);
                (*room, rest.start) = (*room - (piece.end - piece.start), piece.end);

                let first = new.rings[*env].added;
                for step in piece.clone() {
                    new.add_with_info(*env, ring.transition(episode, step), ring.info(step))?;
                }
                new.close_episode(*env, Ending::Truncated);
                if let (Some(from), Some(to)) = (priorities, &mut new.priorities) {
                    // The old steps that carry the masses of this piece's leading steps.
                    let carriers = match config.kind.is_episodic() {
                        false => piece,
                        true => episode.start..episode.start + u64::from(ring.is_whole(episode)),
                    };
                    let masses = carriers.map(|step| from.tree.masses()[ring.leaf(step)]);
                    to.tree.set_all((new.rings[*env].leaf(first)..).zip(masses));
                }
            }
        }
        Ok(new)
    }
}
