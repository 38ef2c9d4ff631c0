//! A run can always be stopped and kept.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::Shell;

/// Runs a line of the shell's, in which `$0` is the command, until its folder `run` is there.
fn started(shell: &Shell, line: &str) -> Child {
    let mut command = Command::new("sh");
    command.args(["-c", line, env!("CARGO_BIN_EXE_tolman")]).current_dir(shell.path(""));
    let mut process = command.stdout(Stdio::null()).spawn().unwrap();
    while !shell.path("run/monitor.csv").exists() {
        assert!(process.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(10));
    }
    process
}

fn send(signal: i32, process: &Child) {
    let line = format!("kill -{signal} {}", process.id());
    assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
}

const TRAIN: &str = "exec \"$0\" train ppo CartPole-v1 --steps 1e12 --out run --quiet";

#[test]
fn every_signal_that_asks_for_an_end_saves() {
    for signal in [libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2, libc::SIGXCPU] {
        let shell = Shell::new();
        // Whoever runs the tests may ignore some, which `sh` could not undo.
        let mut process = started(&shell, &TRAIN.replace("exec", "exec env --default-signal"));
        send(signal, &process);
        assert_eq!(process.wait().unwrap().code(), Some(128 + signal));
        assert!(shell.json("inspect run/checkpoint.tolman")["steps"].as_u64() > Some(0));
    }
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let shell = Shell::new();
    let mut process = started(&shell, &format!("trap '' HUP; {TRAIN}"));
    send(libc::SIGHUP, &process);
    sleep(Duration::from_millis(300));
    send(libc::SIGTERM, &process);
    assert_eq!(process.wait().unwrap().code(), Some(128 + libc::SIGTERM));
}

#[test]
fn an_update_or_an_evaluation_that_would_take_days_is_put_off() {
    for endless in ["params.n_epochs=1e9", "eval.every=1 --set eval.episodes=1e12"] {
        let shell = Shell::new();
        let line = format!("{TRAIN} --n-envs 1 --set params.n_steps=2 --set {endless}");
        let mut process = started(&shell, &line);
        sleep(Duration::from_millis(300));
        send(libc::SIGTERM, &process);
        assert_eq!(process.wait().unwrap().code(), Some(128 + libc::SIGTERM));
        assert!(shell.json("inspect run/checkpoint.tolman")["steps"].as_u64() <= Some(2));
    }
}

#[test]
fn a_run_resumes_in_the_memory_that_it_trained_in() {
    // The buffer takes 1.3 GB of the 2.4 GB, of which the allocator reserves some for itself.
    let train = "train sac Pendulum-v1 --steps 20 --set params.buffer_size=5e7 --out run";
    let line = format!(
        "ulimit -v 2400000; export MIMALLOC_ARENA_RESERVE=64MiB; \"$0\" {train} --threads 1 --quiet \
         && \"$0\" resume run --steps 40 --threads 1 --quiet"
    );
    let shell = Shell::new();
    assert!(started(&shell, &line).wait().unwrap().success());
}

#[test]
fn seeds_save_when_their_supervisor_is_stopped_or_killed() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let shell = Shell::new();
        let mut command =
            shell.command("train ppo CartPole-v1 --steps 1e12 --seeds 3 --threads 2 --out all");
        let process = command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        for seed in ["seed_0", "seed_1"] {
            let log = shell.path(&format!("all/{seed}/monitor.csv"));
            while std::fs::read_to_string(&log).map_or(0, |log| log.lines().count()) < 5 {
                sleep(Duration::from_millis(10));
            }
        }
        send(signal, &process);
        // Its seeds share its standard error, so this also waits for them.
        let status = process.wait_with_output().unwrap().status;
        assert_eq!(status.code(), (signal == libc::SIGTERM).then_some(128 + signal));
        for seed in ["seed_0", "seed_1"] {
            let saved = shell.json(&format!("inspect all/{seed}/checkpoint.tolman"));
            assert!(saved["steps"].as_u64() > Some(0));
        }
    }
}
