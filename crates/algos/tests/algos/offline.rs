//! Learning from a buffer, with no environment.

use std::fs;

use tolman_buffers::Transition;
use tolman_env::{Batch, Ending, Layout, Space};
use tolman_train::{Agent, Algorithm, Settings};

use crate::{Rows, actions_for, for_each_algorithm, ppo};

for_each_algorithm!(replay_alone_learns_the_values_and_resumes_exactly: dqn, rainbow, td3, sac);

const UPDATES: u64 = 1200;

fn agent(algorithm: &impl Algorithm) -> Agent {
    let [obs, actions] =
        [Space::unbounded(&[1]), actions_for(algorithm)].map(|space| Layout::new(&space).unwrap());
    Agent::new(algorithm, &obs, &actions, 1, &Settings::new(UPDATES).with_seed(0)).unwrap()
}

fn replay_alone_learns_the_values_and_resumes_exactly<A: Algorithm>(algorithm: A) {
    let (mut agent, rows) = (agent(&algorithm), Rows::default());
    assert!(agent.replay().unwrap_err().to_string().contains("something to draw"));
    agent.log_to(rows.clone());

    // Two steps with any action, of which the second pays 1.
    let (mut obs, mut action) =
        (Batch::new(agent.observation_layout(), 2), Batch::new(agent.action_layout(), 1));
    obs.planes_mut().floats[1] = 1.0;
    let rng = &mut tolman_env::Rng::new(0);
    for step in (0..2).cycle().take(200) {
        action.row_mut(0).sample(rng);
        let ending = (step == 1).then_some(Ending::Terminated);
        let transition = Transition {
            obs: obs.row(step),
            action: action.row(0),
            reward: step as f32,
            next_obs: obs.row(1),
            ending,
        };
        agent.replay_buffer_mut().unwrap().add(0, transition).unwrap();
    }

    let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    (0..UPDATES - 50).for_each(|_| agent.replay().unwrap());
    agent.save(files[0].path()).unwrap();
    let mut resumed = Agent::load::<A>(files[0].path(), 1).unwrap();
    for (agent, file) in [&mut agent, &mut resumed].into_iter().zip(&files) {
        while !agent.is_finished() {
            agent.replay().unwrap();
        }
        agent.save(file.path()).unwrap();
    }
    assert!(fs::read(files[0].path()).unwrap() == fs::read(files[1].path()).unwrap());

    let values = agent.predict_values(&obs).unwrap();
    assert!((values[0] - 0.5).abs() < 0.05 && (values[1] - 1.0).abs() < 0.05, "{values:?}");
    assert_eq!(rows.column("train/n_updates"), [1000.0, UPDATES as f64]);
    assert!(agent.act().unwrap_err().to_string().contains("call `start` first"));
}

#[test]
fn an_on_policy_agent_has_nothing_to_replay() {
    assert!(agent(&ppo()).replay().unwrap_err().to_string().contains("needs a replay buffer"));
}
