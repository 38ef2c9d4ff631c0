use serde_bytes::ByteBuf;
use tolman_env::spaces::ACTION_MASK;
use tolman_env::{
    Ending, Env, EnvResult, Info, Monitor, Rl2, Rng, Space, Step, TimeLimit, TrialPlace, Value,
    ValueMut, check_env, encode_state,
};

use crate::support::{Driver, Walk, assert_mentions};
use crate::trials::{drive, info_after, lessons, numbers, trials};

fn field<'a>(driver: &'a Driver, key: &str) -> &'a [f32] {
    driver.step.obs.row(0).field(key).unwrap().floats().unwrap()
}

#[test]
fn a_trial_is_one_episode_that_shows_what_just_happened() {
    let mut driver = drive(Rl2::new(trials(lessons(), 2)).unwrap());
    let added = |driver: &Driver| {
        ["last_action", "last_reward", "episode_ended"].map(|key| field(driver, key)).concat()
    };
    let task = field(&driver, "observation")[0];
    assert_eq!(added(&driver), [0.0; 4]);
    for (action, steps, expected) in [
        (1, 1.0, [0.0, 1.0, 1.0, 0.0]),
        (0, 0.0, [1.0, 0.0, 1.0, 1.0]),
        (1, 1.0, [0.0, 1.0, 2.0, 0.0]),
    ] {
        driver.actions.row_mut(0).set_discrete(action).unwrap();
        driver.step().unwrap();
        assert_eq!((driver.step.rewards[0], driver.step.endings[0]), (expected[2].into(), None));
        assert_eq!(field(&driver, "observation"), [task, steps]);
        assert_eq!(added(&driver), expected);
    }
    driver.step().unwrap();
    assert_eq!(driver.step.endings[0], Some(Ending::Terminated));
    assert_eq!(added(&driver), [0.0; 4]);
    assert_ne!(field(&driver, "observation")[0], task);
}

#[test]
fn the_last_action_is_flat_with_raw_reals() {
    let mut family = lessons();
    family.actions = Space::tuple([
        Space::discrete_from(-1, 3),
        Space::vector(&[1.0], &[2.0]),
        Space::multi_discrete(&[2, 3]),
        Space::multi_binary(&[2]),
        Space::integers(&[1], 5, 9),
    ]);
    let (mut driver, mut rng) = (drive(Rl2::new(trials(family, 100)).unwrap()), Rng::new(0));
    driver.step.obs.row(0).check().unwrap();
    for _ in 0..20 {
        driver.actions.row_mut(0).sample(&mut rng);
        driver.actions.planes_mut().floats[0] *= 10.0;
        driver.step().unwrap();
        assert_eq!(field(&driver, "last_action"), driver.actions.row(0).flatten().unwrap());
        driver.step.obs.row(0).check().unwrap();
    }
}

#[test]
fn the_info_is_the_last_episodes_without_its_place() {
    let mut family = lessons();
    family.report = |episode, info| info.record("episode", episode.into());
    let info = info_after(&mut drive(Rl2::new(trials(family, 3)).unwrap()), 6);
    assert_eq!(numbers(&info), [("episode", 3.0), ("before/reward", 2.0), ("after/reward", 6.0)]);
    assert_eq!(info.trial, None);
}

#[test]
fn a_tasks_own_totals_are_summed_over_the_trial_even_across_a_load() {
    let mut family = lessons();
    family.report = |episode, info| match episode {
        2 => info.set_unscored(),
        _ => info.set_totals(10.0 * f64::from(episode), 7),
    };
    let [mut saved, mut loaded] =
        [(); 2].map(|()| drive(Rl2::new(trials(family.clone(), 3)).unwrap()));
    info_after(&mut saved, 3);
    loaded.envs.load_state(&saved.envs.save_state().unwrap().unwrap()).unwrap();
    info_after(&mut loaded, 3);
    let episode = Monitor::new(1).record(&loaded.step)[0];
    assert_eq!((episode.total_reward, episode.length), (10.0 + 30.0, 14));
}

/// Allows only its second action, in endless trials of episodes of one step.
#[derive(Clone)]
struct Masked;

impl Env for Masked {
    fn observation_space(&self) -> Space {
        Space::dict([(ACTION_MASK, Space::uniform_box(&[2], 0.0, 1.0))])
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.field(ACTION_MASK)?.set(&[0f32, 1.0])?)
    }

    fn step(&mut self, _: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        obs.field(ACTION_MASK)?.set(&[0f32; 2])?;
        Ok(Step::new(0.0).terminated_if(true))
    }

    fn info(&self, info: &mut Info) {
        info.trial = Some(TrialPlace { episode: 0, episodes: 2 });
    }
}

#[test]
fn a_mask_stays_on_top_and_is_that_of_the_next_episode() {
    let mut driver = drive(Rl2::new(Masked).unwrap());
    assert!(driver.envs.observation_layout().action_mask().unwrap().is_some());
    driver.step().unwrap();
    assert_eq!((field(&driver, ACTION_MASK), driver.step.endings[0]), (&[0.0, 1.0][..], None));
}

#[test]
fn an_episode_without_a_place_is_an_error() {
    let plain = drive(Rl2::new(TimeLimit::new(Walk::default(), 1)).unwrap());
    let cut_from_outside = drive(Rl2::new(TimeLimit::new(trials(lessons(), 3), 1)).unwrap());
    for mut driver in [plain, cut_from_outside] {
        assert_mentions(driver.step().unwrap_err(), &["`info.trial`", "`Trials`"]);
    }
}

#[test]
fn its_keys_must_be_free() {
    let error = Rl2::new(Rl2::new(Masked).unwrap()).err().unwrap();
    assert_mentions(error, &["an Rl2 adds the key `last_action`"]);
}

#[test]
fn a_state_with_no_finite_return_is_refused() {
    let inner = ByteBuf::from(trials(lessons(), 3).save_state().unwrap().unwrap());
    let state = encode_state(&((0.0, 0), (f64::NAN, 0), inner)).unwrap().unwrap();
    let error = Rl2::new(trials(lessons(), 3)).unwrap().load_state(&state).unwrap_err();
    assert_mentions(error, &["the return NaN"]);
}

#[test]
fn it_passes_the_checker() {
    let report = check_env(|| Rl2::new(trials(lessons(), 3)).unwrap());
    assert!(report.is_ok() && report.warnings().is_empty(), "{report}");
}
