use crate::{Shell, TRAIN};

#[test]
fn a_run_is_trained_inspected_evaluated_and_continued() {
    let shell = Shell::new();
    let trained = shell.json(&format!("{TRAIN} --set env_kwargs.max_episode_steps=5"));
    let out = trained["out"].as_str().unwrap();
    assert_eq!(shell.path(out), shell.path("runs/ppo-CartPole-v1_1"));
    assert!(
        trained["steps"] == 512 && trained["updates"] == 40 && trained["train_seconds"].is_f64()
    );

    let [policy, checkpoint] =
        ["", "/checkpoint.tolman"].map(|file| shell.json(&format!("inspect {out}{file}")));
    assert!(policy["kind"] == "policy" && checkpoint["kind"] == "checkpoint");
    assert!(policy["format_version"] == 2 && policy["algo"] == "ppo" && policy["steps"] == 512);
    assert_eq!(policy["weights_hash"], checkpoint["weights_hash"]);

    let scores = shell.json(&format!("eval {out} --episodes 3"));
    assert!(scores["episodes"] == 3 && scores["mean_return"] == 5.0 && scores["std_return"] == 0.0);
    assert_eq!(shell.json(&format!("eval {out} --env CartPole-v1"))["mean_length"], 5.0);

    assert_eq!(shell.json(&format!("resume {out} --steps 1e3"))["steps"], 1024);
    assert_ne!(shell.json(&format!("inspect {out}"))["weights_hash"], policy["weights_hash"]);
}

#[test]
fn the_run_file_repeats_a_run_that_had_no_seed() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --out a"));
    shell.json(&format!("{TRAIN} --out b"));
    shell.json("train --config a/run.toml --out again");
    assert!(shell.read("a/policy.tolman") == shell.read("again/policy.tolman"));
    let [first, again, other] = [0, 0, 1]
        .map(|seed| shell.json(&format!("eval a --stochastic --episodes 50 --seed {seed}")));
    assert!(first == again && first != other);
    assert_ne!(shell.json("inspect a")["weights_hash"], shell.json("inspect b")["weights_hash"]);
}

#[test]
fn the_thread_count_changes_nothing() {
    let shell = Shell::new();
    for threads in [1, 2] {
        shell.json(&format!("train a2c CartPole-v1 --seed {} --n-envs 1024 --threads {threads} --steps 20000 --out {threads}", u64::MAX));
    }
    assert!(shell.read("1/checkpoint.tolman") == shell.read("2/checkpoint.tolman"));
}

#[test]
fn quiet_is_quiet_in_every_part_and_the_default_is_not() {
    let shell = Shell::new();
    let quiet = shell.run(&format!("{TRAIN} --quiet --set eval.every=100 --out quiet"));
    assert!(
        quiet.status.success() && quiet.stdout.is_empty() && quiet.stderr.is_empty(),
        "{quiet:?}"
    );
    assert!(shell.path("quiet/best.tolman").exists());

    let loud = shell.run(TRAIN);
    assert!(String::from_utf8_lossy(&loud.stderr).contains("ep_rew_mean"));
    assert!(String::from_utf8_lossy(&loud.stdout).contains("Mean return"));
}

#[test]
fn list_shows_what_there_is() {
    let listed = String::from_utf8(Shell::new().run("list").stdout).unwrap();
    assert!(
        ["ppo", "a2c", "Acrobot-v1", "cpu", "Presets"].iter().all(|name| listed.contains(name))
    );
    #[cfg(target_arch = "x86_64")]
    assert_eq!(listed.contains("Instructions: AVX-512"), is_x86_feature_detected!("avx512f"));
}

#[cfg(unix)]
#[test]
fn a_signal_ends_the_run_with_a_checkpoint() {
    use std::io::{BufRead, BufReader, read_to_string};
    use std::process::{Command, Stdio};

    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let shell = Shell::new();
        let mut endless =
            shell.command("train ppo CartPole-v1 --steps 1e12 --out run --set stop.seconds=60");
        let mut child = endless.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        // Signals are caught by the time of the first line.
        let mut said = BufReader::new(child.stderr.take().unwrap());
        said.read_line(&mut String::new()).unwrap();
        // Twice, as `timeout` does.
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {0} {0}", child.id())])
            .status()
            .unwrap();
        read_to_string(said).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert!(shell.json("inspect run/checkpoint.tolman")["steps"].as_u64() > Some(0));
    }
}

#[test]
fn a_closed_standard_error_does_not_lose_the_run() {
    let (shell, (reader, writer)) = (Shell::new(), std::io::pipe().unwrap());
    drop(reader);
    assert!(
        shell
            .command(&format!("{TRAIN} --out run"))
            .stderr(writer)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(shell.json("inspect run")["steps"], 512);
}

#[test]
fn a_buffer_file_is_inspected() {
    let (shell, mut config) =
        (Shell::new(), tolman::RunConfig::preset("dqn", "CartPole-v1").unwrap());
    config.seed = Some(0);
    let mut trainer = config.trainer().unwrap();
    (0..7).for_each(|_| _ = trainer.step().unwrap());
    trainer.agent().replay_buffer().unwrap().save(shell.path("buffer")).unwrap();
    let buffer = shell.json("inspect buffer");
    assert!(buffer["kind"] == "buffer" && buffer["steps"] == 7 && buffer["replay"] == "uniform");
    shell.assert_fails("eval buffer", 2, "is a buffer file");
}
