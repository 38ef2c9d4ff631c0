//! Self-play, its pool and its ratings, and matches.

use std::fs;

use tolman::log::Sheet;
use tolman::prelude::*;
use tolman::train::games::{Contest, play_match};
use tolman::{RunFile, player_named};

fn config(more: &str) -> RunConfig {
    let common = "algo = 'ppo'\nenv = 'TicTacToe-v0'\nseed = 0\nn_envs = 8\n\
                  params = { n_steps = 16, batch_size = 128, n_epochs = 2, learning_rate = 5e-3, ent_coef = 0.1 }";
    RunFile::parse(&format!("{common}\n{more}")).unwrap().resolve().unwrap()
}

fn match_of(a: &str, b: &str, games: usize) -> tolman::train::games::MatchResult {
    let mut tables = EnvConfig::new("TicTacToe-v0").games(16, None).unwrap();
    let players = [a, b].map(|name| player_named(name, &tables, true).unwrap());
    let sides = Casting::default().groups_of(tables.agents()).unwrap();
    play_match(&mut tables, &players, &sides, &Contest::new(games)).unwrap()
}

#[test]
fn a_match_swaps_seats() {
    // At random, the first player wins 58.5% of games, the second 28.8%, and 12.7% are drawn.
    let result = match_of("random", "random", 4_000);
    assert_eq!((result.games(), result.sides), (4_000, 2));
    assert!(
        (result.win_rate() - 0.4365).abs() < 0.03 && result.draws.abs_diff(508) < 80,
        "{result:?}"
    );

    // With no win in n games, Wilson's interval runs from 0 to z² / (n + z²).
    let result = match_of("random", "perfect", 50);
    let [low, high] = result.interval();
    assert!(result.wins == 0 && low < 1e-12 && (high - 3.8415 / 53.8415).abs() < 1e-5);
    assert_eq!(result.mean_return, -(result.losses as f64) / 50.0);
}

#[test]
fn a_game_of_two_learns_by_self_play_and_keeps_its_pool_and_its_best() {
    let folder = tempfile::tempdir().unwrap();
    let config = config(
        "steps = 48_000\nself_play = { every = 512, pool = 4, opening = 4 }\neval = { every = 12_000, episodes = 64 }",
    );
    let mut run = Run::create(config, Some(folder.path()), &RunOptions::default()).unwrap();
    run.train(&mut []).unwrap();

    for name in ["policy.tolman", "best.tolman"] {
        let result = match_of(folder.path().join(name).to_str().unwrap(), "random", 400);
        assert!(result.win_rate() > 0.65, "random play wins 44%: {result:?}");
    }
    let names =
        fs::read_dir(folder.path().join("pool")).unwrap().map(|entry| entry.unwrap().path());
    let mut steps = Vec::from_iter(names.map(|path| Policy::load(path).unwrap().origin().steps));
    steps.sort();
    assert!(steps.len() == 4 && steps[3] > 47_400, "{steps:?}");
    assert!(steps[1] - steps[0] > steps[3] - steps[2], "old members lie further apart: {steps:?}");

    let sheet = Sheet::read(fs::File::open(folder.path().join("progress.csv")).unwrap()).unwrap();
    let last = |key| sheet.series(key).unwrap().last().unwrap().1;
    assert!(last("self_play/elo") > 1250.0);
    assert!(last("groups/first/win_rate") > last("groups/second/win_rate"));
}

#[test]
fn self_play_is_the_default_for_two_unless_the_file_says_otherwise() {
    for (more, is_self_play, rows) in [
        ("", true, 8),
        ("self_play = false", false, 16),
        ("agents.shared = false", false, 8),
        ("agents.players.second = 'perfect'", false, 8),
    ] {
        let trainer = config(more).trainer().unwrap();
        assert_eq!(
            (trainer.arena().unwrap().roles().is_self_play(), trainer.agent().n_envs()),
            (is_self_play, rows)
        );
        let saved = RunConfig::of_policy(&trainer.policy()).unwrap().unwrap();
        assert_eq!((saved.self_play.is_some(), saved.n_envs), (is_self_play, 8));
        assert_eq!(saved.trainer().unwrap().agent().n_envs(), rows);
    }
}

/// Both move at once, and `left` wins whatever they do.
#[derive(Default)]
struct Rigged {
    is_open: bool,
}

impl MultiAgentEnv for Rigged {
    fn agents(&self) -> Vec<AgentSpec> {
        ["left", "right"]
            .map(|name| AgentSpec::new(name, Space::discrete(1), Space::discrete(2)))
            .into()
    }

    fn reset(&mut self, _: &mut Rng) -> EnvResult {
        self.is_open = true;
        Ok(())
    }

    fn acts(&self, _: usize) -> bool {
        self.is_open
    }

    fn observe(&self, _: usize, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set_discrete(0)?)
    }

    fn step(&mut self, _: &Actions, _: &mut Rng, outcomes: &mut Outcomes) -> EnvResult {
        self.is_open = false;
        outcomes.reward(0, 1.0)
    }
}

#[test]
fn the_rating_follows_elos_formula_over_games_against_the_pool() {
    for latest_share in [0.0, 1.0] {
        let games = Games::new(1, |_| Rigged::default()).unwrap();
        let mut casting = Casting::default();
        casting.self_play.get_or_insert_default().latest_share = latest_share;
        let roles = Roles::new(&games, &casting).unwrap();
        let mut ppo = Ppo::default();
        (ppo.n_steps, ppo.batch_size) = (3, 3);
        let mut trainer =
            Trainer::of_games(&ppo, games, roles, &Settings::new(3).with_seed(0)).unwrap();
        let mut row = None;
        let mut keep = |trainer: &mut Trainer| {
            row = Some(trainer.agent_mut().metrics_mut().clone());
            Ok(Control::Continue)
        };
        trainer.learn(&mut [&mut keep]).unwrap();
        let logged = |key| row.as_ref().unwrap().get(key).and_then(|value| value.as_f64());

        // The learner sits on the right, on the left, and on the right.
        let step = |rating: f64, score: f64| {
            rating + 2.0 * (score - 1.0 / (1.0 + 10f64.powf((1200.0 - rating) / 400.0)))
        };
        let rated = [0.0, 1.0, 0.0].into_iter().fold(1200.0, step);
        let expected = if latest_share == 0.0 { (rated, Some(1.0 / 3.0)) } else { (1200.0, None) };
        assert_eq!((logged("self_play/elo").unwrap(), logged("self_play/win_rate")), expected);
        assert_eq!(
            [logged("groups/left/win_rate"), logged("groups/right/win_rate")],
            [Some(1.0), Some(0.0)]
        );
    }
}

#[test]
fn a_pool_outlives_a_change_in_the_number_of_games() {
    let folder = tempfile::tempdir().unwrap();
    let options = RunOptions::default();
    let config = config("steps = 512\nself_play.every = 128\neval.every = 9999");
    let mut run = Run::create(config, Some(folder.path()), &options).unwrap();
    run.train(&mut []).unwrap();
    let pool = run.trainer().arena().unwrap().pool().to_vec();
    drop(run);

    let file = folder.path().join("run.toml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("n_envs = 8", "n_envs = 3"))
        .unwrap();
    let mut run = Run::resume(folder.path(), Some(600), &options).unwrap();
    assert!(run.trainer().will_restart_episodes());
    assert_eq!((pool.len(), run.trainer().arena().unwrap().pool()), (4, &pool[..]));
    assert!(run.train(&mut []).unwrap().finished);
}
