use std::fs;

use crate::{Shell, TRAIN};

#[test]
fn bad_settings_are_refused_before_anything_is_written() {
    let shell = Shell::new();
    for (options, message) in [
        ("--set params.gama=0.9", "did you mean `gamma`"),
        ("--set params.gamma=1.5", "gamma is 1.5"),
        ("--set params.gamma", "KEY=VALUE"),
        ("--n-envs 0", "n_envs is 0"),
        ("--n-envs 99999999999", "n_envs is 99999999999"),
        ("--threads 0", "threads is 0"),
        ("--device cuda", "cuda"),
        ("--set params.use_sde=true", "the action space is Discrete(2)"),
        ("--set frame_stack=1e12", "frame_stack"),
        ("--set env_kwargs.g=9", "max_episode_steps"),
        ("--set eval.episodes=0", "eval.episodes is 0"),
        ("--set checkpoint.every=0", "checkpoint.every is 0"),
        ("--set stop.score=10", "eval.every"),
        ("--config run.toml", "cannot be used with"),
    ] {
        shell.assert_fails(&format!("{TRAIN} {options}"), 2, message);
    }
    shell.assert_fails("train ppo CartPole-v9", 2, "did you mean `CartPole-v1`");
    shell.assert_fails("train --config missing.toml", 2, "cannot read missing.toml");
    shell.assert_fails("resume nowhere", 2, "not a run folder");
    shell.assert_fails("eval nothing", 2, "cannot read nothing");
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 0);
}

#[test]
fn a_taken_or_unwritable_folder_is_refused() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --out run"));
    let saved = shell.read("run/policy.tolman");
    shell.assert_fails(&format!("{TRAIN} --out run"), 2, "tolman resume \"run\"");
    shell.assert_fails(
        &format!("{TRAIN} --out run/policy.tolman/inside"),
        2,
        "cannot create the folder",
    );
    shell.assert_fails("eval run --env Pendulum-v1", 2, "observation space");
    assert!(shell.read("run/policy.tolman") == saved);
}

#[test]
fn a_damaged_file_is_refused_and_the_logs_stay() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --out run"));
    let (whole, log) = (shell.read("run/checkpoint.tolman"), shell.read("run/progress.csv"));
    let (mut flipped, mut newer) = (whole.clone(), whole.clone());
    flipped[whole.len() * 3 / 4] ^= 1;
    newer[8..12].copy_from_slice(&999u32.to_le_bytes());
    for (bytes, message) in [
        (&whole[..whole.len() - 9], "damaged"),
        (&flipped, "checksum"),
        (&newer, "version 999"),
        (b"", "not a Tolman file"),
    ] {
        fs::write(shell.path("run/checkpoint.tolman"), bytes).unwrap();
        for line in ["resume run", "eval run/checkpoint.tolman", "inspect run/checkpoint.tolman"] {
            shell.assert_fails(line, 2, message);
        }
        assert!(
            shell.read("run/checkpoint.tolman") == bytes && shell.read("run/progress.csv") == log
        );
    }
}

#[test]
fn a_run_that_diverges_fails_and_keeps_its_last_checkpoint() {
    let shell = Shell::new();
    shell.assert_fails(
        &format!("{TRAIN} --out run --set params.learning_rate=1e30 --set checkpoint.every=200"),
        1,
        "is not finite",
    );
    assert_eq!(shell.json("inspect run")["steps"], 200);
}
