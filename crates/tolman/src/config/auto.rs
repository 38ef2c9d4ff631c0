//! `algo = "auto"`: a recipe that does well untuned, chosen by the environment's spaces.

use tolman_env::VecEnv;
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Leaf, Space};
use tolman_train::games::{Casting, Roles};
use toml::{Table, Value};

use super::decode::decode;
use super::env::KWARGS;
use super::names::{overlay, overlay_defaults};
use super::tidy::into_table;
use super::{EnvConfig, EnvSource, RunFile};
use crate::Result;

/// The name that stands for a recipe, in place of an algorithm's.
pub const AUTO: &str = "auto";

impl RunFile {
    /// If its algorithm is `auto`, fills in whatever it does not set from the recipe for its
    /// environment, of which one is made to learn its spaces. [`resolve`](Self::resolve) does this
    /// without a `source`.
    pub fn follow_recipe(&mut self, source: Option<&dyn EnvSource>) -> Result<()> {
        let name = |key| self.0.get(key).and_then(Value::as_str).map(str::trim);
        let (Some(algo), Some(env)) = (name("algo"), name("env")) else { return Ok(()) };
        if !algo.eq_ignore_ascii_case(AUTO) {
            return Ok(());
        }
        let kwargs = self.0.get(KWARGS).map(|kwargs| decode(kwargs.clone(), KWARGS)).transpose()?;
        let named = EnvConfig::with_kwargs(env.into(), kwargs);
        let envs = match named.is_game() {
            true => {
                let games = named.games(1, source)?;
                Box::new(Roles::new(&games, &Casting::default())?.placeholder(&games))
            }
            false => named.vector_on(1, 1, source)?,
        };
        let mut recipe = match kind_of(&*envs) {
            Some(kind) => {
                let text = include_str!("../../presets/auto.toml");
                let mut all: Table = text.parse().expect("the recipes are valid TOML");
                Self::new(into_table(all.remove(kind).expect("each kind has its recipe"))).0
            }
            None => Self::preset("ppo", env).0,
        };
        // Choices and bits have nothing to normalise.
        let has_numbers = Preparer::can_normalize(envs.observation_layout());
        if let (false, Some(Value::Table(normalize))) = (has_numbers, recipe.get_mut("normalize")) {
            normalize.insert("obs".into(), false.into());
        }
        self.0.remove("algo");
        // Whoever sets the widths of one network keeps the recipe's for the other.
        if let (Some(widths @ Value::Array(_)), Some(Value::Table(own))) =
            (net_arch(&mut recipe), net_arch(&mut self.0))
        {
            let both = ["pi", "vf"].map(|key| (key.into(), widths.clone()));
            let given = std::mem::replace(own, Table::from_iter(both));
            overlay(own, given);
        }
        overlay_defaults(&mut recipe, std::mem::take(&mut self.0));
        self.0 = recipe;
        Ok(())
    }
}

fn net_arch(file: &mut Table) -> Option<&mut Value> {
    file.get_mut("policy")?.get_mut("net_arch")
}

/// The table of the recipe for such environments. Neither was made for images, or for continuous
/// actions that have no bounds or come with choices.
fn kind_of(envs: &dyn VecEnv) -> Option<&'static str> {
    let actions = || envs.action_layout().leaves().iter();
    if envs.observation_layout().leaves().iter().any(Leaf::is_image) {
        None
    } else if actions().all(|leaf| matches!(leaf.space, Space::Box(_)) && leaf.is_bounded()) {
        Some("continuous")
    } else {
        actions().all(|leaf| !matches!(leaf.space, Space::Box(_))).then_some("discrete")
    }
}
