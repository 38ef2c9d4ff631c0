//! Action masks: in sampling, exploration, losses, targets and evaluation.

use tolman_algos::EntCoef;
use tolman_env::spaces::{ACTION_MASK, Plane};
use tolman_env::{
    Batch, Env, EnvResult, Rng, Space, Step, Value, ValueMut, check_env, decode_state, encode_state,
};
use tolman_train::{Algorithm, Evaluation, Settings, Trainer, evaluate};

use crate::resuming::assert_resumes_exactly;
use crate::{Rows, a2c, copies, dqn, for_each_algorithm, learn, ppo, sac, start, unit_box};

for_each_algorithm!(the_best_allowed_door_is_learned: ppo, a2c, trpo, reps, dqn, rainbow, iqn, pqn, acer, sac, cem, cma_es);

/// Two rooms of three doors, which pay 0, 1 and 2. The second room's mask is `later`, and a door
/// that the mask forbids is an error.
#[derive(Clone)]
struct Doors {
    later: [u8; 3],
    room: u8,
    mask_space: Space,
}

impl Doors {
    fn new(later: [u8; 3]) -> Self {
        Self { later, room: 0, mask_space: Space::multi_binary(&[3]) }
    }

    /// The last observation allows nothing, as that of a finished game may.
    fn mask(&self) -> [u8; 3] {
        [[1, 0, 1], self.later, [0; 3]][usize::from(self.room)]
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        obs.field("view")?.set(&[f32::from(self.room)])?;
        let leaf = &obs.layout().leaves()[0];
        (0..3).for_each(|door| obs.set_element(leaf, door, self.mask()[door].into()));
        Ok(())
    }
}

impl Env for Doors {
    fn observation_space(&self) -> Space {
        Space::dict([(ACTION_MASK, self.mask_space.clone()), ("view", Space::unbounded(&[1]))])
    }

    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn reset(&mut self, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.room = 0;
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let door = action.discrete()?;
        if self.mask()[door as usize] == 0 {
            return Err(format!("door {door} is forbidden").into());
        }
        self.room += 1;
        self.observe(obs)?;
        Ok(Step::new(door as f64).terminated_if(self.room == 2))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.room)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.room = decode_state(state)?;
        Ok(())
    }
}

fn the_best_allowed_door_is_learned(algorithm: impl Algorithm) {
    let doors = || copies(Doors::new([1, 1, 0]), 4);
    let policy = learn(start(&algorithm, doors(), 6000)).policy();
    assert_eq!(evaluate(&policy, &mut doors(), &Evaluation::new(4)).unwrap().mean_return(), 3.0);
    let mut at_random = Evaluation::new(400);
    at_random.deterministic = false;
    evaluate(&start(&algorithm, doors(), 1).policy(), &mut doors(), &at_random).unwrap();
    assert_resumes_exactly(&algorithm, doors, true);
}

#[test]
fn a_target_takes_the_best_allowed_action() {
    for double_q in [false, true] {
        let mut dqn = dqn();
        (dqn.double_q, dqn.exploration_final_eps) = (double_q, 1.0);
        let mut trainer = start(&dqn, copies(Doors::new([1, 0, 0]), 4), 6000);
        // The forbidden doors of the second room are never tried, and start out tempting.
        let mut weights = trainer.agent_mut().weights().unwrap();
        weights
            .iter_mut()
            .filter(|(name, _)| name.ends_with("1.bias"))
            .for_each(|(_, bias)| bias[[1]] = 50.0);
        trainer.agent_mut().set_weights(&weights).unwrap();

        let trainer = learn(trainer);
        let values = trainer
            .agent()
            .predict_values(&Batch::new(trainer.agent().observation_layout(), 1))
            .unwrap();
        assert!(
            values[0].abs() < 0.05 && values[1] > 10.0 && (values[2] - 2.0).abs() < 0.05,
            "{values:?}"
        );
    }
}

/// One room has a single door, so 0.89 of the entropy of all three would be out of reach.
#[test]
fn sacs_entropy_settles_at_its_share_of_what_the_masks_allow() {
    let mut sac = sac();
    (sac.ent_coef, sac.learning_rate) = (EntCoef::Auto(1.0), 0.01.into());
    let rows = Rows::of(start(&sac, copies(Doors::new([0, 1, 0]), 4), 4000));
    let entropies = rows.column("train/entropy");
    let late = entropies[entropies.len() - 100..].iter().sum::<f64>() / 100.0;
    assert!((late - 0.89 * 2f64.ln() / 2.0).abs() < 0.02, "{late}");
}

#[test]
fn the_entropy_and_the_ratio_are_those_of_the_allowed_actions() {
    let (mut ppo, mut a2c) = (ppo(), a2c());
    (ppo.learning_rate, a2c.learning_rate, ppo.ent_coef) = (0.0.into(), 0.0.into(), 0.1);
    let doors = || copies(Doors::new([0, 1, 0]), 4);
    let logs = [Rows::of(start(&ppo, doors(), 64)), Rows::of(start(&a2c, doors(), 32))];
    // A fresh policy is uniform: over two doors half of the time, and otherwise over one.
    for rows in &logs {
        assert!((rows.column("train/entropy_loss")[0] + 2f64.ln() / 2.0).abs() < 1e-4);
    }
    assert!(logs[0].column("train/approx_kl")[0] < 1e-9);
}

#[test]
fn a_mask_that_allows_nothing_or_does_not_fit_is_an_error() {
    let shut = || copies(Doors::new([0; 3]), 2);
    for mut trainer in [start(&ppo(), shut(), 100), start(&dqn(), shut(), 100)] {
        let error = trainer.learn(&mut []).unwrap_err().to_string();
        assert_eq!(error, "after 2 steps: the action mask of environment 0 allows nothing");
    }
    let short = Mixed(Space::discrete(4));
    let continuous = Trainer::new(&sac(), copies(Mixed(unit_box()), 1), &Settings::new(1));
    for refused in [Trainer::new(&ppo(), copies(short, 1), &Settings::new(1)), continuous] {
        assert!(refused.unwrap_err().to_string().contains("`action_mask` has 9 entries"));
    }
}

#[test]
fn a_box_is_obeyed_as_a_mask() {
    for plane in [Plane::Floats, Plane::Bytes, Plane::Ints] {
        let mask_space = Space::new_box(plane, &[3], &[0.0], &[1.0]);
        let doors = Doors { mask_space, ..Doors::new([0, 1, 0]) };
        learn(start(&ppo(), copies(doors.clone(), 2), 100));
        learn(start(&dqn(), copies(doors, 2), 100));
    }
}

#[test]
fn a_mask_of_another_form_or_with_other_values_is_an_error() {
    for mask_space in [Space::multi_binary(&[1, 3]), Space::multi_discrete(&[2, 2, 2])] {
        let doors = copies(Doors { mask_space, ..Doors::new([1; 3]) }, 1);
        let error = Trainer::new(&ppo(), doors, &Settings::new(1)).unwrap_err().to_string();
        assert!(error.contains("flatten it, or rename `action_mask`"), "{error}");
    }
    let error = start(&ppo(), copies(Doors::new([0, 2, 0]), 1), 9).learn(&mut []).unwrap_err();
    assert!(error.to_string().contains("is 2, which is not 0 (forbidden) or 1"), "{error}");
}

#[test]
fn the_checker_obeys_masks_and_checks_them() {
    let mixed =
        Space::tuple([Space::multi_binary(&[2]), unit_box(), Space::multi_discrete(&[2, 3])]);
    for report in [check_env(|| Doors::new([0, 1, 0])), check_env(|| Mixed(mixed.clone()))] {
        assert!(report.is_ok(), "{report}");
    }
    for (report, words) in [
        (check_env(|| Doors::new([0; 3])), "at step 1 of episode 1 allows nothing"),
        (check_env(|| Doors::new([0, 2, 0])), "is 2, which is not 0 (forbidden) or 1"),
        (check_env(|| Mixed(Space::discrete(4))), "it has 9 entries, but Discrete(4) needs 4"),
    ] {
        assert!(report.errors()[0].contains(words), "{report}");
    }
}

/// Shows a picture, and draws a new mask at each step for two bits and for choices of two and three.
#[derive(Clone)]
struct Mixed(Space);

impl Env for Mixed {
    fn observation_space(&self) -> Space {
        Space::dict([
            ("a_picture", Space::bytes(&[4, 4, 3])),
            (ACTION_MASK, Space::multi_binary(&[9])),
            ("number", unit_box()),
        ])
    }

    fn action_space(&self) -> Space {
        self.0.clone()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        obs.sample(rng);
        let mut mask = obs.field(ACTION_MASK)?;
        for (first, count) in [(0, 2), (2, 2), (4, 2), (6, 3)] {
            mask.get_mut::<u8>()?[first + rng.below(count)] = 1;
        }
        Ok(())
    }

    fn step(&mut self, _: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.reset(rng, obs).map(|()| Step::new(rng.unit()))
    }
}

#[test]
fn mixed_actions_obey_the_latest_mask_of_a_stack_with_an_image() {
    let actions =
        Space::tuple([Space::multi_binary(&[2]), unit_box(), Space::multi_discrete(&[2, 3])]);
    let (mut ppo, mut settings) = (ppo(), Settings::new(1000).with_seed(0));
    (ppo.use_sde, ppo.ent_coef, settings.frame_stack) = (true, 0.1, 3);
    let mut trainer = Trainer::new(&ppo, copies(Mixed(actions), 1), &settings).unwrap();
    let (mut shown, mut seen) = (trainer.step().unwrap().obs.clone(), [false; 9]);
    while !trainer.agent().is_finished() {
        let next = trainer.step().unwrap().obs.clone();
        let (mask, taken) = (
            shown.row(0).field(ACTION_MASK).unwrap().get::<u8>().unwrap(),
            trainer.agent().latest_actions().planes(),
        );
        for (first, value) in [
            (0, taken.bytes[0].into()),
            (2, taken.bytes[1].into()),
            (4, taken.ints[0]),
            (6, taken.ints[1]),
        ] {
            assert_eq!(mask[first + value as usize], 1);
            seen[first + value as usize] = true;
        }
        shown = next;
    }
    assert_eq!(seen, [true; 9]);
}
