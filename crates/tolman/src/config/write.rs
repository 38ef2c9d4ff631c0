//! A run's settings as a run file.

use serde::Serialize;
use toml::{Table, Value};

use super::{DataConfig, RunConfig, any_algorithm};
use crate::{Error, Result};

impl RunConfig {
    /// A run file that holds every setting.
    pub fn to_toml(&self) -> Result<String> {
        Ok(self.table()?.to_string())
    }

    pub(crate) fn table(&self) -> Result<Table> {
        // TOML's integers end at 2⁶³.
        let count = |number: u64| {
            i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::Integer)
        };
        let mut params = self.algo.written()?;
        let [policy, replay] = any_algorithm::NESTED.map(|name| params.remove(name));
        let eval = self.eval.as_ref().map(table_of).transpose()?;
        let entries = [
            ("algo", Some(self.algo.name().into())),
            ("env", Some(self.env.name().into())),
            ("steps", Some(count(self.steps))),
            ("seed", self.seed.map(count)),
            ("n_envs", Some(count(self.n_envs as u64))),
            ("frame_stack", Some(count(self.frame_stack as u64))),
            ("env_kwargs", Some(self.env.kwargs.clone().into())),
            ("data", self.data.as_ref().map(DataConfig::table).transpose()?.map(Value::Table)),
            ("normalize", Some(table_of(&self.normalize)?.into())),
            ("params", Some(params.into())),
            ("policy", policy),
            ("replay", replay),
            ("eval", eval.map(Value::Table).or(self.never_evaluates.then_some(false.into()))),
            ("checkpoint", Some(table_of(&self.checkpoint)?.into())),
            ("stop", Some(table_of(&self.stop)?.into())),
            ("workers", self.workers.as_ref().map(table_of).transpose()?.map(Value::Table)),
            ("agents", self.agents.as_ref().map(table_of).transpose()?.map(Value::Table)),
            ("self_play", self.self_play.as_ref().map(table_of).transpose()?.map(Value::Table)),
        ];
        let has_content = |value: &Value| !value.as_table().is_some_and(Table::is_empty);
        Ok(entries
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value.filter(has_content)?)))
            .collect())
    }

    /// Every setting under its dotted key.
    pub(crate) fn flattened(&self) -> Result<Vec<(String, Value)>> {
        fn flatten(prefix: &str, table: Table, out: &mut Vec<(String, Value)>) {
            for (key, value) in table {
                match value {
                    Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, out),
                    _ => out.push((format!("{prefix}{key}"), value)),
                }
            }
        }
        let mut out = Vec::new();
        flatten("", self.table()?, &mut out);
        Ok(out)
    }
}

pub(super) fn table_of(settings: &impl Serialize) -> Result<Table> {
    Table::try_from(settings)
        .map_err(|error| Error::Setting(format!("a setting cannot be written as TOML: {error}")))
}
