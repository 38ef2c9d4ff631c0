//! What the examples share.

/// How many steps to train for: the program's argument, or else `default`.
pub fn steps(default: u64) -> tolman::Result<u64> {
    let Some(text) = std::env::args_os().nth(1) else { return Ok(default) };
    let refusal = || tolman::Error::Setting(format!("{text:?} is not a whole number of steps"));
    text.to_string_lossy().parse().map_err(|_| refusal())
}

/// Compiles the Rust in the README as a test.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

/// The same for the page on several agents.
#[cfg(doctest)]
#[doc = include_str!("../../docs/games.md")]
struct Games;
