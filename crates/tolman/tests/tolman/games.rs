//! Several agents, in a game where anything can happen at any step.

use std::fs;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tolman::RunFile;
use tolman::buffers::{ReplayBuffer, Rollout};
use tolman::env::{decode_state, encode_state};
use tolman::log::Metrics;
use tolman::prelude::*;
use tolman::spaces::ACTION_MASK;

const NAMES: [&str; 3] = ["red_0", "red_1", "blue_0"];

/// An observation's number, an action, its reward, the next number, and any ending.
type Step = (f32, f32, f32, f32, Option<Ending>);

/// Agents act, leave and return at random. An action earns its own number, some steps later but
/// before the agent's next. The game keeps the steps that it means its agents to have had.
#[derive(Clone)]
struct Bazaar {
    actions: Space,
    state: State,
    diary: Arc<Mutex<Vec<Step>>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    acting: [bool; 3],
    /// What each would see now. No number comes twice.
    sights: [f32; 3],
    /// What each saw and did when it last acted, and whether it has been paid for that.
    open: [Option<(f32, f32, bool)>; 3],
}

impl Bazaar {
    fn new(is_discrete: bool) -> Self {
        let actions =
            if is_discrete { Space::discrete(3) } else { Space::uniform_box(&[1], -1.0, 1.0) };
        Self { actions, state: State::default(), diary: Arc::default() }
    }

    fn is_masked(&self) -> bool {
        matches!(self.actions, Space::Discrete { .. })
    }

    fn shuffle(&mut self, rng: &mut Rng) {
        self.state.sights = [(); 3].map(|()| rng.unit() as f32);
        self.state.acting = [(); 3].map(|()| rng.below(3) == 0);
        self.state.acting[rng.below(3)] = true;
    }
}

impl MultiAgentEnv for Bazaar {
    fn agents(&self) -> Vec<AgentSpec> {
        let mask = self.is_masked().then(|| (ACTION_MASK, Space::multi_binary(&[3])));
        let sees = Space::dict([("number", Space::unbounded(&[1]))].into_iter().chain(mask));
        NAMES.map(|name| AgentSpec::new(name, sees.clone(), self.actions.clone())).into()
    }

    fn reset(&mut self, rng: &mut Rng) -> EnvResult {
        self.state = State::default();
        self.shuffle(rng);
        Ok(())
    }

    fn acts(&self, agent: usize) -> bool {
        self.state.acting[agent]
    }

    fn observe(&self, agent: usize, mut obs: ValueMut<'_>) -> EnvResult {
        if self.is_masked() {
            let turn = u8::from(self.acts(agent));
            obs.field(ACTION_MASK)?.set(&[0, turn, turn])?;
        }
        Ok(obs.field("number")?.set(&[self.state.sights[agent]])?)
    }

    fn step(&mut self, actions: &Actions, rng: &mut Rng, outcomes: &mut Outcomes) -> EnvResult {
        for agent in (0..3).filter(|&agent| self.state.acting[agent]) {
            let action = actions.of(agent)?;
            let number = action.element(&action.layout().leaves()[0], 0) as f32;
            assert!(!self.is_masked() || number != 0.0, "choice 0 is forbidden");
            self.state.open[agent] = Some((self.state.sights[agent], number, false));
        }
        self.shuffle(rng);
        let is_over = rng.below(12) == 0;
        self.state.acting = self.state.acting.map(|acts| acts && !is_over);
        for agent in 0..3 {
            let Some((saw, did, is_paid)) = &mut self.state.open[agent] else { continue };
            let leaves = [Ending::Terminated, Ending::Truncated].get(rng.below(10)).copied();
            leaves.iter().try_for_each(|&ending| outcomes.end(agent, ending))?;
            let ending = leaves.or(is_over.then_some(Ending::Terminated));
            let closes = ending.is_some() || self.state.acting[agent];
            if !*is_paid && (closes || rng.below(2) == 0) {
                outcomes.reward(agent, (*did).into())?;
                *is_paid = true;
            }
            if closes {
                let step = (*saw, *did, *did, self.state.sights[agent], ending);
                self.diary.lock().unwrap().push(step);
                self.state.open[agent] = None;
            }
        }
        Ok(())
    }

    fn global_state_space(&self) -> Option<Space> {
        Some(Space::unbounded(&[3]))
    }

    fn global_state(&self, mut state: ValueMut<'_>) -> EnvResult {
        Ok(state.set(&self.state.sights)?)
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.state)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.state = decode_state(state)?;
        Ok(())
    }
}

const ON_POLICY: &str = "params = { n_steps = 7, batch_size = 8, n_epochs = 1 }";
const OFF_POLICY: &str = "params = { learning_starts = 20, batch_size = 8, train_freq = 3 }";

fn config(algo: &str, more: &str, games: &Games) -> tolman::Result<RunConfig> {
    let params = if algo == "ppo" { ON_POLICY } else { OFF_POLICY };
    let file = format!(
        "algo = {algo:?}\nenv = ''\nsteps = 200\nseed = 0\npolicy.net_arch = [4]\n{params}\n{more}"
    );
    RunFile::parse(&file)?.resolve()?.for_games(games)
}

fn cast(config: &RunConfig, games: &Games) -> tolman::Result<Roles> {
    Ok(Roles::new(games, &config.casting(games, None)?)?)
}

fn trainer(algo: &str, more: &str, game: &Bazaar) -> tolman::Result<Trainer> {
    let games = Games::new(2, |_| game.clone())?;
    let config = config(algo, more, &games)?;
    let roles = cast(&config, &games)?;
    config.trainer_in_games(games, roles, DeviceKind::Cpu)
}

fn steps_in(buffer: &ReplayBuffer) -> Vec<Step> {
    let number = |obs: Value<'_>| obs.field("number").unwrap().floats().unwrap()[0];
    let all = (0..buffer.config().n_envs).flat_map(|env| buffer.transitions(env));
    all.map(|(_, step)| {
        let action = step.action.element(&step.action.layout().leaves()[0], 0) as f32;
        (number(step.obs), action, step.reward, number(step.next_obs), step.ending)
    })
    .collect()
}

#[test]
fn a_buffer_holds_just_the_steps_that_the_game_meant() {
    for (algo, more) in [("dqn", ""), ("sac", ""), ("dqn", "agents.shared = false")] {
        let game = Bazaar::new(algo == "dqn");
        let mut trainer = trainer(algo, more, &game).unwrap();
        trainer.learn(&mut []).unwrap();
        let buffers = trainer.agents_mut().map(|agent| steps_in(agent.replay_buffer().unwrap()));
        let mut stored: Vec<_> = buffers.flatten().collect();
        let mut meant = game.diary.lock().unwrap().clone();
        for steps in [&mut stored, &mut meant] {
            steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        assert!(meant.len() >= 200 && meant.iter().any(|step| step.4 == Some(Ending::Truncated)));
        assert_eq!(stored, meant, "{algo} {more}");
    }
}

/// Checks each row of each rollout against the game's diary.
struct Audit(Bazaar, usize);

impl Callback for Audit {
    fn after_step(&mut self, _: &mut Trainer) -> tolman::train::Result<Control> {
        Ok(Control::Continue)
    }

    fn after_rollout(
        &mut self,
        rollout: &Rollout,
        _: &mut Metrics,
    ) -> tolman::train::Result<Control> {
        let diary = self.0.diary.lock().unwrap();
        let seen = |row| rollout.obs().row(row).planes().floats[0];
        for row in rollout.real_rows() {
            let &(_, did, earned, next, ending) =
                diary.iter().find(|step| step.0 == seen(row)).unwrap();
            assert_eq!((rollout.samples()[row], rollout.rewards()[row]), (did, earned));
            assert_eq!(rollout.terminates(row), ending == Some(Ending::Terminated));
            assert!(
                rollout.next_row(row).is_none_or(|after| (seen(after), ending) == (next, None))
            );
            self.1 += 1;
        }
        Ok(Control::Continue)
    }
}

#[test]
fn so_does_each_rollout_and_the_stored_episodes() {
    for more in ["", "agents.players.blue = 'random'", "self_play = true"] {
        let mut audit = Audit(Bazaar::new(true), 0);
        let mut trainer =
            trainer("ppo", &format!("checkpoint.store_episodes = 999\n{more}"), &audit.0).unwrap();
        trainer.learn(&mut [&mut audit]).unwrap();
        assert_eq!(audit.1 as u64, trainer.agent().steps());
        let (stored, meant) =
            (steps_in(&trainer.agent().stored_episodes().unwrap()), audit.0.diary.lock().unwrap());
        assert!(stored.len() > 150 && stored.iter().all(|step| meant.contains(step)));
        assert_eq!(meant.len() == audit.1, more.is_empty(), "only the learner's steps count");
    }
}

#[test]
fn a_run_goes_on_from_any_step_bit_for_bit() {
    let pool = "self_play = { every = 20, pool = 3, random_moves = 0.2, opening = 2 }";
    let memory = "policy.memory.size = 3\nframe_stack = 2\nnormalize = true";
    let cases = [
        ("ppo", memory.to_owned()),
        ("ppo", format!("{memory}\n{pool}")),
        ("ppo", "agents = { shared = false, global_state = true }".into()),
        ("dqn", format!("{memory}\nagents.shared = false")),
        ("dqn", pool.into()),
        ("sac", "agents = { global_state = true, players.red_1 = 'random' }".into()),
        ("sac", format!("{memory}\n{pool}")),
    ];
    for (algo, more) in cases {
        let more = match (algo, more.contains("memory")) {
            ("dqn" | "sac", true) => {
                format!("{more}\nreplay = {{ sequence_length = 2, burn_in = 1 }}")
            }
            _ => more,
        };
        let game = Bazaar::new(algo != "sac");
        let folder = tempfile::tempdir().unwrap();
        let [path, whole] = ["resumed", "whole"].map(|name| folder.path().join(name));
        let mut unbroken = trainer(algo, &more, &game).unwrap();
        let first = unbroken.policy().weights_hash();
        unbroken.learn(&mut []).unwrap();
        unbroken.save(&whole).unwrap();
        assert_ne!(unbroken.policy().weights_hash(), first);

        let mut broken = trainer(algo, &more, &game).unwrap();
        while !broken.agent().is_finished() {
            let mut left = 17;
            let mut stop = |_: &mut Trainer| {
                left -= 1;
                Ok(Control::stop_if(left == 0))
            };
            broken.learn(&mut [&mut stop]).unwrap();
            broken.save(&path).unwrap();
            let games = Games::new(2, |_| game.clone()).unwrap();
            let config = config(algo, &more, &games).unwrap();
            let roles = cast(&config, &games).unwrap();
            broken =
                tolman::load_trainer(&path, roles.placeholder(&games), DeviceKind::Cpu).unwrap();
            config.seat(&mut broken, games, roles).unwrap();
            assert!(!broken.will_restart_episodes());
        }
        assert!(fs::read(path).unwrap() == fs::read(whole).unwrap(), "{algo} {more}");
    }
}

#[test]
fn only_the_critic_reads_the_global_state() {
    let mut trainer = trainer("ppo", "agents.global_state = true", &Bazaar::new(false)).unwrap();
    trainer.learn(&mut []).unwrap();
    let mut predictor = trainer.agent().policy_with_critic().unwrap().predictor();
    let [(action, value), (same, other)] = [0.0, 5.0].map(|state| {
        let obs = [state, state, state, 0.5];
        let value = predictor.assess_floats(&obs).unwrap().values().unwrap()[0];
        (predictor.predict_floats(&obs).unwrap().floats().unwrap()[0], value)
    });
    assert!(action == same && value != other);

    let games = Games::new(1, |_| Bazaar::new(true)).unwrap();
    let mut casting = Casting::default();
    casting.global_state = true;
    let roles = Roles::new(&games, &casting).unwrap();
    let refusal = Trainer::of_games(&Ppo::default(), games, roles, &Settings::new(1)).unwrap_err();
    assert!(refusal.to_string().contains("among its critic_only_keys"), "{refusal}");
}

#[test]
fn groups_follow_the_names_unless_told() {
    let games = Games::new(1, |_| Bazaar::new(true)).unwrap();
    for (more, groups, learners) in [
        ("", &["red", "blue"][..], &["red"][..]),
        ("agents.shared = false", &["red", "blue"], &["red", "blue"]),
        ("agents.players.red_0 = 'Random'", &["red_0", "red", "blue"], &["red"]),
        (
            "agents = { shared = false, groups.Odd-Ones = ['red_0', 'blue_0'] }",
            &["Odd-Ones", "red"],
            &["Odd-Ones", "red"],
        ),
    ] {
        let roles = cast(&config("ppo", more, &games).unwrap(), &games).unwrap();
        assert_eq!(Vec::from_iter(roles.groups().iter().map(|group| &group.name)), groups);
        assert_eq!(Vec::from_iter(roles.learners()), learners);
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    for (algo, more, cause) in [
        ("dqn", "agents.global_state = true", "dqn has no critic"),
        ("ppo", "agents.players.green = 'random'", "\"green\", which is no agent"),
        ("ppo", "agents.players.red = 'nobody'", "\"nobody\" is not `random`"),
        ("ppo", "agents.players = { red = 'random', blue = 'random' }", "nobody is left to learn"),
        ("ppo", "agents.groups.all = ['red_9']", "names \"red_9\""),
        ("ppo", "agents.groups = { a = ['red_0'], b = ['red_0'] }", "in the groups twice"),
        ("ppo", "self_play = true\nagents.shared = false", "one policy for all sides"),
        ("ppo", "self_play = true\nagents.players.red = 'random'", "at least two groups"),
        ("ppo", "self_play.latest_share = 2", "self_play.latest_share"),
        ("ppo", "self_play.pool = 0", "self_play.pool"),
        ("ppo", "self_play.pol = 3", "pol"),
        ("ppo", "workers = 2", "cannot run on workers"),
    ] {
        let refusal = trainer(algo, more, &Bazaar::new(true)).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{more}: {refusal}");
    }
    let refusal = RunConfig::preset("cem", "TicTacToe-v0").unwrap().trainer().unwrap_err();
    assert!(refusal.to_string().contains("cem cannot learn in games"), "{refusal}");
}

/// `speaker` sees a bit only at its first turn, and is paid for saying it at its second. `echo` is
/// paid for the opposite of the bit that it sees, so the two cannot share a policy.
#[derive(Default)]
struct Relay {
    bit: i64,
    turn: usize,
}

impl MultiAgentEnv for Relay {
    fn agents(&self) -> Vec<AgentSpec> {
        ["speaker", "echo"]
            .map(|name| AgentSpec::new(name, Space::discrete(3), Space::discrete(2)))
            .into()
    }

    fn reset(&mut self, rng: &mut Rng) -> EnvResult {
        *self = Self { bit: rng.integer(0, 1), turn: 0 };
        Ok(())
    }

    fn acts(&self, agent: usize) -> bool {
        self.turn < 3 && self.turn % 2 == agent
    }

    fn observe(&self, _: usize, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set_discrete(if self.turn < 2 { self.bit } else { 2 })?)
    }

    fn step(&mut self, actions: &Actions, _: &mut Rng, outcomes: &mut Outcomes) -> EnvResult {
        let agent = self.turn % 2;
        let says_it = actions.of(agent)?.discrete()? == self.bit;
        outcomes.reward(agent, f64::from([false, !says_it, says_it][self.turn]))?;
        self.turn += 1;
        Ok(())
    }
}

#[test]
fn each_group_learns_its_own_policy_and_remembers_across_the_others_turns() {
    let make = || Games::new(8, |_| Relay::default()).unwrap();
    let mut casting = Casting::default();
    casting.is_separate = true;
    let roles = Roles::new(&make(), &casting).unwrap();
    let mut ppo = Ppo::recurrent();
    (ppo.n_steps, ppo.batch_size, ppo.n_epochs, ppo.learning_rate) = (16, 128, 4, 1e-2.into());
    ppo.policy.memory.as_mut().unwrap().size = 8;
    let settings = Settings::new(2_500).with_seed(0);
    let mut trainer = Trainer::of_games(&ppo, make(), roles.clone(), &settings).unwrap();
    trainer.learn(&mut []).unwrap();

    let policies = trainer.arena().unwrap().policies(&trainer.policy());
    let scores = roles.evaluate(&mut make(), (&policies, 0), &[], &Evaluation::new(40)).unwrap();
    let results = Vec::from_iter(
        scores.groups.iter().map(|own| (&*own.name, own.mean_return, own.draw_rate)),
    );
    assert_eq!(results, [("speaker", 1.0, Some(1.0)), ("echo", 1.0, Some(1.0))]);
}
