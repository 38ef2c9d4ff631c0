//! Picks the functions of `helpers.c` that some code needs.

use std::collections::HashSet;

/// After its first comment, each paragraph is one function, which calls only earlier ones.
const HELPERS: &str = include_str!("helpers.c");

/// The functions that `code` calls, and those that they call.
pub fn needed_by(code: &str) -> String {
    // A checkout on Windows may have changed the ends of lines.
    let all = HELPERS.replace('\r', "");
    let mut called: HashSet<_> = names(code).collect();
    let mut needed = String::new();
    for function in all.trim_end().rsplit("\n\n") {
        if names(function).next().is_some_and(|name| called.contains(name)) {
            called.extend(names(function));
            needed = format!("{function}\n\n{needed}");
        }
    }
    needed
}

/// What follows the prefix in each function that is defined or called.
fn names(code: &str) -> impl Iterator<Item = &str> {
    code.split("$_").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0))
}
