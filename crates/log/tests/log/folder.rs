use std::collections::HashSet;
use std::{fs, thread};

use tolman_log::{create_numbered_folder, latest_numbered_folder};

use crate::support::scratch;

#[test]
fn names_are_literal() {
    let (_guard, root) = scratch();
    let parent = root.join("x[1]");
    for name in ["net[8,8]_1", "net[8,8]_9", "net8_20", "net[8,8]_b_30", "net[8,8]_+40"] {
        fs::create_dir_all(parent.join(name)).unwrap();
    }
    let folder = create_numbered_folder(&parent, "net[8,8]").unwrap();
    assert_eq!(folder, parent.join("net[8,8]_10"));
    assert!(folder.is_dir());
}

#[test]
fn a_run_continues_in_the_latest_folder_or_else_the_first() {
    let (_guard, parent) = scratch();
    assert_eq!(latest_numbered_folder(&parent, "a/b").unwrap(), parent.join("a-b_1"));
    for name in ["a-b_9", "a-b_10"] {
        fs::create_dir(parent.join(name)).unwrap();
    }
    assert_eq!(latest_numbered_folder(&parent, "a/b").unwrap(), parent.join("a-b_10"));
}

#[test]
fn a_name_stays_inside_its_parent() {
    let (_guard, parent) = scratch();
    for expected in ["..-gym-ALE-Pong--_1", "..-gym-ALE-Pong--_2"] {
        let folder = create_numbered_folder(&parent, "../gym:ALE\\Pong?\n").unwrap();
        assert_eq!(folder, parent.join(expected));
    }
}

#[test]
fn racing_runs_get_different_folders() {
    let (_guard, parent) = scratch();
    let create = || [(); 20].map(|()| create_numbered_folder(&parent, "run").unwrap());
    let folders: HashSet<_> = thread::scope(|scope| {
        let runs = [(); 4].map(|()| scope.spawn(create));
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    });
    assert_eq!(folders.len(), 80);
}

#[test]
fn running_out_of_numbers_is_an_error() {
    let (_guard, parent) = scratch();
    fs::create_dir_all(parent.join("run_18446744073709551615")).unwrap();
    assert!(create_numbered_folder(&parent, "run").is_err());
}
