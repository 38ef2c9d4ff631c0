//! Finds the columns in a header.

use super::rows::Row;
use crate::Columns;

const OBSERVATIONS: &[&str] = &["obs", "observation", "observations"];
const NEXT: &[&str] = &["next_obs", "next_observation", "next_observations"];
const ACTIONS: &[&str] = &["action", "actions"];
const REWARD: &[&str] = &["reward", "rewards"];
const EPISODE: &[&str] = &["episode"];
const TERMINATED: &[&str] = &["terminated"];
const TRUNCATED: &[&str] = &["truncated"];

/// Which column holds what.
pub struct Places {
    pub observations: Vec<usize>,
    pub actions: Vec<usize>,
    /// Empty if the log has none.
    pub next_observations: Vec<usize>,
    pub reward: Option<usize>,
    pub episode: Option<usize>,
    pub terminated: Option<usize>,
    pub truncated: Option<usize>,
}

impl Places {
    /// The columns of numbers and flags.
    pub fn numeric(&self) -> impl Iterator<Item = usize> {
        let lists = [&self.observations, &self.actions, &self.next_observations];
        let single = [self.reward, self.terminated, self.truncated];
        lists.into_iter().flatten().copied().chain(single.into_iter().flatten())
    }

    /// All that are read.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        self.numeric().chain(self.episode)
    }
}

/// A row that may be the header.
pub struct Header<'a> {
    /// As the file spells them.
    pub names: Vec<String>,
    keys: Vec<String>,
    /// The keys that the settings name.
    named: Vec<String>,
    columns: &'a Columns,
}

/// Names with the same key match. NumPy puts a `#` before a header.
fn key(name: &str) -> String {
    name.trim().trim_start_matches('#').trim_start().to_lowercase()
}

/// What follows the stem and its separator in a name such as `obs`, `obs3`, `obs[3]` or `obs_x`.
fn suffix(key: &str, stems: &[&str]) -> Option<String> {
    let key = key.replace(|c: char| !c.is_alphanumeric(), "_");
    let mut rests = stems.iter().filter_map(|stem| key.strip_prefix(stem));
    let rest = rests.find(|rest| !rest.starts_with(char::is_alphabetic))?;
    Some(rest.trim_start_matches('_').into())
}

/// Whether the key is one of these names, alone or with a unit in brackets.
fn is_called(key: &str, names: &[&str]) -> bool {
    key.split(['(', '[']).next().is_some_and(|name| names.contains(&name.trim_end()))
}

fn how_to_name(setting: &str, value: &str) -> String {
    format!(
        "set `{setting}` under `[data]` in a run file, with `--set data.{setting}={value}`, or as \
         a keyword argument"
    )
}

impl<'a> Header<'a> {
    pub fn new(row: &Row, columns: &'a Columns) -> Self {
        let names: Vec<_> = (0..row.width()).map(|column| row.text(column)).collect();
        let lists = [&columns.observations, &columns.actions, &columns.next_observations];
        let single = [&columns.reward, &columns.episode, &columns.terminated, &columns.truncated];
        let named = lists.into_iter().flatten().chain(single.into_iter().flatten());
        let named = named.map(|name| key(name)).collect();
        Self { keys: names.iter().map(|name| key(name)).collect(), names, named, columns }
    }

    /// How many of its names would be used, and how many it has.
    pub fn likeness(&self) -> (usize, usize) {
        let is_known = |key: &&String| {
            self.named.contains(key)
                || [OBSERVATIONS, NEXT, ACTIONS].iter().any(|stems| suffix(key, stems).is_some())
                || [REWARD, EPISODE, TERMINATED, TRUNCATED]
                    .iter()
                    .any(|names| is_called(key, names))
        };
        (self.keys.iter().filter(is_known).count(), self.keys.len())
    }

    pub fn places(&self) -> Result<Places, String> {
        let columns = self.columns;
        let observations = self.required("observations", &columns.observations, OBSERVATIONS)?;
        let places = Places {
            actions: self.required("actions", &columns.actions, ACTIONS)?,
            next_observations: self.next_observations(&observations)?,
            observations,
            reward: self.single(&columns.reward, REWARD)?,
            episode: self.single(&columns.episode, EPISODE)?,
            terminated: self.single(&columns.terminated, TERMINATED)?,
            truncated: self.single(&columns.truncated, TRUNCATED)?,
        };
        if let Some(&both) = places.actions.iter().find(|own| places.observations.contains(own)) {
            // A clone would only learn to copy it.
            return Err(format!(
                "`{}` is named as an observation and as an action",
                self.names[both]
            ));
        }
        if places.episode.or(places.terminated).or(places.truncated).is_none()
            && !columns.single_episode
        {
            return Err(self.with_names(format!(
                "no column tells where episodes end: {}. `terminated` and `truncated` serve too, \
                 and so does `single_episode = true`",
                how_to_name("episode", "NAME")
            )));
        }
        Ok(places)
    }

    fn with_names(&self, problem: String) -> String {
        const SHOWN: usize = 60;
        let shown: Vec<_> =
            self.names.iter().take(SHOWN).map(|name| format!("`{name:.60}`")).collect();
        let more = if self.names.len() > SHOWN { ", …" } else { "" };
        format!("{problem}. The header has {}{more}", shown.join(", "))
    }

    /// The one column whose key passes a test, if there is any.
    fn only(&self, passes: impl Fn(&String) -> bool) -> Result<Option<usize>, String> {
        let mut found = (0..self.keys.len()).filter(|&column| passes(&self.keys[column]));
        match (found.next(), found.next()) {
            (Some(a), Some(b)) => {
                Err(format!("columns {} and {} are both called `{}`", a + 1, b + 1, self.names[a]))
            }
            (first, _) => Ok(first),
        }
    }

    fn find(&self, name: &str) -> Result<usize, String> {
        let wanted = key(name);
        let found = self.only(|key| *key == wanted)?;
        found.ok_or_else(|| self.with_names(format!("there is no column `{name}`")))
    }

    fn single(&self, given: &Option<String>, usual: &[&str]) -> Result<Option<usize>, String> {
        match given {
            Some(name) => self.find(name).map(Some),
            None => self.only(|key| is_called(key, usual) && !self.named.contains(key)),
        }
    }

    fn list(&self, setting: &str, given: &[String], stems: &[&str]) -> Result<Vec<usize>, String> {
        if !given.is_empty() {
            return given.iter().map(|name| self.find(name)).collect();
        }
        let free = self.names.iter().zip(&self.keys).filter(|(_, key)| !self.named.contains(key));
        let found: Vec<_> =
            free.filter_map(|(name, key)| Some((name, suffix(key, stems)?))).collect();
        let example = |is_word| {
            found.iter().find(|(_, suffix)| suffix.starts_with(char::is_alphabetic) == is_word)
        };
        // Beside `action`, `action_prob` is hardly an action.
        if let (Some((plain, _)), Some((worded, _))) = (example(false), example(true)) {
            let advice = how_to_name(setting, "[...]");
            return Err(format!(
                "it is unclear whether `{worded}` belongs with `{plain}`: {advice}"
            ));
        }
        found.iter().map(|(name, _)| self.find(name)).collect()
    }

    fn required(
        &self,
        setting: &str,
        given: &[String],
        stems: &[&str],
    ) -> Result<Vec<usize>, String> {
        let found = self.list(setting, given, stems)?;
        if found.is_empty() {
            let (stem, advice) = (stems[0], how_to_name(setting, "[...]"));
            let problem = format!("no column has a name like `{stem}` or `{stem}_0`: {advice}");
            return Err(self.with_names(problem));
        }
        Ok(found)
    }

    fn next_observations(&self, observations: &[usize]) -> Result<Vec<usize>, String> {
        let given = &self.columns.next_observations;
        // Twins by name stay in step with observations that were picked or reordered.
        let twins = observations.iter().map(|&column| format!("next_{}", self.keys[column]));
        let twins: Vec<_> = twins.collect();
        let has_twins = given.is_empty() && twins.iter().all(|twin| self.keys.contains(twin));
        let found = self.list("next_observations", if has_twins { &twins } else { given }, NEXT)?;
        match (found.len(), observations.len()) {
            (next, own) if next == 0 || next == own => Ok(found),
            (next, own) => Err(format!("{own} columns are observations, but {next} are next ones")),
        }
    }
}
