use tolman::prelude::*;

#[test]
fn every_preset_builds_and_survives_its_run_file() {
    for (algo, env) in tolman::presets() {
        let config = RunConfig::preset(algo, &env).unwrap();
        assert_eq!(
            tolman::RunFile::parse(&config.to_toml().unwrap()).unwrap().resolve().unwrap(),
            config
        );
        assert_eq!(config.warnings().unwrap(), [""; 0]);
        if config.is_game() {
            // PettingZoo's are stood in for by a built-in game.
            let mut config = config;
            if config.env.games(1, None).is_err() {
                config.env = EnvConfig::new("KuhnPoker-v0");
            }
            config.trainer().unwrap().step().unwrap();
            continue;
        }
        // Gymnasium's tasks are stood in for by one with the same kind of action.
        let stand_in = match &*env {
            "LunarLander-v3" => "CartPole-v1",
            atari if atari.contains('*') => "MiniBreakout-v0",
            _ => "Pendulum-v1",
        };
        let envs = config.env.vector(config.n_envs);
        let envs = envs.or_else(|_| tolman::EnvConfig::new(stand_in).vector(config.n_envs));
        config.trainer_in(envs.unwrap()).unwrap().step().unwrap();
    }
}

#[test]
fn weights_are_the_same_on_any_number_of_threads() {
    let rollouts = "n_envs = 8\nparams = { n_steps = 32, batch_size = 256, n_epochs = 2 }";
    for (algo, env, steps, more) in [
        ("ppo", "CartPole-v1", 1000, ""),
        ("trpo", "Pendulum-v1", 2000, ""),
        ("dqn", "CartPole-v1", 1100, ""),
        ("sac", "Pendulum-v1", 130, ""),
        ("ppo", "MiniBreakout-v0", 512, rollouts),
        ("ppo-lstm", "CartPoleNoVel-v1", 512, &format!("{rollouts}\npolicy.memory.size = 256")),
    ] {
        let file = format!("algo = {algo:?}\nenv = {env:?}\nsteps = {steps}\nseed = 0\n{more}");
        let config = tolman::RunFile::parse(&file).unwrap().resolve().unwrap();
        let [one, others @ ..] = [1, 2, 3, 8].map(|threads| {
            let mut trainer = config.trainer().unwrap();
            trainer.agent_mut().set_threads(threads).unwrap();
            trainer.learn(&mut []).unwrap();
            assert!(trainer.agent().clock().updates >= if more.is_empty() { 21 } else { 4 });
            trainer.agent_mut().weights().unwrap()
        });
        assert!(others.iter().all(|weights| *weights == one), "{algo} on {env}");
    }
}

fn score(algo: &str, env: &str, steps: u64) -> f64 {
    score_over(20, algo, env, steps)
}

/// The median over three seeds of the mean return.
fn score_over(episodes: usize, algo: &str, env: &str, steps: u64) -> f64 {
    let mut scores = [0, 1, 2].map(|seed| {
        let mut config = RunConfig::preset(algo, env).unwrap();
        (config.steps, config.seed) = (steps, Some(seed));
        let mut trainer = config.trainer().unwrap();
        trainer.learn(&mut []).unwrap();
        evaluate(&trainer.policy(), &mut config.env.vector(4).unwrap(), &Evaluation::new(episodes))
            .unwrap()
            .mean_return()
    });
    scores.sort_by(f64::total_cmp);
    scores[1]
}

#[test]
fn ppo_balances_the_cart_pole() {
    assert!(score("ppo", "CartPole-v1", 50_000) >= 475.0);
}

#[test]
fn ppo_with_sde_swings_the_pendulum_up() {
    assert!(score("ppo", "Pendulum-v1", 100_000) >= -300.0);
}

#[test]
fn a2c_learns_the_cart_pole() {
    // Random play scores about 22.
    assert!(score("a2c", "CartPole-v1", 100_000) >= 200.0);
}

#[test]
fn pqn_balances_the_cart_pole() {
    assert!(score("pqn", "CartPole-v1", 300_000) >= 475.0);
}

#[test]
fn auto_swings_the_acrobot_and_the_pendulum_up() {
    // Random play scores about −500 and −1,200.
    assert!(score("auto", "Acrobot-v1", 100_000) >= -110.0);
    assert!(score("auto", "Pendulum-v1", 40_000) >= -300.0);
}

#[test]
fn a_preset_that_names_its_environment_goes_before_a_pattern() {
    let steps = |env| RunConfig::preset("pqn", env).unwrap().steps;
    assert_eq!([steps("CartPole-v1"), steps("Acrobot-v1")], [300_000, 500_000]);
}

#[test]
fn the_xqc_run_file_trains() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/xqc.toml");
    let mut config = tolman::RunFile::read(file).unwrap().resolve().unwrap();
    assert_eq!(config.warnings().unwrap(), [""; 0]);
    (config.steps, config.seed) = (1010, Some(0));
    let mut trainer = config.trainer().unwrap();
    trainer.learn(&mut []).unwrap();
    // Two for each step after the first thousand.
    assert_eq!(trainer.agent().clock().updates, 20);
}

#[test]
fn sac_with_hindsight_reaches_its_goals() {
    // A perfect policy needs about 11 steps, and one that never arrives scores −50.
    assert!(score("sac", "PointReach-v0", 8_000) >= -30.0);
}

#[test]
fn the_rainbow_run_file_spells_out_the_preset() {
    let file =
        tolman::RunFile::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/rainbow.toml"));
    assert_eq!(
        file.unwrap().resolve().unwrap(),
        RunConfig::preset("rainbow", "CartPole-v1").unwrap()
    );
}

#[test]
fn masked_ppo_beats_a_random_opponent() {
    // Random play scores 0, and winning nine games in ten 0.8.
    // All three policies meet the same games, so a few of them would tell little.
    assert!(score_over(2000, "ppo", "ConnectFour-v0", 200_000) >= 0.8);
}
