//! The `tolman` command, run as a user runs it.

mod adapting;
mod bad_input;
mod commands;
mod data;
mod games;
#[cfg(unix)]
mod kills;
mod registered;
mod seeds;
mod shipping;
#[cfg(target_os = "linux")]
mod signals;
mod starting;
#[cfg(windows)]
mod windows;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

const TRAIN: &str = "train ppo CartPole-v1 --steps 512";

/// An empty working directory.
struct Shell(tempfile::TempDir);

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tolman"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let output = self.run(&format!("{line} --json"));
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, line: &str, status: i32, message: &str) {
        let output = self.run(line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains(message) && !said.contains("panicked"), "{line}: {said}");
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(status), 0),
            "{line}: {said}"
        );
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }
}
