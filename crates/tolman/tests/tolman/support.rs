//! Every algorithm through its whole life, on all that the table in `docs/algorithms.md` says it
//! takes. What the table leaves blank must be refused.

use std::fs;

use tolman::RunFile;
use tolman::env::{decode_state, encode_state};
use tolman::prelude::*;
use tolman::spaces::{ACTION_MASK, TASK};
use tolman::train::{CheckpointHead, evaluate_and_store};

use crate::cluster::Cluster;

const MANUAL: &str = include_str!("../../../../docs/algorithms.md");
const EPISODE_STEPS: usize = 3;
/// The columns whose cases can have either kind of action.
const EITHER: [&str; 4] = ["Images", "Memory", "Replay", "Workers"];

/// Each algorithm takes those of these that it knows.
const QUICK: [(&str, &str); 19] = [
    ("policy.net_arch", "[4]"),
    ("policy.features_dim", "2"),
    ("params.batch_size", "8"),
    ("params.n_steps", "5"),
    ("params.learning_starts", "10"),
    ("params.buffer_size", "50"),
    ("params.n_delta", "2"),
    ("params.population_size", "5"),
    ("params.diagonal", "true"),
    ("params.check_interval", "10"),
    ("params.n_trials", "2"),
    ("params.meta_batch_size", "2"),
    ("params.context_size", "3"),
    ("policy.context_net_arch", "[4]"),
    ("params.replay_ratio", "1"),
    ("params.gradient_steps", "2"),
    ("normalize", "true"),
    ("checkpoint.store_episodes", "4"),
    ("steps", "90"),
];

/// Pays for actions with a large first element. A mask forbids choice 0, and taking it is an error.
#[derive(Clone)]
struct Task {
    actions: Space,
    /// A key of the observation, besides a number and a task.
    extra: Option<(&'static str, Space)>,
    steps: usize,
}

impl Task {
    fn is_masked(&self) -> bool {
        matches!(self.extra, Some((ACTION_MASK, _)))
    }

    fn observe(&self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        obs.sample(rng);
        if self.is_masked() {
            obs.field(ACTION_MASK)?.set(&[0u8, 1, 1])?;
        }
        Ok(())
    }
}

impl Env for Task {
    fn observation_space(&self) -> Space {
        let always = [("number", Space::uniform_box(&[1], -1.0, 1.0)), (TASK, Space::discrete(2))];
        Space::dict(always.into_iter().chain(self.extra.clone()))
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.steps = 0;
        self.observe(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        action.check()?;
        let first = action.element(&action.layout().leaves()[0], 0);
        if self.is_masked() && first == 0.0 {
            return Err("choice 0 is forbidden".into());
        }
        self.steps += 1;
        self.observe(rng, obs)?;
        let (step, is_over) = (Step::new(first + rng.unit()), self.steps == EPISODE_STEPS);
        Ok(step.terminated_if(is_over && rng.below(2) == 0).truncated_if(is_over))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.steps)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.steps = decode_state(state)?;
        Ok(())
    }
}

impl TaskFamily for Task {
    fn draw_task(&mut self, _: &mut Rng) -> EnvResult {
        Ok(())
    }
}

/// Only the algorithms that adapt take note of the trials.
fn vector(task: &Task, n_envs: usize) -> SerialVecEnv<Trials<Task>> {
    SerialVecEnv::new(n_envs, |_| Trials::new(task.clone(), 4).unwrap()).unwrap()
}

/// The task and the setting that a column of the table stands for.
fn case(column: &str, takes_discrete: bool) -> (Task, Option<(&'static str, &'static str)>) {
    let (choice, reals) = (Space::discrete(3), Space::uniform_box(&[2], -1.0, 2.0));
    let any = if takes_discrete { choice.clone() } else { reals.clone() };
    let (actions, extra, setting) = match column {
        "Discrete" => (choice, None, None),
        "Box" => (reals, None, None),
        "MultiDiscrete" => (Space::multi_discrete(&[2, 3]), None, None),
        "MultiBinary" => (Space::multi_binary(&[2]), None, None),
        "Mixed" => (Space::dict([("choice", choice), ("reals", reals)]), None, None),
        "Masks" => (choice, Some((ACTION_MASK, Space::multi_binary(&[3]))), None),
        "Images" => (any, Some(("image", Space::bytes(&[8, 8, 1]))), None),
        "Memory" => (any, None, Some(("policy.memory.size", "3"))),
        "gSDE" => (reals, None, Some(("params.use_sde", "true"))),
        "Replay" => (any, None, Some(("replay.kind", "prioritized"))),
        "Workers" => (any, None, Some(("workers", "{ count = 2, segment_steps = 5 }"))),
        other => panic!("no case for the column {other}"),
    };
    (Task { actions, extra, steps: 0 }, setting)
}

fn configure(algo: &str, setting: Option<(&str, &str)>) -> tolman::Result<RunConfig> {
    let mut file = RunFile::parse(&format!("algo = {algo:?}\nenv = 'Task'\nseed = 0"))?;
    for (key, value) in QUICK {
        let mut changed = file.clone();
        if changed.set(key, value).is_ok() && changed.clone().resolve().is_ok() {
            file = changed;
        }
    }
    setting.into_iter().try_for_each(|(key, value)| file.set(key, value))?;
    file.resolve()
}

fn envs(task: &Task) -> impl VecEnv + 'static {
    vector(task, 2)
}

fn with_any_workers(
    config: &RunConfig,
    task: &Task,
    mut trainer: Trainer,
) -> tolman::Result<Trainer> {
    if let Some(settings) = config.workers {
        let task = task.clone();
        let cluster = Cluster::new(move |n_envs| vector(&task, n_envs));
        trainer.collect_on(Box::new(cluster), settings)?;
    }
    Ok(trainer)
}

/// Gives an offline algorithm some episodes of its first policy, which are the same after a resume.
fn give_any_data(config: &RunConfig, task: &Task, trainer: &mut Trainer) {
    if config.algo.is_offline() {
        let mut evaluation = Evaluation::new(20);
        evaluation.deterministic = false;
        let first = config.trainer_in(envs(task)).unwrap().policy();
        let (_, episodes) = evaluate_and_store(&first, &mut envs(task), &evaluation).unwrap();
        trainer.agent_mut().set_data(&Dataset::from_buffer(episodes).unwrap()).unwrap();
    }
}

fn live(config: &RunConfig, task: &Task, mut unbroken: Trainer) {
    give_any_data(config, task, &mut unbroken);
    let folder = tempfile::tempdir().unwrap();
    let [halfway, whole, resumed, policy] =
        ["halfway", "whole", "resumed", "policy"].map(|name| folder.path().join(name));
    let first_weights = unbroken.policy().weights_hash();
    (0..22).for_each(|_| _ = unbroken.step().unwrap());
    unbroken.save(&halfway).unwrap();

    let head = CheckpointHead::read(&halfway).unwrap();
    let saved = RunConfig::of_checkpoint(&head).unwrap();
    assert_eq!(saved.algo, config.algo);
    let stored = head.into_episodes().unwrap();
    let played = vec![EPISODE_STEPS; if config.algo.is_offline() { 0 } else { 4 }];
    assert_eq!(Vec::from_iter(stored.episodes().map(|episode| episode.length)), played);

    let loaded = tolman::load_trainer(&halfway, envs(task), DeviceKind::Auto).unwrap();
    let mut loaded = with_any_workers(config, task, loaded).unwrap();
    give_any_data(config, task, &mut loaded);
    for (trainer, path) in [(&mut unbroken, &whole), (&mut loaded, &resumed)] {
        trainer.learn(&mut []).unwrap();
        trainer.save(path).unwrap();
    }
    // Workers that run ahead get the orders that were open at the checkpoint again, with newer weights.
    let runs_ahead = unbroken.agent().replay_buffer().is_some()
        || ["appo", "impala"].contains(&config.algo.name());
    if config.workers.is_some() && runs_ahead {
        assert_eq!(loaded.agent().clock().updates, unbroken.agent().clock().updates);
    } else {
        assert!(fs::read(whole).unwrap() == fs::read(resumed).unwrap(), "the resumed run differs");
    }
    assert_ne!(unbroken.policy().weights_hash(), first_weights);

    unbroken.policy().save(&policy).unwrap();
    let [(trained, _), (shipped, episodes)] = [unbroken.policy(), Policy::load(policy).unwrap()]
        .map(|policy| evaluate_and_store(&policy, &mut envs(task), &Evaluation::new(5)).unwrap());
    assert_eq!((trained, episodes.len()), (shipped, 5 * EPISODE_STEPS));
}

#[test]
fn every_algorithm_takes_just_what_the_manual_says() {
    let lines = MANUAL.lines().skip_while(|line| !line.starts_with("| `algo` |"));
    let cells = |line: &'static str| {
        Vec::from_iter(line.split('|').map(|cell| cell.trim_matches([' ', '`'])))
    };
    let table: Vec<_> = lines.take_while(|line| line.starts_with('|')).map(cells).collect();
    let (header, rows) = (&table[0], &table[2..]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row[1])), Vec::from_iter(Algo::names()));
    assert_eq!(header[3], "Discrete");

    for row in rows {
        // One that takes just Discrete and Box has other networks for each.
        let is_twofold = row[3..6] == ["yes", "yes", ""];
        let cells = header[3..header.len() - 1].iter().zip(&row[3..]);
        let again = cells.clone().filter(|(column, _)| is_twofold && EITHER.contains(column));
        let cases =
            cells.map(|cell| (cell, row[3] == "yes")).chain(again.map(|cell| (cell, false)));
        for ((column, cell), takes_discrete) in cases {
            println!("{} with {column}", row[1]);
            let (task, setting) = case(column, takes_discrete);
            let started = configure(row[1], setting).and_then(|config| {
                Ok((with_any_workers(&config, &task, config.trainer_in(envs(&task))?)?, config))
            });
            match (*cell, started) {
                ("yes", Ok((trainer, config))) => live(&config, &task, trainer),
                ("", Err(refusal)) => println!("{refusal}"),
                (_, started) => {
                    panic!("the table has {cell:?}, but the outcome is {:?}", started.err())
                }
            }
        }
    }
}
