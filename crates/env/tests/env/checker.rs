use tolman_env::spaces::Plane;
use tolman_env::{
    Env, EnvResult, Info, Report, Rng, Space, Step, TimeLimit, Value, ValueMut, check_env,
    decode_state, encode_state,
};

use crate::support::{Walk, assert_mentions};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Nothing,
    SpacePerInstance,
    ResetFails,
    StepPanics,
    InfoPanics,
    FailsOnBound,
    Outside,
    NanObservation,
    HugeReward,
    NanAndOutside,
    UnwrittenReal,
    UnwrittenByte,
    UnwrittenChoice,
    RewardPerInstance,
    LeakAfterEnd,
    LeakBeforeEnd,
    SaveFails,
    LoadFails,
    ForgetsPosition,
    ForgetsClock,
    LoadAdds,
    NoState,
    Endless,
    TerminatesOnTime,
}
use Fault::*;

/// A sound environment but for one fault. Episodes are truncated at step 20.
struct Faulty {
    fault: Fault,
    instance: u8,
    position: f32,
    steps: u32,
    carried: f64,
}

impl Faulty {
    fn at(&self, fault: Fault, step: u32) -> bool {
        self.fault == fault && self.steps == step
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        let extra = match self.fault {
            Outside | NanAndOutside if self.steps >= 3 => 1.5,
            NanObservation if self.steps >= 3 => f32::NAN,
            _ => 0.0,
        };
        if !self.at(UnwrittenReal, 0) {
            obs.field("arm")?.field("angles")?.set(&[self.position.sin(), extra])?;
        }
        let written = if self.fault == UnwrittenByte { 2 } else { 3 };
        obs.field("lights")?.get_mut::<u8>()?[..written].fill(1);
        if !self.at(UnwrittenChoice, 20) {
            obs.field("mode")?.set_discrete(5)?;
        }
        Ok(())
    }
}

impl Env for Faulty {
    fn observation_space(&self) -> Space {
        let modes = if self.fault == SpacePerInstance { self.instance.into() } else { 2 };
        Space::dict([
            ("arm", Space::dict([("angles", Space::uniform_box(&[2], -1.0, 1.0))])),
            ("lights", Space::multi_binary(&[3])),
            ("mode", Space::discrete_from(5, modes)),
        ])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        if self.at(ResetFails, 20) {
            return Err("out of fuel".into());
        }
        // Only an interrupted episode leaks: a finished one clears what it carried.
        self.carried = if self.fault == LeakBeforeEnd { (self.steps % 20).into() } else { 0.0 };
        if self.at(LeakAfterEnd, 20) {
            self.carried = 1.0;
        }
        (self.position, self.steps) = (rng.unit() as f32, 0);
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let push = action.floats()?[0];
        self.position += push + rng.normal() as f32;
        self.steps += 1;
        assert!(!self.at(StepPanics, 4), "slipped at {}", self.steps);
        if self.fault == FailsOnBound && push == 1.0 {
            return Err("no such gear".into());
        }
        self.observe(obs)?;
        let reward = match self.fault {
            HugeReward if self.steps >= 2 => -1e300,
            NanAndOutside => f64::NAN,
            RewardPerInstance => self.instance.into(),
            _ => self.carried,
        };
        let over = self.steps >= 20 && self.fault != Endless;
        Ok(Step::new(reward).truncated_if(over).terminated_if(self.at(TerminatesOnTime, 20)))
    }

    fn info(&self, _: &mut Info) {
        assert!(self.fault != InfoPanics, "nothing to tell");
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        match self.fault {
            NoState => Ok(None),
            SaveFails => Err("out of ink".into()),
            ForgetsPosition => encode_state(&(0f32, self.steps)),
            ForgetsClock => encode_state(&(self.position, 0)),
            _ => encode_state(&(self.position, self.steps)),
        }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (position, steps): (f32, u32) = decode_state(state)?;
        match self.fault {
            LoadFails => return Err("illegible".into()),
            LoadAdds => self.position += position,
            _ => self.position = position,
        }
        self.steps = steps;
        Ok(())
    }
}

fn faulty(fault: Fault) -> impl FnMut() -> Faulty {
    let mut instance = 0;
    move || {
        instance += 1;
        Faulty { fault, instance, position: 0.0, steps: 0, carried: 0.0 }
    }
}

/// One-step episodes of zeros in any spaces.
struct Blank(Space, Space);

impl Env for Blank {
    fn observation_space(&self) -> Space {
        self.0.clone()
    }

    fn action_space(&self) -> Space {
        self.1.clone()
    }

    fn reset(&mut self, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        let planes = obs.into_planes();
        planes.floats.fill(0.0);
        planes.bytes.fill(0);
        Ok(())
    }

    fn step(&mut self, _: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.reset(rng, obs).map(|()| Step::new(0.0).terminated_if(true))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        Ok(Some(Vec::new()))
    }

    fn load_state(&mut self, _: &[u8]) -> EnvResult {
        Ok(())
    }
}

fn check_spaces(observations: Space, actions: Space) -> Report {
    check_env(|| Blank(observations.clone(), actions.clone()))
}

#[track_caller]
fn assert_only_error(report: Report, parts: &[&str]) {
    assert!(!report.is_ok(), "{parts:?} went unnoticed");
    assert_eq!((report.errors().len(), report.warnings().len()), (1, 0), "{report}");
    assert_mentions(&report.errors()[0], parts);
}

#[track_caller]
fn assert_only_warning(report: Report, parts: &[&str]) {
    assert!(report.is_ok() && report.warnings().len() == 1, "{parts:?}: {report}");
    assert_mentions(&report.warnings()[0], parts);
}

#[test]
fn sound_environments_have_no_findings() {
    for report in [
        check_env(faulty(Nothing)),
        check_env(Walk::default),
        check_env(|| TimeLimit::new(faulty(Endless)(), 1_000)),
        check_spaces(Space::bytes(&[8, 8, 3]), Space::multi_discrete(&[2, 3])),
        check_spaces(Space::unbounded(&[2, 3, 4]), Space::uniform_box(&[2, 2], -1.0, 1.0)),
    ] {
        assert_eq!(report.to_string(), "no problems found");
    }
}

#[test]
fn unusable_spaces_are_errors() {
    let (good, bad) = (Space::unbounded(&[1]), Space::dict([("gear", Space::discrete(0))]));
    assert_only_error(check_spaces(bad.clone(), good.clone()), &["observation_space", "`gear`"]);
    assert_only_error(check_spaces(good, bad), &["action_space", "`gear`"]);
    let vast = Space::bytes(&[1 << 20; 3]);
    assert_only_error(check_spaces(vast, Space::discrete(2)), &["observation_space"]);
    assert_only_error(check_env(faulty(SpacePerInstance)), &["two instances", "same spaces"]);
}

#[test]
fn failures_and_panics_are_errors() {
    for (fault, parts) in [
        (ResetFails, ["the reset of episode 2", "failed: out of fuel"]),
        (StepPanics, ["step 4 of episode 1", "panicked: slipped at 4"]),
        (InfoPanics, ["`info` after step 20", "panicked: nothing to tell"]),
        (FailsOnBound, ["valid action [1]", "no such gear"]),
        (SaveFails, ["`save_state`", "out of ink"]),
        (LoadFails, ["`load_state`", "illegible"]),
    ] {
        assert_only_error(check_env(faulty(fault)), &parts);
    }
    assert_only_error(check_env(|| -> Walk { panic!("no parts") }), &["making", "no parts"]);
}

#[test]
fn bad_numbers_are_errors() {
    for (fault, parts) in [
        (Outside, ["step 3 of episode 1", "element 1 at `arm.angles` is 1.5", "widen"]),
        (NanObservation, ["step 3 of episode 1", "element 1 at `arm.angles` is NaN", "not finite"]),
        (HugeReward, ["step 2 of episode 1", "reward", "-1e300"]),
    ] {
        assert_only_error(check_env(faulty(fault)), &parts);
    }
}

#[test]
fn unwritten_elements_are_errors_in_every_plane() {
    for (fault, place, element) in [
        (
            UnwrittenReal,
            "the reset of episode 1",
            "element 0 of the observation field `arm.angles`",
        ),
        (UnwrittenByte, "the reset of episode 1", "element 2 of the observation field `lights`"),
        (UnwrittenChoice, "step 20 of episode 1", "element 0 of the observation field `mode`"),
    ] {
        assert_only_error(check_env(faulty(fault)), &["not written", place, element]);
    }
}

#[test]
fn results_that_the_seed_does_not_determine_are_errors() {
    let parts = ["two new instances", "step 1 of episode 1", "reward was 1 and then 2", "`rng`"];
    assert_only_error(check_env(faulty(RewardPerInstance)), &parts);
}

#[test]
fn state_that_survives_a_reset_is_an_error() {
    for fault in [LeakAfterEnd, LeakBeforeEnd] {
        assert_only_error(check_env(faulty(fault)), &["after `reset`", "step 1 of episode 1"]);
    }
}

#[test]
fn state_that_does_not_survive_saving_is_an_error() {
    for (fault, parts) in [
        (ForgetsPosition, ["saved after the reset of episode 1", "`arm.angles`"]),
        (ForgetsClock, ["saved after step 2 of episode 1", "ending was Some(Truncated)"]),
        (LoadAdds, ["in a used instance", "`load_state`"]),
    ] {
        assert_only_error(check_env(faulty(fault)), &parts);
    }
}

#[test]
fn doubtful_behaviour_is_a_warning() {
    for (fault, parts) in [
        (NoState, ["`save_state`", "resumed run"]),
        (Endless, ["no episode ended", "`TimeLimit`"]),
        (TerminatesOnTime, ["terminated at step 20", "truncated_if"]),
    ] {
        assert_only_warning(check_env(faulty(fault)), &parts);
    }
}

#[test]
fn doubtful_spaces_are_warnings() {
    for (actions, part) in [
        (Space::vector(&[-1.0], &[f32::INFINITY]), "unbounded"),
        (Space::vector(&[-1.0, 0.0], &[1.0, 1.0]), "[-1.0, 0.0]"),
    ] {
        let actions = Space::dict([("left", actions.clone()), ("right", actions)]);
        let report = check_spaces(Space::unbounded(&[1]), actions);
        assert_only_warning(report, &["`left`", part, "MapAction::rescale"]);
    }
    for image in [
        Space::uniform_box(&[8, 8, 3], 0.0, 255.0),
        Space::new_box(Plane::Bytes, &[1, 8, 8], &[0.0], &[1.0]),
    ] {
        let report = check_spaces(Space::dict([("camera", image)]), Space::discrete(2));
        assert_only_warning(report, &["`camera`", "Space::bytes"]);
    }
}

#[test]
fn a_report_prints_each_kind_of_fault_once() {
    let text = check_env(faulty(NanAndOutside)).to_string();
    let starts: Vec<_> = text.lines().map(|line| line.split(" at ").next().unwrap()).collect();
    assert_eq!(starts, ["error: the reward", "error: the observation"]);
    assert!(check_env(faulty(Endless)).to_string().starts_with("warning: no episode"));
}
