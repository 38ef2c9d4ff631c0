//! Plots, recordings, exports and imports. Their content is tested in the crates that make them.

use crate::{Shell, TRAIN};

impl Shell {
    #[track_caller]
    fn said(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
fn seeds_are_plotted_as_one_band() {
    let shell = Shell::new();
    (0..2).for_each(|_| _ = shell.json(TRAIN));
    shell.said("plot runs -o curves.svg --title Balancing");
    let svg = String::from_utf8(shell.read("curves.svg")).unwrap();
    assert!(svg.contains("Balancing") && svg.contains("median of 2"), "{svg}");
    shell.said("plot runs/ppo-CartPole-v1_1 --key train/loss -o loss.PNG");
    assert!(shell.read("loss.PNG").starts_with(b"\x89PNG"));
    shell.assert_fails("plot runs --key loss -o x.svg", 2, "train/loss");
    shell.assert_fails("plot runs -o x.pdf", 2, "svg");
    shell.assert_fails("plot runs -o missing/x.svg", 2, "folder does not exist");
}

#[test]
fn every_built_in_task_is_recorded() {
    let shell = Shell::new();
    for task in tolman::tasks::names() {
        // An episode of a bandit is one pull, and a joined trial is many.
        let more = if task == "Bandits-v0" { "--set env_kwargs.rl2=true" } else { "" };
        shell.json(&format!("train a2c {task} --steps 1 --out {task} {more}"));
        assert!(
            shell
                .said(&format!("record {task} -o {task}.gif --max-steps 3"))
                .contains("3 steps, cut off")
        );
        assert!(shell.read(&format!("{task}.gif")).starts_with(b"GIF89a"));
    }
    shell.assert_fails("record CartPole-v1 --env Pendulum-v1 -o x.gif", 2, "observation space");
}

#[test]
fn a_policy_and_episodes_are_exported() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --set checkpoint.store_episodes=4 --out run"));
    assert_eq!(shell.json("inspect run/checkpoint.tolman")["stored_episodes"], 4);
    shell.said("export run --onnx policy.onnx --c both.h --episodes stored");
    let policy = tolman::policy::Policy::load(shell.path("run/policy.tolman")).unwrap();
    assert!(shell.read("policy.onnx") == tolman_onnx::to_onnx(&policy).unwrap());
    shell.said("export run --c cart-pole.h");
    for (file, prefix) in [("both.h", "both"), ("cart-pole.h", "cart_pole")] {
        assert!(shell.read(file) == tolman_c::to_c(&policy, prefix).unwrap().as_bytes());
    }
    assert_eq!(shell.json("inspect stored")["episodes"], 4);

    let scores = shell.json("eval run --episodes 20 --save-episodes played");
    let played = shell.json("inspect played");
    assert!(played["kind"] == "buffer" && played["episodes"] == 20);
    assert_eq!(played["steps"].as_f64().unwrap() / 20.0, scores["mean_length"]);

    std::fs::copy(shell.path("run/policy.tolman"), shell.path("copy")).unwrap();
    for (line, reason) in [
        ("export run --onnx run/../run/best.tolman", "belongs to a run"),
        ("eval copy --save-episodes run/monitor.csv", "belongs to a run"),
        ("import model.zip -o run/checkpoint.tolman", "belongs to a run"),
        ("export copy --onnx copy", "holds a policy"),
        ("export run --onnx run", "not a regular file"),
        ("export run --onnx both --episodes ./both", "a file each"),
        ("export run --onnx both --c ./both", "a file each"),
        ("export copy --c copy", "holds a policy"),
    ] {
        shell.assert_fails(line, 2, reason);
    }
    shell.json(&format!("{TRAIN} --out bare"));
    shell.assert_fails("export bare --episodes x", 2, "store_episodes");
}

#[test]
fn an_export_replaces_only_an_earlier_one_of_its_kind() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --set checkpoint.store_episodes=4 --out run"));
    (0..2).for_each(|_| _ = shell.said("export run --onnx policy.onnx --c policy.h"));
    std::fs::write(shell.path("main.c"), "int main;").unwrap();
    for (line, reason) in [
        ("export run --c main.c --episodes stored", "not a C header that Tolman exported"),
        ("export run --onnx main.c --episodes stored", "not an ONNX model that Tolman exported"),
        ("export run --c policy.onnx", "not a C header"),
        ("export run --onnx policy.h", "not an ONNX model"),
        ("export run --episodes main.c", "another program's file"),
    ] {
        shell.assert_fails(line, 2, reason);
    }
    assert!(shell.read("main.c") == b"int main;" && !shell.path("stored").exists());
}

#[test]
fn an_export_needs_a_format_and_a_name() {
    let shell = Shell::new();
    for flag in ["--onnx", "--c", "--episodes", "--minari"] {
        shell.assert_fails("export run", 2, &format!("{flag} <"));
        shell.assert_fails(&format!("export run {flag} -"), 2, "standard output");
    }
    shell.assert_fails("import model.zip -o -", 2, "standard output");
}

#[test]
fn a_zip_points_to_import_and_import_names_what_is_wrong() {
    let shell = Shell::new();
    std::fs::write(shell.path("model.zip"), b"PK\x03\x04 and then nothing").unwrap();
    std::fs::write(
        shell.path("sb3.zip"),
        include_bytes!("../../../import/tests/import/fixtures/v1_ddpg.zip"),
    )
    .unwrap();
    shell.assert_fails("eval sb3.zip", 2, "tolman import");
    shell.assert_fails("eval model.zip", 2, "damaged: as a zip");
    shell.assert_fails("import model.zip -o policy.tolman", 2, "model.zip");
    assert!(!shell.path("policy.tolman").exists());
}
