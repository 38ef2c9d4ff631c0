//! Tuned settings for pairs of an algorithm and an environment.

use super::built_in::NAMED;
use super::env::bare;
use super::tidy::into_table;
use std::sync::LazyLock;
use toml::Table;

/// Each algorithm's settings for each environment.
static PRESETS: LazyLock<Vec<(&str, String, Table)>> = LazyLock::new(|| {
    let mut presets = Vec::new();
    for named in NAMED {
        let parse = |text: &&str| text.parse::<Table>().expect("the presets are valid TOML");
        let mut own = Table::new();
        for (envs, preset) in named.presets.iter().flat_map(parse) {
            // A preset for several environments names them all, with spaces between.
            own.extend(envs.split(' ').map(|env| (env.to_owned(), preset.clone())));
        }
        presets.extend(own.into_iter().map(|(env, preset)| (named.name, env, into_table(preset))));
    }
    presets
});

/// Every pair of an algorithm and an environment that has tuned settings.
pub fn presets() -> impl Iterator<Item = (&'static str, String)> {
    PRESETS.iter().map(|(algo, env, _)| (*algo, env.clone()))
}

/// Whether a preset's name for environments, in which one `*` may stand for any text, covers `env`.
fn covers(pattern: &str, env: &str) -> bool {
    let pattern = pattern.to_lowercase();
    let env = env.to_lowercase();
    let around =
        |(start, end)| env.strip_prefix(start).is_some_and(|rest: &str| rest.ends_with(end));
    pattern.split_once('*').map_or(pattern == env, around)
}

pub(super) fn find(algo: &str, env: &str) -> Option<&'static Table> {
    let algo = algo.trim();
    // EnvPool's tasks are Gymnasium's, and so are their presets.
    let env = bare(env.trim()).trim_start_matches("envpool:");
    let found =
        PRESETS.iter().filter(|(own, envs, _)| own.eq_ignore_ascii_case(algo) && covers(envs, env));
    // A preset that names the environment goes before a pattern.
    found.min_by_key(|(_, envs, _)| envs.contains('*')).map(|(.., table)| table)
}
