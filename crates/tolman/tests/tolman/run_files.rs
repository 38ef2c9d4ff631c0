use std::fs;

use tolman::RunFile;
use tolman::prelude::*;

const HEAD: &str = "algo = 'PPO'\nenv = 'CartPole-v1'\n";

fn resolve(rest: &str) -> tolman::Result<RunConfig> {
    RunFile::parse(&format!("{HEAD}{rest}"))?.resolve()
}

fn ppo(config: RunConfig) -> Ppo {
    let Algo::Ppo(ppo) = config.algo else { panic!("not PPO") };
    ppo
}

#[test]
fn a_file_lies_over_the_defaults_and_takes_numbers_either_way() {
    let config = resolve(
        "steps = 1e6\n[params]\ngamma = 1\nn_steps = 3.2e1\nlearning_rate = { start = 1, end = 0 }",
    )
    .unwrap();
    assert_eq!((config.steps, config.n_envs), (1_000_000, 1));
    let mut expected = Ppo::default();
    (expected.gamma, expected.n_steps, expected.learning_rate) =
        (1.0, 32, Schedule::linear(1.0, 0.0));
    assert_eq!(ppo(config), expected);
}

#[test]
fn changes_go_over_a_preset_under_either_name() {
    let mut file = RunFile::preset("Ppo", "Acrobot-v1");
    for (key, value) in [
        ("params.learning_rate", "0.1"),
        ("params.learning_rate.start", ".5"),
        ("params.learning_rate.end", "0"),
        ("policy.activation", "elu"),
        ("policy.activation_fn", "ReLU"),
        ("policy.net_arch", "[16, 4]"),
        ("policy.net_arch.pi", "[8]"),
        ("normalize.norm_reward", "false"),
        ("seed", "18446744073709551615"),
    ] {
        file.set(key, value).unwrap();
    }
    let config = file.resolve().unwrap();
    assert_eq!(RunFile::parse(&config.to_toml().unwrap()).unwrap().resolve().unwrap(), config);
    assert_eq!(
        (config.n_envs, config.seed, config.normalize),
        (16, Some(u64::MAX), Normalize::new(true, false))
    );
    let ppo = ppo(config);
    assert_eq!(
        (ppo.learning_rate, ppo.policy.activation),
        (Schedule::linear(0.5, 0.0), Activation::Relu)
    );
    assert_eq!(ppo.policy.net_arch.vf, [16, 4]);
}

#[test]
fn mistakes_are_named_with_their_key() {
    for (text, message) in [
        ("stepz = 1", "unknown key `stepz`; did you mean `steps`? The valid ones are: algo, env,"),
        ("[params]\ngama = 1", "params: unknown key `gama`; did you mean `gamma`?"),
        ("[params]\nclip_range = { start = 1, ned = 0 }", "params.clip_range: unknown key `ned`"),
        (
            "[policy]\nactivation = 'rellu'",
            "policy.activation: unknown value `rellu`; did you mean `relu`?",
        ),
        (
            "[policy]\nnet_arch = [64, 1.5]",
            "policy.net_arch[1]: found floating point `1.5`, but it must be a whole",
        ),
        ("steps = -1", "steps: found integer `-1`, but it must be a whole number from 0 up"),
        ("steps = 1e300", "steps: found floating point"),
        ("normalize = [true, false]", "normalize: found a list, but it must be a table"),
        ("[params]\ngamma = '0,9'", "params.gamma: found string \"0,9\", but it must be a number"),
        ("[params.policy]\northo_init = false", "params: `policy` belongs at the top level"),
        ("gamma = 0.9", "`gamma` belongs in [params], as `params.gamma`"),
        ("[policy]\nnet_arch = { pi = [8] }", "policy.net_arch: the key `vf` is missing"),
        ("[replay]\nkind = 'uniform'", "ppo has no [replay] table"),
        ("eval.evry = 1", "eval: unknown key `evry`; did you mean `every`?"),
        ("eval.eval = 1", "eval: unknown key `eval`"),
        ("eval = 1", "eval: found integer `1`, but it must be a table"),
        ("params.use_sde = 1", "params.use_sde: found integer `1`, but it must be true or false"),
        ("policy.activation = 1", "found integer `1`, but it must be a name in quotes"),
        ("policy.net_arch.pi = 1", "policy.net_arch.pi: found integer `1`, but it must be a list"),
        ("steps = 1\nsteps = 2", "invalid TOML on line 4"),
    ] {
        let error = resolve(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(
        RunFile::parse("algo = 'ppo'")
            .unwrap()
            .resolve()
            .unwrap_err()
            .to_string()
            .contains("`env` is missing")
    );
}

#[test]
fn an_unknown_name_lists_the_valid_ones() {
    let error = RunConfig::preset("poo", "CartPole-v1").unwrap_err().to_string();
    assert!(error.contains("did you mean `ppo`") && error.contains("a2c"), "{error}");
    let error = RunConfig::preset("ppo", "cartpole").unwrap().trainer().err().unwrap().to_string();
    assert!(
        error.contains("did you mean `CartPole-v1`") && error.contains("Pendulum-v1"),
        "{error}"
    );
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = format!("# réglages\n{HEAD}steps = 7\n").replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = text.chars().map(|letter| letter as u8).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [text.into_bytes(), marked.into_bytes(), utf16, latin1] {
        fs::write(file.path(), bytes).unwrap();
        assert_eq!(
            RunFile::read(file.path()).unwrap().resolve().unwrap(),
            resolve("steps = 7").unwrap()
        );
    }
    fs::write(file.path(), vec![b'#'; 2 << 20]).unwrap();
    assert!(RunFile::read(file.path()).unwrap_err().to_string().contains("at most 1 MiB"));
}

#[test]
fn a_name_sets_switches_that_a_file_can_change_one_by_one() {
    let text = "algo = 'Rainbow'\nenv = 'x'\nparams.train_freq = [2, 'episode']\npolicy.noisy = false\nreplay.beta = 1";
    let mut expected = Dqn::rainbow();
    (expected.policy.noisy, expected.replay.beta) = (false, 1.0.into());
    expected.train_freq = tolman::train::TrainFreq::Episodes(2);
    assert_eq!(RunFile::parse(text).unwrap().resolve().unwrap().algo, Algo::Dqn(expected));

    for (given, recorded) in
        [("qrdqn", "dqn"), ("ddpg", "ddpg"), ("td3", "td3"), ("tqc", "tqc"), ("sac", "sac")]
    {
        assert_eq!(Algo::named(given).unwrap().name(), recorded);
    }
}

#[test]
fn a_temperature_is_a_number_or_auto() {
    use tolman::algos::EntCoef::{Auto, Fixed};
    for (text, expected) in [
        ("1", Some(Fixed(1.0))),
        ("auto", Some(Auto(1.0))),
        ("auto_0.1", Some(Auto(0.1))),
        ("hot", None),
    ] {
        let mut file = RunFile::preset("sac", "Pendulum-v1");
        file.set("params.ent_coef", text).unwrap();
        match file.resolve().map(|config| config.algo) {
            Ok(Algo::Sac(sac)) => assert_eq!(Some(sac.ent_coef), expected),
            other => {
                assert!(expected.is_none() && other.unwrap_err().to_string().contains("\"auto\""))
            }
        }
    }
}

#[test]
fn false_turns_an_option_off_and_a_partial_table_keeps_its_defaults() {
    let mut file = RunFile::preset("rainbow", "CartPole-v1");
    file.set("eval", "false").unwrap();
    file.set("replay.beta.start", "0.6").unwrap();
    let config = file.resolve().unwrap();
    assert!(config.eval.is_none());
    assert!(matches!(config.algo, Algo::Dqn(dqn) if dqn.replay.beta == Schedule::linear(0.6, 1.0)));
}

#[test]
fn settings_that_do_nothing_get_a_warning() {
    let mut file = RunFile::preset("dqn", "CartPole-v1");
    file.set("policy.n_quantiles", "10").unwrap();
    file.set("steps", "1000").unwrap();
    let expected = [
        "policy.n_quantiles has no effect while policy.head is \"scalar\"",
        "the run's 1000 steps do not pass params.learning_starts (1000)",
    ];
    assert_eq!(file.resolve().unwrap().warnings().unwrap(), expected);
}

#[test]
fn a_hidden_layers_setting_warns_if_there_is_none() {
    for (more, count) in
        [("net_arch = []", 1), ("net_arch = [4]", 0), ("net_arch = []\nresidual_blocks = 1", 0)]
    {
        let text = format!("algo = 'a2c'\nenv = 'CartPole-v1'\n[policy]\ndropout = 0.5\n{more}");
        let warnings = RunFile::parse(&text).unwrap().resolve().unwrap().warnings().unwrap();
        assert_eq!(warnings.len(), count, "{warnings:?}");
    }
}

#[test]
fn searches_and_npg_warn_of_what_they_ignore() {
    for (algo, key, value, expected) in [
        ("ars", "normalize", "true", Some("normalize.reward has no effect on a search")),
        ("cem", "policy.memory.critic", "shared", Some("policy.memory.critic has no effect")),
        ("cma-es", "policy.memory.size", "3", None),
        ("npg", "params.line_search_shrinking_factor", "0.5", Some("without a line search")),
        ("trpo", "params.line_search_shrinking_factor", "0.5", None),
    ] {
        let mut file = RunFile::preset(algo, "CartPole-v1");
        file.set(key, value).unwrap();
        let warnings = file.resolve().unwrap().warnings().unwrap();
        assert_eq!(warnings.len(), usize::from(expected.is_some()), "{warnings:?}");
        assert!(expected.is_none_or(|words| warnings[0].contains(words)), "{warnings:?}");
    }
}

#[test]
fn names_may_have_any_letter_case_and_stray_spaces() {
    let typed = "\u{feff}ALGO = ' Sac '\nEnv = 'GYM:pendulum-V1 '\n[Params]\nEnt_Coef = 'AUTO_0.1'\n'learning-rate ' = 1\n\
        [POLICY]\nActivation_Fn = 'Leaky ReLU'\n[replay]\nkind = 'Prioritized_Episodic'\n[env_kwargs]\nKeep = ' Me '";
    let plain = "algo = 'sac'\nenv = 'gym:Pendulum-v1'\nparams = { ent_coef = 'auto_0.1', learning_rate = 1 }\n\
        policy.activation = 'leaky_relu'\nreplay.kind = 'prioritized-episodic'\nenv_kwargs.Keep = ' Me '";
    let [typed, plain] =
        [typed, plain].map(|text| RunFile::parse(text).unwrap().resolve().unwrap());
    assert_eq!(typed, plain);
    assert_eq!(typed.env.options_toml().trim(), "Keep = \" Me \"");

    let mut file = RunFile::preset(" PPO", "cartpole-v1");
    file.set("Params.Use_SDE", "False").unwrap();
    assert_eq!(file.resolve().unwrap(), RunConfig::preset("ppo", "CartPole-v1").unwrap());
    assert!(resolve("steps = 1\nSteps = 2").unwrap_err().to_string().contains("given twice"));
}

#[test]
fn true_turns_evaluation_on_and_none_turns_an_option_off() {
    let config = resolve("eval = true\nparams.target_kl = 'None'").unwrap();
    assert_eq!((config.eval, ppo(config).target_kl), (Some(Default::default()), None));
}

#[test]
fn a_schedule_is_found_by_its_key_unless_it_is_off() {
    let beta = Schedule::from(0.25);
    let mut algo = Algo::named("sac").unwrap();
    *algo.schedule_mut("beta").unwrap() = beta.clone();
    assert!(algo.schedule_mut("learning_rate").is_some());
    for key in ["critic_learning_rate", "replay", "clip_range"] {
        assert!(algo.schedule_mut(key).is_none(), "{key}");
    }
    assert!(matches!(algo, Algo::Sac(sac) if sac.replay.beta == beta));
    let mut algo = resolve("params.clip_range_vf = 0.25").unwrap().algo;
    assert_eq!(algo.schedule_mut("clip_range_vf").cloned(), Some(beta));
}

#[test]
fn deep_nesting_is_refused() {
    for depth in [40, 100_000] {
        let (list, key) =
            (format!("{}{}", "[".repeat(depth), "]".repeat(depth)), vec!["a"; depth].join("."));
        for text in [format!("env_kwargs.a = {list}"), format!("env_kwargs.{key} = 1")] {
            let error = resolve(&text).unwrap_err().to_string();
            assert!(error.contains("at most 32 levels"), "{error}");
        }
        let error = RunFile::preset("ppo", "x").set(&key, "1").unwrap_err().to_string();
        assert!(error.contains("at most 32 levels"), "{error}");
    }
}
