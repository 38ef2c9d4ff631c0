use tolman_env::{Batch, Ending, Layout, SerialVecEnv, Space, VecEnv, VecStep};
use tolman_tasks::probes::{Counter, Echo};
use tolman_train::{Agent, Evaluation, Schedule, Settings, evaluate};

use crate::{Idle, counters, start};

#[test]
fn only_truncation_bootstraps_and_from_the_final_observation() {
    for frame_stack in [1, 2] {
        for (ending, returns) in [
            (Ending::Truncated, "[1.5, 2.0, 1.5, 2.0]"),
            (Ending::Terminated, "[1.5, 1.0, 1.5, 1.0]"),
        ] {
            let mut settings = Settings::new(4);
            settings.frame_stack = frame_stack;
            let (mut trainer, rows) = start(counters(&[2], ending, 1.0), &settings);
            trainer.learn(&mut []).unwrap();
            assert_eq!(rows.last("returns"), returns.into());
        }
    }
}

#[test]
fn replacing_the_environments_truncates_open_episodes() {
    let (mut trainer, rows) = start(counters(&[9], Ending::Terminated, 1.0), &Settings::new(4));
    (0..3).for_each(|_| _ = trainer.step().unwrap());
    trainer.set_envs(counters(&[1], Ending::Terminated, 1.0)).unwrap();
    trainer.learn(&mut []).unwrap();
    assert_eq!(rows.last("returns"), "[1.5, 2.0, 2.5, 1.0]".into());
    assert_eq!(rows.last("rollout/ep_len_mean"), 1.0.into());
}

/// One counter that spends a filler step, with a nonsense reward, on each restart.
struct Late(SerialVecEnv<Counter>, bool);

impl VecEnv for Late {
    fn n_envs(&self) -> usize {
        1
    }

    fn observation_layout(&self) -> &Layout {
        self.0.observation_layout()
    }

    fn action_layout(&self) -> &Layout {
        self.0.action_layout()
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> tolman_env::Result<()> {
        self.0.reset(seed, obs)
    }

    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> tolman_env::Result<()> {
        if std::mem::take(&mut self.1) {
            (step.filler[0], step.rewards[0], step.endings[0]) = (true, 1e6, None);
            return self.0.reset(0, &mut step.obs);
        }
        self.0.step(actions, step)?;
        self.1 = step.endings[0].is_some();
        if self.1 {
            step.obs.copy_row(0, &step.final_obs, 0);
        }
        Ok(())
    }
}

#[test]
fn a_filler_step_is_never_stored_or_counted() {
    let late = || Late(counters(&[2], Ending::Truncated, 1.0), false);
    let (mut trainer, rows) = start(late(), &Settings::new(3));
    trainer.learn(&mut []).unwrap();
    assert_eq!((rows.steps(), rows.last("returns")), (vec![3], "[1.5, 2.0, 1.5]".into()));
    let scores = evaluate(&trainer.policy(), &mut late(), &Evaluation::new(3)).unwrap();
    assert_eq!((scores.mean_return(), scores.mean_length()), (2.0, 2.0));
}

#[test]
fn an_agent_driven_by_hand_must_be_called_in_order() {
    let envs = counters(&[2], Ending::Terminated, 1.0);
    let mut agent =
        Agent::new(&Idle, envs.observation_layout(), envs.action_layout(), 1, &Settings::new(4))
            .unwrap();
    let step = agent.new_step();
    assert!(agent.act().unwrap_err().to_string().contains("call `start`"));
    agent.start(&step.obs).unwrap();
    assert!(agent.observe(&step).unwrap_err().to_string().contains("must follow `act`"));
    agent.act().unwrap();
    agent.observe(&step).unwrap();
    assert_eq!(agent.steps(), 1);
}

#[test]
fn no_seed_means_a_fresh_one_that_is_recorded() {
    let seeds = [(); 2].map(|()| {
        start(counters(&[2], Ending::Terminated, 1.0), &Settings::new(4))
            .0
            .agent()
            .settings()
            .seed
            .unwrap()
    });
    assert!(seeds[0] != seeds[1] && seeds.iter().all(|&seed| seed < 1 << 53));
}

#[test]
fn an_environments_own_numbers_reach_the_log() {
    let envs = SerialVecEnv::new(1, |_| Echo::new(Space::discrete(2)).unwrap()).unwrap();
    let (mut trainer, rows) = start(envs, &Settings::new(100).with_seed(0));
    trainer.learn(&mut []).unwrap();
    assert_eq!(rows.last("rollout/success_rate"), rows.last("rollout/ep_rew_mean"));
}

#[test]
fn a_schedule_stays_between_its_ends() {
    let schedule = Schedule::Linear { start: 1.0, end: 0.5, end_fraction: 0.5 };
    assert_eq!(
        [-1.0, 0.0, 0.25, 0.5, 2.0].map(|progress| schedule.at(progress)),
        [1.0, 1.0, 0.75, 0.5, 0.5]
    );
}
