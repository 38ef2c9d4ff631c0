use std::any::Any;
use std::fmt;

use tolman_train::Algorithm;
use toml::Value;

use super::Registry;
use crate::config::any_algorithm::{AnyAlgorithm, NESTED};
use crate::config::built_in::NAMED;
use crate::config::tidy::{into_table, tidy, tidy_key};
use crate::{Error, Result};

static ALGORITHMS: Registry<&str, Registered> = Registry::new("algorithm");

/// Adds an algorithm of your own to those that run files, run folders and the command line know,
/// under the [name](Algorithm::name) of these default settings.
///
/// The settings must be a struct with fields in lower case, without `#[serde(flatten)]`, or a
/// newtype around one. A run file changes them in `[params]`, except that fields named `policy` and
/// `replay` are tables of their own. If other settings of the type have another name, register that
/// name's defaults too. It is an error if the name is taken.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use tolman::prelude::*;
/// use tolman::train::{Algorithm, Learner, Result, Setup};
///
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Myopic {
///     horizon: f64,
/// }
///
/// impl Algorithm for Myopic {
///     const NAMES: &'static [&'static str] = &["myopic"];
///
///     fn gamma(&self) -> f64 {
///         1.0 - 1.0 / self.horizon
///     }
///
///     fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
///         let mut a2c = A2c::default();
///         a2c.gamma = self.gamma();
///         a2c.learner(setup)
///     }
/// }
///
/// tolman::register_algorithm(Myopic { horizon: 10.0 })?;
/// let text = "algo = 'myopic' \n env = 'CartPole-v1' \n steps = 100 \n params.horizon = 20";
/// tolman::RunFile::parse(text)?.resolve()?.trainer()?.learn(&mut [])?;
/// # Ok::<(), tolman::Error>(())
/// ```
pub fn register_algorithm<A>(defaults: A) -> Result<()>
where
    A: Algorithm + Clone + Send + Sync + 'static,
{
    let name = Algorithm::name(&defaults);
    if !A::NAMES.contains(&name) {
        return Err(ALGORITHMS.refusal(name, "that name is not among its NAMES"));
    }
    check_fits_run_file(&defaults).map_err(|why| ALGORITHMS.refusal(name, &why.to_string()))?;
    ALGORITHMS.add(
        name,
        Registered(Box::new(defaults)),
        NAMED.iter().map(|named| named.name).chain([crate::AUTO]),
    )
}

/// Refuses settings with which a run could start, but could not be read back and resumed.
fn check_fits_run_file(settings: &dyn AnyAlgorithm) -> Result<()> {
    let refuse = |reason: &str| Err(Error::Setting(reason.into()));
    let Some(keys) = settings.keys(&[]) else {
        return refuse("its settings must be a struct with named fields, and without `flatten`");
    };
    if let Some(key) = keys.iter().find(|key| **key != tidy_key(key)) {
        return refuse(&format!(
            "a run file's keys are in lower case with underscores, unlike `{key}`"
        ));
    }
    let table = settings.table()?;
    let is_table = |name: &str| table.get(name).is_some_and(Value::is_table);
    if let Some(name) = NESTED.iter().find(|name| keys.contains(name) && !is_table(name)) {
        return refuse(&format!("its `{name}` must be a struct, as [{name}] is a table"));
    }
    let mut copy = settings.boxed();
    copy.read_table(into_table(tidy(table.clone().into())?))?;
    if copy.table()? != table {
        return refuse("its defaults do not come back unchanged from a run file");
    }
    Ok(())
}

pub(in crate::config) fn names() -> Vec<&'static str> {
    ALGORITHMS.names()
}

pub(in crate::config) fn find(name: &str) -> Option<Registered> {
    ALGORITHMS.find(name)
}

/// The settings of an algorithm that was given to [`register_algorithm`]. Two are equal if they
/// have the same name and would be written alike in a run file.
pub struct Registered(pub(in crate::config) Box<dyn AnyAlgorithm>);

impl Registered {
    /// The settings, if they are of the type `A`.
    pub fn get<A: Algorithm + 'static>(&self) -> Option<&A> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The settings for changing them, if they are of the type `A`.
    pub fn get_mut<A: Algorithm + 'static>(&mut self) -> Option<&mut A> {
        (&mut *self.0 as &mut dyn Any).downcast_mut()
    }
}

impl Clone for Registered {
    fn clone(&self) -> Self {
        Self(self.0.boxed())
    }
}

impl PartialEq for Registered {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
            && matches!((self.0.table(), other.0.table()), (Ok(own), Ok(other)) if own == other)
    }
}

impl fmt::Debug for Registered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.0.name()).field(&self.0.table().unwrap_or_default()).finish()
    }
}
