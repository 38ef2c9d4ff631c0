use tolman_policy::{Actor, Head, Policy};
use tolman_spaces::{Batch, Plane, Space};

use crate::cases;
use crate::files::{Unzipped, import};

#[test]
fn deterministic_actions_match_after_saving_and_loading() {
    let (folder, cases) = (tempfile::tempdir().unwrap(), cases::all());
    assert_eq!(cases.len(), 29);
    for (name, case) in cases {
        let path = folder.path().join(&name);
        import(&name).unwrap().policy.save(&path).unwrap();
        let difference = case.difference(&Policy::load(path).unwrap());
        assert!(difference <= 1e-5, "{name} is off by {difference}");
    }
}

#[test]
fn random_actions_have_the_same_gaussians() {
    const ROWS: usize = 20_000;
    for (name, case) in cases::all() {
        let Some(expected) = case.first_gaussians else { continue };
        let policy = import(&name).unwrap().policy;
        let raw = cases::batch(&policy, &vec![case.observations[0].clone(); ROWS]);
        let mut actor = Actor::new(policy.network().clone(), ROWS, 0);
        let mut actions = Batch::new(policy.action_layout(), ROWS);
        actor.act(&policy.preparer().prepare(&[raw]).unwrap(), false, &mut actions).unwrap();
        for (index, (mean, std)) in expected.means.iter().zip(&expected.stds).enumerate() {
            let samples = actor.samples()[index..].iter().step_by(expected.means.len());
            let scores = samples.map(|&x| (f64::from(x) - mean) / std);
            let first = scores.clone().sum::<f64>() / ROWS as f64;
            let second = scores.map(|score| score * score).sum::<f64>() / ROWS as f64;
            // Four standard errors each.
            assert!(first.abs() < 0.03 && (second - 1.0).abs() < 0.04, "{name}: {first}, {second}");
        }
    }
}

#[test]
fn the_origin_and_the_exploration_rate_carry_over() {
    for (name, case) in cases::all() {
        let policy = import(&name).unwrap().policy;
        let origin = policy.origin();
        assert_eq!((&origin.algo, origin.steps), (&case.algo, case.steps), "{name}");
        assert_eq!(
            origin.labels["tolman.imported_from"],
            format!("Stable-Baselines3 {}", case.version)
        );
        assert_eq!(policy.network().spec().head.epsilon(), case.exploration_rate, "{name}");
    }
}

#[test]
fn the_version_may_be_missing() {
    let mut model = Unzipped::model("ppo");
    model.0.remove("_stable_baselines3_version");
    assert_eq!(
        model.import().unwrap().policy.origin().labels["tolman.imported_from"],
        "Stable-Baselines3"
    );
}

#[test]
fn gsde_keeps_its_period() {
    let head = import("sac_sde").unwrap().policy.network().spec().head;
    assert!(matches!(head, Head::Sde { period: Some(4), clip_mean: Some(0.5), .. }), "{head:?}");
}

#[test]
fn spaces_keep_their_types_and_bounds() {
    let fields = Space::dict([
        ("speed", Space::uniform_box(&[2], 2.0, 9.0)),
        ("gear", Space::discrete(3)),
        ("lamps", Space::multi_binary(&[2])),
        ("angle", Space::uniform_box(&[2, 2], -5.0, 1.0)),
        ("dials", Space::multi_discrete(&[2, 3])),
        ("count", Space::integers(&[1], -3, 3)),
    ]);
    let halves =
        Space::new_box(Plane::Floats, &[2, 2], &[-1.5, -2.0, -3.0, -4.0], &[1.5, 2.0, 3.0, 4.0]);
    let image = Space::bytes(&[1, 4, 5]);
    for (name, space) in
        [("dict", &fields), ("v1_sac_dict", &fields), ("halves", &halves), ("image", &image)]
    {
        let policy = import(name).unwrap().policy;
        assert_eq!(policy.observation_layout().space(), space);
        assert_eq!(policy.action_layout().space(), &Space::vector(&[-2.0, 0.0], &[2.0, 3.0]));
    }
}
