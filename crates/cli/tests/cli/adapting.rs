//! Runs that learn to adapt.

use crate::Shell;

const TRAIN: &str = "train maml PointNavigation-v0 --steps 2000 --n-envs 2 --seed 0 --out run \
    --set env_kwargs.episodes=10 --set params.n_trials=2 --set policy.net_arch=[4] \
    --set params.adaptation_steps=1 --set eval.every=1000 --set eval.episodes=2";

#[test]
fn a_run_is_scored_after_adapting_and_its_policy_file_before() {
    let shell = Shell::new();
    shell.json(TRAIN);
    assert!(
        String::from_utf8(shell.read("run/progress.csv")).unwrap().contains("eval/after/reward")
    );
    for path in ["run", "run/checkpoint.tolman", "run/best.tolman"] {
        let scores = shell.json(&format!("eval {path} --episodes 3"));
        assert_eq!(scores["after/reward"], scores["mean_return"]);
        assert!(scores["before/reward"].is_f64() && scores["episodes"] == 3);
    }
    for line in ["eval run/policy.tolman", "export run --c run.h", "record run -o run.gif"] {
        let said = String::from_utf8(shell.run(line).stderr).unwrap();
        assert!(said.contains("before adapting"), "{line}: {said}");
    }
}

#[test]
fn an_adapted_policy_is_a_plain_one_that_names_its_task() {
    let shell = Shell::new();
    shell.json(TRAIN);
    let adapted = shell.json("adapt run --set env_kwargs.angle=1.5 -o goal.tolman");
    assert_eq!(shell.json("eval goal.tolman --episodes 1")["mean_return"], adapted["mean_return"]);
    assert!(shell.run("export goal.tolman --c goal.h").stderr.is_empty());

    shell.assert_fails("adapt run --set params.gamma=1 -o x", 2, "env_kwargs");
    shell.assert_fails("adapt run --set env_kwargs.angel=1 -o x", 2, "angel");
    shell.assert_fails("adapt run -o run/policy.tolman", 2, "belongs to a run");
    shell.assert_fails("adapt goal.tolman -o x", 2, "checkpoint");
    shell.json("train a2c CartPole-v1 --steps 1 --out plain");
    shell.assert_fails("adapt plain -o x", 2, "a2c does not adapt");
}
