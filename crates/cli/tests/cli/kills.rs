//! Runs that are killed, or whose disk fills up, end as unbroken ones do.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Instant;

use tolman::spaces::Rng;

use crate::Shell;

const ON_POLICY: &str = "--steps 6000 --n-envs 3 --set params.n_steps=40";
const OFF_POLICY: &str = "--steps 1500 --n-envs 2 --set params.learning_starts=200 --set params.buffer_size=900 \
    --set params.batch_size=16 --set params.train_freq=3 --set params.gradient_steps=1";
const META: &str = "--steps 1500 --n-envs 2 --set params.n_trials=2 --set params.gradient_steps=3";
const SEARCH: &str = "--steps 3000 --n-envs 3 --set params.population_size=7";
/// Saves come so often that many kills fall inside one.
const COMMON: &str = "--set policy.net_arch=[16] --set env_kwargs.max_episode_steps=23 --set checkpoint.every=70 \
    --set checkpoint.store_episodes=3 --set eval.every=430 --set eval.episodes=2 --quiet";

/// Every family of algorithms and every kind of buffer, and images with memory.
const RUNS: [(&str, &str); 20] = [
    ("ppo Pendulum-v1 --set normalize=true --set frame_stack=2", ON_POLICY),
    ("rainbow CartPole-v1", OFF_POLICY),
    ("sac PointReach-v0", OFF_POLICY),
    (
        "a2c CartPole-v1 --set params.log_interval=3 --set stop.max_no_improvement_evals=5",
        ON_POLICY,
    ),
    ("dqn CartPole-v1 --set params.n_steps=3", OFF_POLICY),
    ("dqn BitFlipping-v0", OFF_POLICY),
    ("qrdqn CartPole-v1 --set replay.kind=episodic", OFF_POLICY),
    ("ddpg MountainCarContinuous-v0 --set normalize=true", OFF_POLICY),
    ("td3 Pendulum-v1 --set replay.kind=prioritized-episodic", OFF_POLICY),
    ("tqc Pendulum-v1 --set params.use_sde=true --set replay.kind=prioritized", OFF_POLICY),
    ("ppo MiniBreakout-v0 --set policy.memory.size=8 --set policy.features_dim=8", ON_POLICY),
    ("dqn CueRecall-v0 --set replay.sequence_length=3", OFF_POLICY),
    ("trpo Pendulum-v1 --set params.n_critic_updates=2", ON_POLICY),
    ("te-ppo PointGoals-v0 --set params.n_epochs=2", ON_POLICY),
    (
        "iqn SparseMaze-v0 --set policy.n_quantiles=3 --set params.curiosity.net_arch=[4]",
        OFF_POLICY,
    ),
    (
        "acer CartPole-v1",
        "--steps 1500 --n-envs 2 --set params.buffer_size=900 --set params.batch_size=2",
    ),
    (
        "pearl PointNavigation-v0 --set policy.context_net_arch=[8] --set params.log_interval=2",
        META,
    ),
    ("cma-es Pendulum-v1 --set normalize.obs=true", SEARCH),
    ("pqn CueRecall-v0 --set policy.memory.size=8 --set params.log_interval=2", ON_POLICY),
    (
        "crossq Pendulum-v1 --set policy.batch_renorm.warmup_steps=60 --set policy.n_atoms=5",
        OFF_POLICY,
    ),
];

fn train_line(run: usize, seed: u64) -> String {
    format!("train {} {} {COMMON} --seed {seed} --out", RUNS[run].0, RUNS[run].1)
}

/// The cells of a log, but for those that hold wall-clock time.
fn timeless(log: &[u8]) -> Vec<Vec<&str>> {
    let lines = str::from_utf8(log).unwrap().lines().filter(|line| !line.starts_with('#'));
    let header: Vec<_> = lines.clone().next().unwrap().split(',').collect();
    let is_kept = |name: &&str| !["t", "time/fps", "time/time_elapsed"].contains(name);
    let cells = |line| {
        str::split(line, ',')
            .zip(&header)
            .filter(|(_, name)| is_kept(name))
            .map(|(cell, _)| cell)
            .collect()
    };
    lines.map(cells).collect()
}

#[track_caller]
fn assert_twins(shell: &Shell, line: &str) {
    let pair = |name| ["whole", "broken"].map(|folder| shell.read(&format!("{folder}/{name}")));
    for name in ["checkpoint.tolman", "policy.tolman", "best.tolman", "run.toml"] {
        let [whole, broken] = pair(name);
        assert!(whole == broken, "{name} differs after `{line}`");
    }
    for name in ["monitor.csv", "progress.csv"] {
        let [whole, broken] = pair(name);
        assert!(timeless(&whole).len() > 3, "{name} is too short to tell after `{line}`");
        assert_eq!(timeless(&whole), timeless(&broken), "{name} after `{line}`");
    }
    assert!(!is_saving(shell), "a half-written file is left after `{line}`");
}

fn is_saving(shell: &Shell) -> bool {
    let files = fs::read_dir(shell.path("broken")).into_iter().flatten();
    files.flatten().any(|file| file.file_name().to_string_lossy().ends_with("partial"))
}

/// Kills runs of one kind at random moments, and returns how many of the kills fell inside a save.
fn kill_often(run: usize, mut kills: usize) -> usize {
    let (mut rng, mut in_a_save) = (Rng::new(run as u64), 0);
    while kills > 0 {
        let (shell, line, started) =
            (Shell::new(), train_line(run, rng.next_u64()), Instant::now());
        shell.json(&format!("{line} whole"));
        let duration = started.elapsed();
        loop {
            // A kill can come before there is any run to resume.
            let has_begun = shell.path("broken/run.toml").exists();
            let next =
                if has_begun { "resume broken --quiet".into() } else { format!("{line} broken") };
            let mut process = shell.command(&next).stderr(Stdio::piped()).spawn().unwrap();
            if kills > 0 {
                sleep(duration.mul_f64(rng.uniform(0.0, 0.4)));
                process.kill().unwrap();
            }
            let output = process.wait_with_output().unwrap();
            if output.status.code().is_some() {
                assert!(output.status.success(), "`{line}`: {output:?}");
                break;
            }
            (kills, in_a_save) = (kills - 1, in_a_save + usize::from(is_saving(&shell)));
        }
        assert_twins(&shell, &line);
    }
    in_a_save
}

#[test]
fn a_few_kills_change_nothing() {
    (0..RUNS.len()).for_each(|run| _ = kill_often(run, 2));
}

#[test]
#[ignore = "the test above has the same runs"]
fn two_hundred_kills_change_nothing() {
    let in_a_save: usize =
        (0..RUNS.len()).map(|run| kill_often(run, 200usize.div_ceil(RUNS.len()))).sum();
    println!("{in_a_save} kills fell inside a save");
    assert!(in_a_save > 0);
}

#[test]
fn a_full_disk_is_an_error_that_spoils_nothing() {
    let (shell, line) = (Shell::new(), train_line(4, 0));
    shell.json(&format!("{line} whole"));
    // A limit on the size of files, in blocks of 512 bytes, stands in for the disk's.
    for blocks in [0, 4, 16, 32, 48] {
        let next = if blocks <= 4 { format!("{line} broken") } else { "resume broken".into() };
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; set -f; exec \"$0\" {next}");
        let mut limited = std::process::Command::new("sh");
        let output = limited
            .args(["-c", &script, env!("CARGO_BIN_EXE_tolman")])
            .current_dir(shell.path(""))
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("broken/") && said.contains("File too large"), "{output:?}");
        assert!(output.status.code() == Some(1) && !is_saving(&shell), "{output:?}");
    }
    assert!(shell.json("inspect broken/checkpoint.tolman")["steps"].as_u64() > Some(0));
    shell.json("resume broken");
    assert_twins(&shell, &line);
}
