//! The trials that a run file's `[tune]` stands for.

use std::collections::BTreeSet;

use tolman::{Algo, RunFile, Sweep};

fn sweep(tune: &str) -> tolman::Result<Sweep> {
    RunFile::parse(&format!("algo = 'ppo'\nenv = 'CartPole-v1'\nsteps = 1000\n{tune}"))?.sweep()
}

const SPACE: &str = "
    [tune.space]
    params.learning_rate = { log_uniform = [1e-5, 1e-1] }
    'params.gamma' = { uniform = [0.5, 1] }
    params.n_epochs = { integer = [1, 3] }
    policy.net_arch = { choice = [[8], [16, 16]] }
";

#[test]
fn trials_fill_their_ranges_evenly() {
    let drawn = sweep(&format!("tune.trials = 1000{SPACE}")).unwrap();
    let share = |holds: &dyn Fn(&tolman::algos::Ppo, f64) -> bool| {
        let holds = |trial: &&tolman::Trial| match &trial.config.algo {
            Algo::Ppo(ppo) => holds(ppo, trial.changes[0].1.parse().unwrap()),
            other => panic!("{other:?}"),
        };
        drawn.trials.iter().filter(holds).count() as f64 / 1000.0
    };
    assert_eq!(share(&|ppo, rate| ppo.learning_rate == rate.into()), 1.0);
    assert_eq!(share(&|ppo, rate| (1e-5..=1e-1).contains(&rate) && ppo.gamma >= 0.5), 1.0);
    for (found, expected) in [
        (share(&|_, rate| rate < 1e-4), 0.25),
        (share(&|ppo, _| ppo.gamma < 0.6), 0.2),
        (share(&|ppo, _| ppo.n_epochs == 1), 1.0 / 3.0),
        (share(&|ppo, _| ppo.n_epochs == 3), 1.0 / 3.0),
    ] {
        assert!((found - expected).abs() < 0.05, "{found}, not {expected}");
    }
}

#[test]
fn more_trials_extend_the_same_ones_and_no_seed_repeats() {
    let [few, many] = [5, 50].map(|n| sweep(&format!("tune.trials = {n}{SPACE}")).unwrap());
    assert_eq!(few.trials, many.trials[..5]);
    let seeds = many.trials.iter().map(|trial| trial.config.seed.unwrap());
    assert_eq!(BTreeSet::from_iter(seeds.chain(many.fresh_seeds)).len(), 53);
    assert_ne!(sweep(&format!("seed = 1\ntune.trials = 5{SPACE}")).unwrap().trials, few.trials);
}

#[test]
fn a_bad_space_is_refused_by_name() {
    for (tune, cause) in [
        ("", "a sweep needs [tune.space]"),
        ("tune.space.params.gamma = 0.9", "tune.space.params.gamma is 0.9"),
        ("tune.space.params.gamma.uniform = [1, 0]", "lower end first"),
        ("tune.space.params.gamma.uniform = [0, inf]", "finite"),
        ("tune.space.params.gamma.uniform = [1]", "[LOW, HIGH]"),
        ("tune.space.params.gamma.log_uniform = [0, 1]", "above 0"),
        ("tune.space.params.gamma.choice = []", "at least one value"),
        ("tune.space.params.gama.choice = [1]", "gamma"),
        ("tune.space.params.n_epochs.uniform = [1, 9]", "n_epochs"),
        ("tune.space.seed.integer = [0, 9]", "its own seed"),
        ("tune.trails = 3", "trials"),
        ("tune.trials = 1e9", "from 1 to 10000"),
        ("workers = 2\ntune.space.params.gamma.choice = [1]", "no [workers]"),
    ] {
        let error = sweep(tune).unwrap_err().to_string();
        assert!(error.contains(cause), "{tune}: {error}");
    }
    let one_run = RunFile::parse(&format!("algo = 'ppo'\nenv = 'CartPole-v1'{SPACE}")).unwrap();
    assert!(one_run.resolve().unwrap_err().to_string().contains("tolman tune"));
}
