//! Episodes that a run or an evaluation keeps.

use tolman::buffers::{ReplayBuffer, Sequences};
use tolman::env::MultiTask;
use tolman::prelude::*;
use tolman::tasks::probes::Counter;
use tolman::train::{CheckpointHead, evaluate_and_store};
use tolman::{EnvConfig, RunFile};

/// Environment 0 terminates after two steps, and environment 1 is cut off after five.
fn counters(algo: &str) -> SerialVecEnv<Box<dyn Env>> {
    let discrete = ["dqn", "qrdqn", "iqn", "rainbow", "pqn", "acer"].contains(&algo);
    let actions = if discrete { Space::discrete(2) } else { Space::uniform_box(&[1], -1.0, 1.0) };
    let ends = [(2, Ending::Terminated), (5, Ending::Truncated)];
    let make = |env: usize| -> Box<dyn Env> {
        let counter = Counter::new(ends[env].0, ends[env].1, 100.0, actions.clone());
        match algo {
            "te-ppo" => Box::new(MultiTask::new(vec![counter]).unwrap()),
            "maml" | "pearl" => Box::new(Trials::new(counter, 4).unwrap()),
            _ => Box::new(counter),
        }
    };
    SerialVecEnv::new(2, make).unwrap()
}

fn lengths(buffer: &ReplayBuffer) -> Vec<usize> {
    buffer.episodes().map(|episode| episode.length).collect()
}

/// Whatever was normalised or stacked for learning, the episodes are as the counters gave them.
fn assert_raw(mut buffer: ReplayBuffer) {
    let mut out = Sequences::new(buffer.observation_layout(), buffer.action_layout());
    buffer.sample_episodes(30, 1.0, &mut out).unwrap();
    for (episode, &length) in out.lengths.iter().enumerate() {
        for (t, row) in (episode * out.padded_length..).take(length).enumerate() {
            let seen = [&out.obs, &out.next_obs].map(|obs| obs.planes().floats[row]);
            assert_eq!((seen, out.rewards[row]), ([t as f32, t as f32 + 1.0], 100.0));
            assert_eq!(out.discounts[row] == 0.0, (length, t) == (2, 1));
        }
    }
}

#[test]
fn every_online_algorithms_checkpoint_holds_its_latest_episodes() {
    for algo in Algo::names().filter(|name| !Algo::named(name).unwrap().is_offline()) {
        let mut config = RunConfig::new(Algo::named(algo).unwrap(), EnvConfig::new(""));
        (config.normalize, config.frame_stack) = (Normalize::new(true, true), 2);
        config.checkpoint.store_episodes = Some(3);
        let (mut trainer, file) =
            (config.trainer_in(counters(algo)).unwrap(), tempfile::NamedTempFile::new().unwrap());
        // Episodes end at steps 2, 4, 5, 6, 8, and both at 10.
        (0..7).for_each(|_| _ = trainer.step().unwrap());
        trainer.save(file.path()).unwrap();
        let stored = CheckpointHead::read(file.path()).unwrap().into_episodes().unwrap();
        assert_eq!(lengths(&stored), [2, 5, 2], "{algo}");
        assert_raw(stored);

        let mut trainer =
            tolman::load_trainer(file.path(), counters(algo), DeviceKind::Auto).unwrap();
        (0..3).for_each(|_| _ = trainer.step().unwrap());
        assert_eq!(lengths(&trainer.agent().stored_episodes().unwrap()), [2, 2, 5], "{algo}");
        assert_raw(trainer.agent().stored_episodes().unwrap());
    }
}

#[test]
fn an_evaluation_stores_just_the_episodes_that_it_scores_for_any_buffer() {
    let policy =
        RunConfig::preset("ppo", "").unwrap().trainer_in(counters("ppo")).unwrap().policy();
    let (scores, episodes) =
        evaluate_and_store(&policy, &mut counters("ppo"), &Evaluation::new(3)).unwrap();
    assert_eq!((scores.mean_length(), lengths(&episodes)), (3.0, vec![2, 2, 5]));

    let file = tempfile::NamedTempFile::new().unwrap();
    episodes.save_as_episodes(file.path()).unwrap();
    assert_raw(ReplayBuffer::load_as(file.path(), ReplayKind::PrioritizedEpisodic).unwrap());
    let uniform = ReplayBuffer::load_as(file.path(), ReplayKind::Uniform).unwrap();
    assert_eq!((uniform.config().kind, lengths(&uniform)), (ReplayKind::Uniform, vec![2, 2, 5]));
}

#[test]
fn true_stores_the_usual_number() {
    let mut file = RunFile::preset("ppo", "CartPole-v1");
    file.set("checkpoint.store_episodes", "true").unwrap();
    assert_eq!(file.resolve().unwrap().checkpoint.store_episodes, Some(100));
}
