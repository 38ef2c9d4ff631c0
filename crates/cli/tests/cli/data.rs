//! Learning from logs.

use std::fmt::Write;
use std::fs;

use crate::Shell;

const SMALL: &str = "--seed 0 --set policy.net_arch=[8] --set params.batch_size=16";
const RUN_FILE: &str =
    "algo = 'bc'\n[data]\npath = 'log.csv'\nobservations = ['cos', 'sin', 'speed']
actions = ['torque']\nreward = 'gain'\nepisode = 'trial'";

/// `rig/run.toml` beside a log of 12 trials, in which trial i has 5 rows that each earn i.
fn with_log() -> Shell {
    let (shell, mut log) = (Shell::new(), String::from("trial,cos,sin,speed,torque,gain\n"));
    for row in 0..60 {
        let (sin, cos) = f64::from(row).sin_cos();
        writeln!(log, "{0},{cos},{sin},{row},{1},{0}", row / 5, 0.5 * sin).unwrap();
    }
    fs::create_dir(shell.path("rig")).unwrap();
    fs::write(shell.path("rig/log.csv"), log).unwrap();
    fs::write(shell.path("rig/run.toml"), RUN_FILE).unwrap();
    shell
}

#[test]
fn a_log_is_summarised_and_written_for_minari() {
    let shell = with_log();
    let found = shell.json("inspect rig/run.toml");
    // A trial's last row only shows where it was cut off.
    let expected =
        [("steps", 48.0), ("truncated", 12.0), ("mean_return", 22.0), ("max_return", 44.0)];
    expected.iter().for_each(|&(key, value)| assert_eq!(found[key].as_f64(), Some(value), "{key}"));
    assert!(shell.run("export rig/run.toml --minari rig-v0").status.success());
    assert_eq!(shell.json("inspect rig-v0"), found);
    shell.assert_fails("inspect rig/log.csv", 2, "data.observations");
}

#[test]
fn an_offline_run_needs_no_environment_and_resumes_exactly_on_the_same_data_alone() {
    let shell = with_log();
    for algo in ["bc", "td3-bc", "iql", "cql"] {
        let train = format!("train --config rig/run.toml --set algo={algo} {SMALL}");
        assert_eq!(shell.json(&format!("{train} --steps 20 --out {algo}-whole"))["updates"], 20);
        shell.json(&format!("{train} --steps 7 --out {algo}"));
        shell.json(&format!("resume {algo} --steps 20"));
        let [whole, resumed] =
            ["-whole", ""].map(|end| shell.read(&format!("{algo}{end}/checkpoint.tolman")));
        assert!(whole == resumed, "{algo}");
        assert_eq!(shell.json(&format!("inspect {algo}"))["normalized"], true);
    }
    assert!(!String::from_utf8_lossy(&shell.read("bc/policy.tolman")).contains("log.csv"));

    let log = String::from_utf8(shell.read("rig/log.csv")).unwrap();
    fs::write(shell.path("rig/log.csv"), log.replace(",17,", ",18,")).unwrap();
    shell.assert_fails("resume bc --steps 30", 2, "not those that the run has learned from");
}

#[test]
fn a_clone_is_evaluated_and_then_fine_tuned_with_its_data() {
    let shell = with_log();
    assert!(shell.run("export rig/run.toml --minari data").status.success());
    shell.json(&format!(
        "train bc Pendulum-v1 --data data {SMALL} --steps 10 --set eval.episodes=1 --out clone"
    ));
    assert!(shell.run("plot clone -o curve.svg").status.success());
    assert!(
        String::from_utf8(shell.read("clone/progress.csv")).unwrap().contains("eval/mean_reward")
    );

    let train = "train sac Pendulum-v1 --init clone --data data --seed 0 --set params.batch_size=8 \
                 --set params.fine_tuning.critic_warmup=5";
    shell.json(&format!("{train} --steps 120 --out whole"));
    shell.json(&format!("{train} --steps 110 --out parts"));
    shell.json("resume parts --steps 120");
    assert!(shell.read("whole/policy.tolman") == shell.read("parts/policy.tolman"));
    assert!(String::from_utf8(shell.read("whole/progress.csv")).unwrap().contains("train/hold"));
}

#[test]
fn a_clone_with_the_bounds_of_its_log_plays_but_is_not_stretched_to_others() {
    let shell = with_log();
    shell.json(&format!("train --config rig/run.toml {SMALL} --steps 5 --out clone"));
    shell.json("eval clone --env Pendulum-v1 --episodes 1 --save-episodes played");
    let played = tolman::DataConfig::new(shell.path("played")).load(None).unwrap();
    assert!(played.transitions().all(|step| step.action.floats().unwrap()[0].abs() <= 0.5));
    shell.assert_fails("train sac Pendulum-v1 --init clone", 2, "Clone the data again");
}

#[test]
fn data_and_algorithms_that_do_not_go_together_are_refused() {
    let shell = with_log();
    assert!(shell.run("export rig/run.toml --minari data").status.success());
    for (line, message) in [
        ("bc Pendulum-v1", "give --data"),
        ("sac --data data", "needs an environment too"),
        ("ppo Pendulum-v1 --data data", "clone them with bc"),
        ("bc CartPole-v1 --data data", "the data's observations are in"),
        ("bc --data data --set eval=true", "[eval] needs an environment"),
        ("--config rig/run.toml --set data.actions=['sin']", "as an observation and as an action"),
        ("bc --data absent.csv", "absent.csv"),
        ("bc --data data --set data.epsiode=trial", "did you mean `episode`"),
    ] {
        shell.assert_fails(&format!("train {line}"), 2, message);
    }
    assert!(!shell.path("runs").exists());
}
