//! A program's own algorithms and environments, in run files, run folders and its own command.

use std::process::{Command, Output};
use std::sync::Once;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use tolman::algos::ActorCriticPolicy;
use tolman::prelude::*;
use tolman::tasks::CartPole;
use tolman::train::{Algorithm, CheckpointHead, Learner, Result, Setup};
use tolman::{RunFile, register_algorithm, register_environment};

use crate::Shell;

/// It has no `policy` or `replay`, does not refuse unknown keys itself, and has an option that is
/// on by default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Toy {
    rollout: u32,
    rate: f32,
    bonus: Option<f64>,
    undiscounted: bool,
}

const TOY: Toy = Toy { rollout: 8, rate: 0.01, bonus: Some(0.5), undiscounted: false };

impl Algorithm for Toy {
    const NAMES: &'static [&'static str] = &["toy", "toy-undiscounted"];

    fn name(&self) -> &'static str {
        Self::NAMES[usize::from(self.undiscounted)]
    }

    fn gamma(&self) -> f64 {
        if self.undiscounted { 1.0 } else { 0.9 }
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let mut a2c = A2c::default();
        a2c.gamma = self.gamma();
        a2c.n_steps = self.rollout as usize;
        a2c.learning_rate = f64::from(self.rate).into();
        a2c.ent_coef = self.bonus.unwrap_or(0.0);
        a2c.learner(setup)
    }
}

/// Makes a type an algorithm that learns as `$inner` does.
macro_rules! algorithm {
    ($type:ty, $name:literal, |$own:ident| $inner:expr) => {
        impl Algorithm for $type {
            const NAMES: &'static [&'static str] = &[$name];

            fn gamma(&self) -> f64 {
                0.99
            }

            fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
                let $own = self;
                $inner.learner(setup)
            }
        }
    };
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Wrapped(Dqn);
algorithm!(Wrapped, "wrapped", |own| own.0);

#[derive(Deserialize)]
struct Options {
    limit: Option<u64>,
}

fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        register_algorithm(TOY).unwrap();
        register_algorithm(Wrapped::default()).unwrap();
        register_environment("Short-v0", |options: Options| match options.limit {
            Some(0) => Err("the limit must not be 0".into()),
            limit => Ok(TimeLimit::new(CartPole::default(), limit.unwrap_or(7))),
        })
        .unwrap();
        register_environment("Plain-v0", |()| Ok(CartPole::default())).unwrap();
    });
}

const RUN_FILE: &str = "algo = 'Toy'\nenv = 'short-V0'\nseed = 3\nsteps = 96\nn_envs = 2\n\
    normalize = true\nenv_kwargs.limit = 5\nparams = { rollout = 4e0, bonus = false }";

fn resolve(changes: &[(&str, &str)]) -> tolman::Result<RunConfig> {
    register();
    let mut file = RunFile::parse(RUN_FILE)?;
    changes.iter().try_for_each(|(key, value)| file.set(key, value))?;
    file.resolve()
}

#[track_caller]
fn assert_refused<T>(result: tolman::Result<T>, message: &str) {
    let error = result.err().expect("it must be refused").to_string();
    assert!(error.contains(message), "{error}");
}

#[test]
fn a_run_file_lies_over_the_registered_defaults_and_is_written_back() {
    let mut config = resolve(&[]).unwrap();
    assert_eq!((config.algo.name(), config.env.name()), ("toy", "Short-v0"));
    assert_eq!(RunFile::parse(&config.to_toml().unwrap()).unwrap().resolve().unwrap(), config);
    assert!(config.warnings().unwrap().is_empty());

    let before = config.clone();
    let Algo::Registered(settings) = &mut config.algo else { panic!("it is not built in") };
    assert_eq!(settings.get(), Some(&Toy { rollout: 4, bonus: None, ..TOY }));
    assert!(settings.get::<Wrapped>().is_none());
    settings.get_mut::<Toy>().unwrap().rate = 0.5;
    assert_ne!(config, before);
}

#[test]
fn mistakes_are_named_as_they_are_for_built_in_ones() {
    for (key, value, message) in [
        ("params.rolout", "1", "params: unknown key `rolout`; did you mean `rollout`?"),
        ("rate", "1", "`rate` belongs in [params]"),
        ("params.rate", "fast", "params.rate: found string \"fast\", but it must be a number"),
        ("params.rollout", "-1", "params.rollout: found integer `-1`, but it must be a whole"),
        ("params.rollout", "0", "n_steps is 0"),
        ("params.undiscounted", "true", "`toy-undiscounted`, which must be registered too"),
        ("policy.net_arch", "[4]", "toy has no [policy] table"),
        ("replay.kind", "uniform", "toy has no [replay] table"),
        ("algo", "toi", "did you mean `toy`"),
        ("env", "Shrot-v0", "did you mean `Short-v0`"),
        ("env", "gym:Short-v0", "Gymnasium's need"),
        ("env", "Plain-v0", "env_kwargs: unknown key `limit`. None is valid here"),
        ("env_kwargs.limt", "1", "env_kwargs: unknown key `limt`; did you mean `limit`?"),
        ("env_kwargs.limit", "1.5", "env_kwargs.limit: found floating point `1.5`"),
        ("env_kwargs.limit", "0", "the limit must not be 0"),
    ] {
        assert_refused(resolve(&[(key, value)]).and_then(|config| config.trainer()), message);
    }
}

#[test]
fn fields_named_policy_and_replay_are_tables_of_their_own() {
    register();
    let resolve = |rest: &str| {
        RunFile::parse(&format!("algo = 'wrapped'\nenv = 'tolman:Plain-v0'\n{rest}"))?.resolve()
    };
    let config = resolve("policy.activation_fn = 'elu'\nreplay.kind = 'prioritized'").unwrap();
    let Algo::Registered(settings) = &config.algo else { panic!("it is not built in") };
    let Wrapped(dqn) = settings.get().unwrap();
    assert!(dqn.policy.activation == Activation::Elu && dqn.replay.kind == ReplayKind::Prioritized);
    config.trainer().unwrap();
    assert_refused(resolve("params.net_arch = [4]"), "`net_arch` belongs in [policy]");
    assert_refused(resolve("replay.alpha = 'x'"), "replay.alpha: found string");
}

#[test]
fn a_taken_or_unusable_name_is_refused() {
    register();
    assert_refused(register_algorithm(TOY), "`toy`: that name is registered already");
    assert_refused(register_algorithm(Ppo::default()), "`ppo`: a built-in one has that name");
    for (name, message) in [
        ("SHORT-v0", "registered already"),
        ("cartpole-v1", "a built-in one"),
        ("gym:Mine", "a name is"),
        ("", "a name is"),
    ] {
        assert_refused(register_environment(name, |()| Ok(CartPole::default())), message);
    }
}

#[test]
fn settings_that_no_run_file_could_hold_are_refused() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        a2c: A2c,
    }
    algorithm!(Flat, "flat", |own| own.a2c);
    assert_refused(register_algorithm(Flat::default()), "without `flatten`");

    #[derive(Clone, Default, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Camel {
        inner_settings: A2c,
    }
    algorithm!(Camel, "camel", |own| own.inner_settings);
    assert_refused(register_algorithm(Camel::default()), "unlike `innerSettings`");

    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Optional {
        policy: Option<ActorCriticPolicy>,
    }
    algorithm!(Optional, "optional", |_own| TOY);
    assert_refused(register_algorithm(Optional::default()), "its `policy` must be a struct");

    #[derive(Clone, Serialize, Deserialize)]
    struct Switch {
        is_on: Option<bool>,
    }
    algorithm!(Switch, "switch", |_own| TOY);
    assert_refused(register_algorithm(Switch { is_on: Some(false) }), "come back unchanged");
}

#[test]
fn a_run_folder_and_a_checkpoint_resume_exactly() {
    let (shell, options) = (Shell::new(), RunOptions::default());
    let config = resolve(&[]).unwrap();
    let create = |name| Run::create(config.clone(), Some(&shell.path(name)), &options).unwrap();
    create("whole").train(&mut []).unwrap();
    // That is in the middle of an episode and of a rollout.
    let mut stop = |trainer: &mut Trainer| Ok(Control::stop_if(trainer.agent().steps() >= 38));
    assert!(!create("broken").train(&mut [&mut stop]).unwrap().finished);

    let checkpoint = shell.path("broken/checkpoint.tolman");
    assert_eq!(
        RunConfig::of_checkpoint(&CheckpointHead::read(&checkpoint).unwrap()).unwrap(),
        config
    );
    let envs = config.env.vector(2).unwrap();
    let mut loaded = tolman::load_trainer(&checkpoint, envs, DeviceKind::Auto).unwrap();
    loaded.learn(&mut []).unwrap();
    let whole = Policy::load(shell.path("whole/policy.tolman")).unwrap();
    assert_eq!(loaded.policy().weights_hash(), whole.weights_hash());

    Run::resume(shell.path("broken"), None, &options).unwrap().train(&mut []).unwrap();
    for file in ["run.toml", "policy.tolman", "checkpoint.tolman"] {
        let [whole, resumed] = ["whole", "broken"].map(|run| shell.read(&format!("{run}/{file}")));
        assert!(whole == resumed, "{file} differs");
    }
}

#[test]
fn a_checkpoint_of_an_unregistered_algorithm_says_what_it_needs() {
    #[derive(Serialize, Deserialize)]
    struct Stranger {}
    algorithm!(Stranger, "stranger", |_own| TOY);

    let shell = Shell::new();
    let envs = || EnvConfig::new("CartPole-v1").vector(1).unwrap();
    let mut trainer = Trainer::new(&Stranger {}, envs(), &Settings::new(8)).unwrap();
    trainer.save(shell.path("saved")).unwrap();
    let loaded = tolman::load_trainer(shell.path("saved"), envs(), DeviceKind::Auto);
    assert_refused(loaded, "`stranger`, which is not built in; use a program that gives it to");
}

const LINE: &str = "TOLMAN_TEST_COMMAND_LINE";

/// The `main` of a program with its own command. It needs a process to itself, for its output and
/// its signals.
#[test]
#[ignore = "another test starts it"]
fn program() {
    let Ok(line) = env::var(LINE) else { return };
    register();
    std::process::exit(tolman_cli::run(["mine"].into_iter().chain(line.split(' '))).into());
}

fn run_program(shell: &Shell, line: &str) -> Output {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "registered::program", "--ignored"]);
    command.env(LINE, line).current_dir(shell.path("")).output().unwrap()
}

#[test]
fn a_programs_own_command_takes_what_it_has_registered() {
    let shell = Shell::new();
    fs::write(shell.path("toy.toml"), RUN_FILE).unwrap();
    for (line, printed) in [
        ("list", &["cql, toy, wrapped\n", "Short-v0, Plain-v0\n"][..]),
        ("train --config toy.toml --set eval.every=48", &["Reached step 96", "best.tolman"]),
        ("resume runs/toy-Short-v0_1 --steps 128 --json", &["\"steps\":128"]),
        ("eval runs/toy-Short-v0_1 --json", &["\"mean_length\":5.0"]),
        ("inspect runs/toy-Short-v0_1 --json", &["\"algo\":\"toy\"", "\"env\":\"Short-v0\""]),
        ("record runs/toy-Short-v0_1 -o toy.gif", &["Wrote 5 steps"]),
        ("train toy CartPole-v1 --steps 16 --out pole", &["Reached step 16"]),
        ("train a2c Short-v0 --steps 10 --out short", &["Reached step 10"]),
    ] {
        let output = run_program(&shell, line);
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{line}: {output:?}");
        assert!(printed.iter().all(|words| said.contains(words)), "{line}: {said}");
    }
    assert_eq!(run_program(&shell, "train toy Short-v0 --set params.rat=1").status.code(), Some(2));

    // Acting needs no algorithm, so the usual command can still score the policy.
    assert_eq!(shell.json("eval pole")["env"], "CartPole-v1");
    shell.assert_fails("resume pole", 2, "`toy`, which is not built in");
    shell.assert_fails("resume short", 2, "unknown environment `Short-v0`");
}
