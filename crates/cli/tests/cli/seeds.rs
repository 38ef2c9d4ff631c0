//! Several seeds, their comparison, and the recipes of `auto`.

use std::fs;

use serde_json::json;

use crate::{Shell, TRAIN};

#[test]
fn seeds_end_as_lone_runs_do_and_resume_together() {
    let shell = Shell::new();
    let line = "train sac Pendulum-v1 --set policy.net_arch=[8] --set params.batch_size=8";
    let first = shell.json(&format!("{line} --steps 150 --seed 7 --seeds 3 --threads 2 --out all"));
    assert_eq!((&first["finished"], &first["runs"][2]["steps"]), (&json!(true), &json!(150)));
    shell.json("resume all --steps 300");
    shell.assert_fails("resume all --steps 10", 2, "already taken");
    let policies = [7, 8, 9].map(|seed| {
        shell.json(&format!("{line} --steps 150 --seed {seed} --out {seed}"));
        shell.json(&format!("resume {seed} --steps 300"));
        let lone = shell.read(&format!("{seed}/policy.tolman"));
        assert!(lone == shell.read(&format!("all/seed_{seed}/policy.tolman")));
        lone
    });
    assert!(policies[0] != policies[1]);
}

#[test]
fn a_seed_that_fails_is_named_and_the_others_go_on() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --seeds 3 --out all"));
    fs::write(shell.path("all/seed_0/checkpoint.tolman"), "spoilt").unwrap();
    shell.assert_fails("resume all --steps 1024", 1, "did not finish: all/seed_0 (");
    assert_eq!(shell.json("inspect all/seed_2/policy.tolman")["steps"], 1024);
}

#[test]
fn seeds_that_cannot_be_trained_leave_nothing() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --out taken/seed_1"));
    for (more, message) in [
        ("--seeds 0", "--seeds"),
        ("--seeds 1001", "from 1 to 1000"),
        ("--seeds 2 --seed 18446744073709551615", "low enough"),
        ("--seeds 2 --workers 2", "cannot have workers"),
        ("--seeds 2 --set params.gamma=7", "gamma"),
        ("--seeds 2 --out taken", "seed_1"),
    ] {
        shell.assert_fails(&format!("{TRAIN} {more}"), 2, message);
    }
    assert!(!shell.path("runs").exists() && !shell.path("taken/seed_0").exists());
}

#[test]
fn runs_from_other_weights_are_a_group_of_their_own() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --seed 0 --seeds 2 --out fresh"));
    shell.json(&format!("{TRAIN} --seed 2 --seeds 2 --init fresh/seed_0 --out warm"));
    let groups = &shell.json("compare fresh warm")["groups"];
    assert_eq!([&groups[0]["seeds"], &groups[1]["seeds"]], [2, 2]);
    assert!(groups[1]["name"].as_str().unwrap().contains("init=fresh/seed_0"));
    // Two seeds give no interval.
    assert!(groups[0]["low"].is_null());
}

#[test]
fn a_comparison_says_the_same_in_each_form() {
    let shell = Shell::new();
    for (group, scores) in [("a|*b", [1, 2, 9]), ("other", [0, 2, 3])] {
        for (seed, score) in scores.into_iter().enumerate() {
            let folder = shell.path(&format!("{group}/seed_{seed}"));
            fs::create_dir_all(&folder).unwrap();
            let log = format!("time/total_timesteps,time/time_elapsed,x\n5,1,0\n9,4,{score}\n");
            fs::write(folder.join("progress.csv"), log).unwrap();
        }
    }
    let line = "compare a|*b other --key x --score 2";
    let group = &shell.json(line)["groups"][0];
    assert_eq!(
        ["iqm", "low", "high", "seconds_to_score"].map(|key| group[key].as_f64().unwrap()),
        [4.0, 1.0, 9.0, 4.0]
    );
    assert_eq!(group["beats"], json!([null, 5.5 / 9.0]));

    let text = |more| String::from_utf8(shell.run(&format!("{line} {more}")).stdout).unwrap();
    let cells = "| 3 | 9 | 4.000 | 1.000 to 9.000 | 2 of 3 | 9 | 4.0 | - | 61% |";
    let (markdown, plain) = (text("--markdown"), text(""));
    assert!(markdown.contains(r"a\|\*b") && markdown.contains(cells), "{markdown}");
    let words = Vec::from_iter(plain.split_whitespace()).join(" ");
    assert!(words.contains(cells.replace("| ", "").trim_end_matches(" |")), "{plain}");

    assert!(shell.run("plot other --key x --x time -o time.svg").status.success());
    assert!(String::from_utf8(shell.read("time.svg")).unwrap().contains("Seconds"));
    shell.assert_fails("compare other --key y", 2, "the keys are");
    shell.assert_fails("compare nowhere", 2, "nowhere");
}

#[test]
fn auto_follows_the_spaces_and_yields_to_what_is_set() {
    let shell = Shell::new();
    let recipes: toml::Table = include_str!("../../../tolman/presets/auto.toml").parse().unwrap();
    for (env, kind) in
        [("Pendulum-v1", "continuous"), ("Acrobot-v1", "discrete"), ("ConnectFour-v0", "discrete")]
    {
        shell.json(&format!("train auto {env} --steps 64 --set params.gamma=0.5 --out {env}"));
        let text = String::from_utf8(shell.read(&format!("{env}/run.toml"))).unwrap();
        let (run, recipe): (toml::Table, _) = (text.parse().unwrap(), &recipes[kind]);
        assert_eq!([&run["algo"], &run["n_envs"]], [&recipe["algo"], &recipe["n_envs"]]);
        assert_eq!(run["params"]["batch_size"], recipe["params"]["batch_size"]);
        assert_eq!(run["params"]["n_steps"], recipe["params"]["n_steps"]);
        assert_eq!(run["params"]["gamma"].as_float(), Some(0.5));
        shell.json(&format!("resume {env} --steps 1024"));
    }
    shell.json("train auto Pendulum-v1 --steps 4 --set policy.net_arch.pi=[8] --out narrow");
    let run: toml::Table = str::from_utf8(&shell.read("narrow/run.toml")).unwrap().parse().unwrap();
    assert_eq!(run["policy"]["net_arch"]["vf"], recipes["continuous"]["policy"]["net_arch"]);
    shell.assert_fails("train auto Nowhere-v0", 2, "Nowhere-v0");
}
