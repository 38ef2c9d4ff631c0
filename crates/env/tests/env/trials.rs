use serde::Serialize;
use serde_bytes::ByteBuf;
use tolman_env::{
    AFTER, BEFORE, Batch, Ending, Env, EnvResult, Info, Rng, SerialVecEnv, Space, Step, TaskFamily,
    TimeLimit, TrialPlace, Trials, Value, ValueMut, check_env, decode_state, encode_state,
};

use crate::support::{Driver, assert_mentions, layout};

/// Shows its task and its steps, pays the number of the episode within the task, and never ends.
#[derive(Clone)]
pub struct Lessons {
    task: f32,
    episode: u32,
    steps: f32,
    pub actions: Space,
    pub report: fn(u32, &mut Info),
}

pub fn lessons() -> Lessons {
    Lessons { task: 0.0, episode: 0, steps: 0.0, actions: Space::discrete(2), report: |_, _| {} }
}

/// Episodes have two steps.
pub fn trials(family: Lessons, episodes: usize) -> Trials<TimeLimit<Lessons>> {
    Trials::new(TimeLimit::new(family, 2), episodes).unwrap()
}

impl TaskFamily for Lessons {
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult {
        (self.task, self.episode) = (rng.unit() as f32, 0);
        Ok(())
    }
}

impl Env for Lessons {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[2])
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        (self.episode, self.steps) = (self.episode + 1, 0.0);
        Ok(obs.set(&[self.task, self.steps])?)
    }

    fn step(&mut self, _: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        self.steps += 1.0;
        obs.set(&[self.task, self.steps])?;
        Ok(Step::new(self.episode.into()))
    }

    fn info(&self, info: &mut Info) {
        (self.report)(self.episode, info);
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.task, self.episode, self.steps))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.task, self.episode, self.steps) = decode_state(state)?;
        Ok(())
    }
}

pub fn drive(env: impl Env + Clone + 'static) -> Driver {
    Driver::new(SerialVecEnv::new(1, |_| env.clone()).unwrap(), 0)
}

/// The info of the last of these steps.
pub fn info_after(driver: &mut Driver, steps: usize) -> Info {
    (0..steps).for_each(|_| driver.step().unwrap());
    driver.step.infos[0].clone()
}

pub fn numbers(info: &Info) -> Vec<(&str, f64)> {
    info.iter().collect()
}

fn task(driver: &Driver) -> f32 {
    driver.step.obs.planes().floats[0]
}

#[test]
fn a_task_lasts_for_a_trial_of_real_episodes() {
    for episodes in [1, 3] {
        let mut driver = drive(trials(lessons(), episodes));
        for episode in (0..episodes).cycle().take(7) {
            let played = task(&driver);
            let place = info_after(&mut driver, 2).trial.unwrap();
            assert_eq!(driver.step.endings[0], Some(Ending::Truncated));
            assert_eq!(place, TrialPlace { episode, episodes });
            assert_eq!(place.is_last(), episode + 1 == episodes);
            assert_eq!(task(&driver) != played, place.is_last());
        }
    }
}

#[test]
fn only_a_trials_last_episode_reports_before_and_after() {
    let mut driver = drive(trials(lessons(), 3));
    let (before, after) = (format!("{BEFORE}reward"), format!("{AFTER}reward"));
    for _ in 0..2 {
        assert_eq!(numbers(&info_after(&mut driver, 2)), []);
        assert_eq!(numbers(&info_after(&mut driver, 2)), []);
        assert_eq!(numbers(&info_after(&mut driver, 2)), [(&*before, 2.0), (&*after, 6.0)]);
    }
}

#[test]
fn a_tasks_own_success_and_totals_are_compared() {
    let report = |episode, info: &mut Info| {
        info.record("is_success", (episode == 2).into());
        info.set_totals(10.0 * f64::from(episode), 1);
    };
    let info = info_after(&mut drive(trials(Lessons { report, ..lessons() }, 2)), 4);
    let expected = [
        ("is_success", 1.0),
        ("before/reward", 10.0),
        ("before/success_rate", 0.0),
        ("after/reward", 20.0),
        ("after/success_rate", 1.0),
    ];
    assert_eq!(numbers(&info), expected);
}

#[test]
fn a_seed_gives_the_same_run_whatever_came_before() {
    let run = |earlier_steps| {
        let mut driver = drive(trials(lessons(), 3));
        info_after(&mut driver, earlier_steps);
        driver.envs.reset(5, &mut driver.step.obs).unwrap();
        (0..14).map(|_| (info_after(&mut driver, 1), task(&driver))).collect::<Vec<_>>()
    };
    for earlier_steps in 1..8 {
        assert_eq!(run(earlier_steps), run(0), "after {earlier_steps} steps");
    }
}

#[test]
fn trials_of_any_length_pass_the_checker() {
    for episodes in [1, 2, 3, 7, 100_000] {
        let family = || Box::new(TimeLimit::new(lessons(), 3)) as Box<dyn TaskFamily>;
        let report = check_env(|| Trials::new(family(), episodes).unwrap());
        assert!(report.is_ok() && report.warnings().is_empty(), "{episodes}: {report}");
    }
}

#[test]
fn the_checker_still_finds_state_that_outlasts_a_trial() {
    let report = |_, info: &mut Info| info.trial = Some(TrialPlace { episode: 0, episodes: 2 });
    let report = check_env(|| TimeLimit::new(Lessons { report, ..lessons() }, 2));
    assert_mentions(report, &["a used instance differs"]);
}

#[test]
fn a_loaded_trial_remembers_its_first_episode() {
    for steps in 0..6 {
        let [mut saved, mut loaded] = [(); 2].map(|()| drive(trials(lessons(), 3)));
        info_after(&mut saved, steps);
        loaded.envs.load_state(&saved.envs.save_state().unwrap().unwrap()).unwrap();
        assert_eq!(info_after(&mut loaded, 6 - steps), info_after(&mut saved, 6 - steps));
    }
}

#[test]
fn an_impossible_state_is_refused() {
    #[derive(Serialize)]
    struct Score {
        reward: f64,
        success: Option<f64>,
    }
    #[derive(Serialize)]
    struct Progress {
        episode: usize,
        ended: bool,
        reward: f64,
        before: Option<Score>,
    }
    let family = ByteBuf::from(TimeLimit::new(lessons(), 2).save_state().unwrap().unwrap());
    for (episodes, episode, reward, before, message) in [
        (4, 0, 0.0, None, "trials of 4 episodes, not 3"),
        (3, 3, 0.0, Some(0.0), "has no episode 3"),
        (3, 1, 0.0, None, "first episode"),
        (3, 0, 0.0, Some(0.0), "first episode"),
        (3, 0, f64::NAN, None, "the return NaN"),
        (3, 1, 0.0, Some(f64::INFINITY), "the return inf"),
    ] {
        let before = before.map(|reward| Score { reward, success: None });
        let progress = Progress { episode, ended: false, reward, before };
        let state = encode_state(&(episodes, progress, &family)).unwrap().unwrap();
        assert_mentions(trials(lessons(), 3).load_state(&state).unwrap_err(), &[message]);
    }
}

#[test]
fn a_trial_cannot_be_empty() {
    assert_mentions(Trials::new(lessons(), 0).err().unwrap(), &["at least one episode"]);
}

#[test]
fn an_open_episode_has_no_place() {
    let (mut env, mut info) = (trials(lessons(), 1), Info::default());
    let mut obs = Batch::new(&layout(env.observation_space()), 1);
    env.reset(&mut Rng::new(0), obs.row_mut(0)).unwrap();
    env.info(&mut info);
    assert_eq!(info, Info::default());
}

#[test]
fn an_info_saves_its_place_only_if_it_has_one() {
    let saved = |info: &Info| encode_state(info).unwrap().unwrap();
    let mut info = info_after(&mut drive(trials(lessons(), 3)), 2);
    assert_eq!(decode_state::<Info>(&saved(&info)).unwrap(), info);
    info.clear();
    assert!(!saved(&info).windows(5).any(|name| name == b"trial"));
    assert_eq!(decode_state::<Info>(&saved(&info)).unwrap().trial, None);
}
