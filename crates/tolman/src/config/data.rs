//! A run file's `[data]`.

use std::path::{Path, PathBuf};

use tolman_data::{Columns, Dataset};
use tolman_env::VecEnv;
use tolman_train::remote::PlaceholderEnv;
use toml::{Table, Value};

use super::decode::{decode, keys_of};
use super::names::Section;
use super::write::table_of;
use super::{AgentsConfig, EvalConfig, RunConfig, RunFile};
use crate::{Error, Result};

pub(super) const DATA: &str = "data";
const PATH: &str = "path";

/// What an offline algorithm learns from, or an off-policy one's demonstrations.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DataConfig {
    /// A CSV log, a file of episodes or a Minari data set. Policies and checkpoints do not keep it,
    /// since they are handed on and the data may move.
    pub path: Option<PathBuf>,
    /// What the columns of a CSV log mean.
    pub columns: Columns,
}

impl DataConfig {
    /// The data at this path.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), columns: Columns::default() }
    }

    /// Reads the data, for the spaces of any environments.
    pub fn load(&self, envs: Option<&dyn VecEnv>) -> Result<Dataset> {
        let lack = || Error::Setting("[data] needs a path, which --data can give".into());
        let spaces = envs.map(|envs| [envs.observation_layout(), envs.action_layout()]);
        Ok(tolman_data::load(self.path.as_ref().ok_or_else(lack)?, &self.columns, spaces)?)
    }

    pub(super) fn section() -> Section {
        (DATA, [&[PATH], keys_of::<Columns>(&[]).expect("it is a struct")].concat())
    }

    pub(super) fn of_table(mut table: Table) -> Result<Self> {
        let path =
            table.remove(PATH).map(|path| decode::<String>(path, "data.path")).transpose()?;
        Ok(Self { path: path.map(PathBuf::from), columns: decode(table.into(), DATA)? })
    }

    pub(super) fn table(&self) -> Result<Table> {
        let mut table = Table::new();
        if let Some(path) = &self.path {
            table.insert(PATH.into(), absolute(path)?);
        }
        table.extend(table_of(&self.columns)?);
        Ok(table)
    }
}

/// A run may be resumed from any folder.
pub(super) fn absolute(path: &Path) -> Result<Value> {
    let whole = std::path::absolute(path).map_err(Error::io("find", path))?;
    let text = whole.to_str().map(Value::from);
    text.ok_or_else(|| Error::Setting(format!("{} is not a path in UTF-8", path.display())))
}

impl RunFile {
    /// Gives its `[data]` this path.
    pub fn set_data(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let mut table = self.0.remove(DATA).map(|own| decode(own, DATA)).transpose()?;
        table.get_or_insert_with(Table::new).insert(PATH.into(), absolute(path.as_ref())?);
        self.0.extend(table.map(|table| (DATA.into(), table.into())));
        Ok(())
    }

    /// If its algorithm is offline and it names an environment, lets it evaluate there about ten
    /// times, unless it says otherwise. `steps` replaces the run's length.
    pub fn evaluate_offline(&mut self, steps: Option<u64>) -> Result<()> {
        let config = self.clone().resolve()?;
        if config.algo.is_offline()
            && !config.env.name().is_empty()
            && let Value::Table(eval) = self.0.entry("eval").or_insert(Table::new().into())
        {
            let every = (steps.unwrap_or(config.steps) / 10).clamp(1, EvalConfig::default().every);
            eval.entry("every").or_insert((every as i64).into());
        }
        Ok(())
    }

    /// Makes a relative path of its data start beside the file that it was read from.
    pub(super) fn find_data_beside(&mut self, file: &Path) -> Result<()> {
        let path = self.0.get(DATA).and_then(|data| data.get(PATH)?.as_str());
        path.map(|path| file.with_file_name("").join(path))
            .map_or(Ok(()), |path| self.set_data(path))
    }

    /// The data that it names, if any, whatever else it holds or lacks.
    pub fn data(&self) -> Result<Option<DataConfig>> {
        self.0.get(DATA).map(|table| DataConfig::of_table(decode(table.clone(), DATA)?)).transpose()
    }
}

impl RunConfig {
    /// The environments that `make` gives, or without a name for them the spaces of the data; and any
    /// such data.
    pub(crate) fn surroundings(
        &self,
        make: impl FnOnce() -> Result<Box<dyn VecEnv>>,
    ) -> Result<(Box<dyn VecEnv>, Option<Dataset>)> {
        let (algo, is_offline) = (self.algo.name(), self.algo.is_offline());
        let refuse = |lack: &str| Err(Error::Setting(format!("{algo} {lack}")));
        match (&self.data, self.env.name()) {
            (None, _) if is_offline => {
                refuse("learns from recorded episodes: give --data, or [data]")
            }
            _ if is_offline && self.workers.is_some() => {
                refuse("collects nothing, and so has no workers")
            }
            (Some(_), "") if !is_offline => {
                refuse("needs an environment too; bc, td3-bc, iql and cql learn from data alone")
            }
            (Some(data), "") => {
                let data = data.load(None)?;
                Ok((Box::new(PlaceholderEnv::for_data(&data)), Some(data)))
            }
            (data, _) => {
                let envs = make()?;
                let data = data.as_ref().map(|data| data.load(Some(&*envs))).transpose()?;
                Ok((envs, data))
            }
        }
    }

    /// The settings as policies and checkpoints keep them.
    pub(crate) fn without_paths(&self) -> Self {
        let mut config = self.clone();
        config.data.iter_mut().for_each(|data| data.path = None);
        config.data.take_if(|data| *data == DataConfig::default());
        config.agents.iter_mut().for_each(AgentsConfig::drop_folders);
        config
    }
}
