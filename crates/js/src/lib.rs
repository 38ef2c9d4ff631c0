//! The policy runtime as a WebAssembly module, for the JavaScript package in `lib`.
//!
//! An instance of the module holds one policy and its players. No pointer comes in: JavaScript asks
//! where a buffer lies, fills or reads it between calls, and names players by their index.
//!
//! A function that can fail returns [`FAILED`], and leaves the reason as the [text](text_start).

#![allow(unsafe_code, reason = "`no_mangle` exports a function; these names clash with none")]

mod describe;
mod numbers;
mod runtime;
mod tree;

use std::cell::RefCell;

use runtime::{Result, Runtime};

/// What a function returns in place of a count or an index.
pub const FAILED: i32 = -1;

thread_local! {
    static FILE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static TEXT: RefCell<String> = const { RefCell::new(String::new()) };
    static RUNTIME: RefCell<Option<Runtime>> = const { RefCell::new(None) };
}

fn report(outcome: Result<usize>) -> i32 {
    outcome.map(|number| number as i32).unwrap_or_else(|error| {
        TEXT.set(error.0);
        FAILED
    })
}

fn attempt(work: impl FnOnce(&mut Runtime) -> Result<usize>) -> i32 {
    report(RUNTIME.with_borrow_mut(|runtime| work(runtime.as_mut().ok_or("no policy is loaded")?)))
}

/// Makes room for a file of `len` bytes, and returns where to write it.
#[unsafe(no_mangle)]
pub extern "C" fn file_start(len: usize) -> *mut u8 {
    FILE.set(vec![0; len]);
    FILE.with_borrow_mut(|file| file.as_mut_ptr())
}

/// Loads that file, and leaves the policy's spaces and origin as the text, in JSON.
#[unsafe(no_mangle)]
pub extern "C" fn load_file() -> i32 {
    report(Runtime::load(&FILE.take()).map(|runtime| {
        TEXT.set(describe::policy(runtime.policy()));
        RUNTIME.set(Some(runtime));
        0
    }))
}

/// Where the latest text lies, in UTF-8.
#[unsafe(no_mangle)]
pub extern "C" fn text_start() -> *const u8 {
    TEXT.with_borrow(|text| text.as_ptr())
}

/// Its length in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn text_len() -> usize {
    TEXT.with_borrow(String::len)
}

/// Where the `f64` lie that carry an observation in and the answer out. They never move.
#[unsafe(no_mangle)]
pub extern "C" fn numbers_start() -> *mut f64 {
    RUNTIME.with_borrow_mut(|runtime| {
        runtime.as_mut().map_or(std::ptr::null_mut(), |runtime| runtime.numbers().as_mut_ptr())
    })
}

/// How many of those there are.
#[unsafe(no_mangle)]
pub extern "C" fn numbers_len() -> i32 {
    attempt(|runtime| Ok(runtime.numbers().len()))
}

/// Adds a player, and returns its index. Only a stochastic one uses the seed.
#[unsafe(no_mangle)]
pub extern "C" fn add_player(is_stochastic: bool, seed: u64) -> i32 {
    attempt(|runtime| Ok(runtime.add_player(is_stochastic.then_some(seed))))
}

/// Frees a player. A later one may get its index.
#[unsafe(no_mangle)]
pub extern "C" fn remove_player(player: usize) -> i32 {
    attempt(|runtime| runtime.remove_player(player).map(|()| 0))
}

/// Makes a player's next observation the first of an episode.
#[unsafe(no_mangle)]
pub extern "C" fn reset_player(player: usize) -> i32 {
    attempt(|runtime| runtime.reset_player(player).map(|()| 0))
}

/// Replaces the observation in the numbers with a player's action, and returns its length.
#[unsafe(no_mangle)]
pub extern "C" fn act(player: usize) -> i32 {
    attempt(|runtime| runtime.act(player))
}

/// Replaces it with the probability of each choice, and returns how many there are.
#[unsafe(no_mangle)]
pub extern "C" fn probabilities(player: usize) -> i32 {
    attempt(|runtime| runtime.probabilities(player))
}
