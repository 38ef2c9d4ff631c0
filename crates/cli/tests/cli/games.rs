use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::Shell;

const SMALL: &str = "--seed 0 --n-envs 4 --set params.n_steps=16 --set params.batch_size=64 \
                     --set params.n_epochs=1 --set policy.net_arch=[8] --set eval.every=128 \
                     --set eval.episodes=8 --set params.learning_rate=0.01";

fn play(shell: &Shell, line: &str, moves: &str) -> String {
    let mut child =
        shell.command(line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(moves.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn self_play_resumes_with_its_pool_and_its_policy_plays_matches() {
    let shell = Shell::new();
    let train = format!(
        "train ppo ConnectFourDuel-v0 {SMALL} --set self_play.every=64 --set self_play.pool=3"
    );
    shell.json(&format!("{train} --steps 640 --out whole"));
    shell.json(&format!("{train} --steps 640 --out parts --set stop.score=-9"));
    let file = String::from_utf8(shell.read("whole/run.toml")).unwrap();
    fs::write(shell.path("parts/run.toml"), file).unwrap();
    assert_eq!(shell.json("resume parts")["restarted_episodes"], false);
    let pool = Vec::from_iter(
        fs::read_dir(shell.path("whole/pool")).unwrap().map(|entry| entry.unwrap().file_name()),
    );
    assert_eq!((pool.len(), fs::read_dir(shell.path("parts/pool")).unwrap().count()), (3, 3));
    let members = pool.iter().map(|name| format!("pool/{}", name.display()));
    for name in members.chain(["policy.tolman".into(), "best.tolman".into()]) {
        let [whole, parts] = ["whole", "parts"]
            .map(|run| tolman::prelude::Policy::load(shell.path(run).join(&name)).unwrap());
        assert_eq!(whole.weights_hash(), parts.weights_hash(), "{name}");
    }

    let result = shell.json("match whole search:2 --games 20 --opening 2");
    assert!(result["losses"].as_u64() > Some(15) && result["games"] == 20, "{result}");
    let result = shell.json("match whole parts/policy.tolman --games 10 --deterministic");
    assert_eq!(result["wins"], result["losses"], "the seats are swapped");
    assert_eq!(shell.json("eval whole")["groups"].as_array().unwrap().len(), 2);
    // It has the spaces of the task for one.
    assert_eq!(shell.json("eval whole --env ConnectFour-v0").get("groups"), None);
}

#[test]
fn each_group_has_a_file_and_a_frozen_player_is_kept_with_the_run() {
    let shell = Shell::new();
    let train = format!("train ppo KuhnPoker-v0 {SMALL} --steps 256 --set self_play=false");
    shell.json(&format!("{train} --set agents.shared=false --out both"));
    let [first, second] = ["policy", "policy.second"]
        .map(|name| shell.json(&format!("eval both/{name}.tolman --episodes 50")));
    assert_eq!(first["groups"], second["groups"]);
    assert_eq!(first["mean_return"].as_f64(), second["mean_return"].as_f64().map(|own| -own));
    shell.json("eval both/best.second.tolman");
    let log = String::from_utf8(shell.read("both/progress.csv")).unwrap();
    for key in
        ["groups/second/win_rate", "learners/second/train/loss", "eval/groups/first/mean_reward"]
    {
        assert!(log.lines().next().unwrap().contains(key), "{key}");
    }

    shell.json(&format!("{train} --set agents.players.second=both --out against"));
    assert_eq!(shell.read("against/policy.second.tolman"), shell.read("both/policy.second.tolman"));

    fs::rename(shell.path("both/policy.second.tolman"), shell.path("rival.tolman")).unwrap();
    shell.assert_fails("eval both", 2, "trained beside one for \"second\"");
    shell.json(&format!("{train} --set agents.players.second=rival.tolman --out one"));
    assert_eq!(shell.read("one/policy.second.tolman"), shell.read("rival.tolman"));
    let folder = shell.path("").display().to_string();
    assert!(!String::from_utf8_lossy(&shell.read("one/policy.tolman")).contains(&folder));
    fs::remove_file(shell.path("rival.tolman")).unwrap();
    assert_eq!(shell.json("resume one --steps 512")["finished"], true);
    shell.json("eval one/best.tolman");
}

#[test]
fn what_is_set_holds_over_a_preset_and_over_self_plays_own_defaults() {
    let shell = Shell::new();
    for (out, set, has, lacks) in [
        ("a", "agents.players.second=perfect", "[agents.players]", "[self_play]"),
        ("b", "agents.shared=true", "shared = true", "[self_play]"),
        ("c", "eval=false", "[self_play]", "[eval]"),
        ("d", "self_play.opening=30", "every = 10000\nepisodes = 100", "eval = false"),
    ] {
        shell
            .json(&format!("train ppo TicTacToe-v0 --steps 64 --n-envs 4 --set {set} --out {out}"));
        shell.json(&format!("resume {out} --steps 128"));
        let file = String::from_utf8(shell.read(&format!("{out}/run.toml"))).unwrap();
        assert!(file.contains(has) && !file.contains(lacks), "{file}");
    }
}

#[test]
fn a_person_plays_in_the_terminal() {
    let shell = Shell::new();
    let line = "play perfect --env TicTacToe-v0 --seed 0";
    let text = play(&shell, line, "zero\n 1\r\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    assert!(text.contains("\"zero\" is not a move") && text.contains("\"1\" is not a move"));
    // Perfect play answers a corner with the centre, must block at 3, and then wins at 7.
    assert!(text.ends_with("You lost, with a return of -1.\n"), "{text}");
    assert!(play(&shell, &format!("{line} --seat second"), "").ends_with("left unfinished.\n"));
    shell.assert_fails(&format!("{line} --seat 3"), 2, "the agents are [\"first\", \"second\"]");
}

#[test]
fn a_recording_ends_with_the_deciding_move() {
    let shell = Shell::new();
    shell.json(&format!("train ppo TicTacToe-v0 {SMALL} --steps 64 --out run"));
    assert!(shell.run("record run -o game.gif").status.success());

    let mut games = tolman::EnvConfig::new("TicTacToe-v0").games(1, None).unwrap();
    let (players, seats) =
        tolman::Lineup::load(shell.path("run"), &games).unwrap().seated(&games, true).unwrap();
    let path = shell.path("again.gif");
    let recorded =
        tolman_plot::record_game(&mut games, (&players, &seats), &Default::default(), path)
            .unwrap();
    assert!(games.is_over(0) && recorded.steps >= 5 && recorded.frames == recorded.steps + 1);
    assert_eq!(shell.read("game.gif"), shell.read("again.gif"));
}

#[test]
fn what_is_no_game_or_no_player_is_refused() {
    let shell = Shell::new();
    shell.json("train ppo CartPole-v1 --steps 64 --out pole");
    for (line, cause) in [
        ("match pole pole", "CartPole-v1 has one agent"),
        ("play pole", "CartPole-v1 has one agent"),
        ("match pole random --env TicTacToe-v0", "but \"first\" sees"),
        ("match random random", "give its game with --env"),
        ("match random search:99 --env ConnectFour-v0", "\"search:99\" is not"),
        ("match random random --env TicTacToe-v0 --opening 9", "no game outlasts"),
        ("eval pole --env KuhnPoker-v0", "but \"first\" sees"),
        ("train ppo CartPole-v1 --set self_play=true", "has one agent"),
        ("train ppo pettingzoo:mpe2.simple_spread_v4", "that the Python package installs"),
    ] {
        shell.assert_fails(line, 2, cause);
    }
}
