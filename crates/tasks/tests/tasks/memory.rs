use tolman_env::{Env, Info, Rng, Space, Step, check_env, encode_state};
use tolman_tasks::{CueRecall, make};

use crate::rig::Rig;

fn is_success(env: &impl Env) -> f64 {
    let mut info = Info::default();
    env.info(&mut info);
    info.iter().find(|(name, _)| *name == "is_success").unwrap().1
}

fn shown_cue(rig: &Rig<impl Env>) -> usize {
    rig.floats().iter().position(|&entry| entry == 1.0).unwrap()
}

#[test]
fn hiding_velocities_changes_nothing_else() {
    for (names, option, kept) in [
        (["CartPole-v1", "CartPoleNoVel-v1"], ("sutton_barto_reward", 1.0), &[1., 0., 1., 0.][..]),
        (["Pendulum-v1", "PendulumNoVel-v1"], ("g", 3.0), &[1., 1., 0.]),
    ] {
        let [mut full, mut hidden] = names.map(|name| Rig::new(make(name, &[option]).unwrap()));
        assert_eq!(hidden.env.observation_space(), full.env.observation_space());
        let mut rng = Rng::new(1);
        for _ in 0..1_000 {
            let masked: Vec<f32> = full.floats().iter().zip(kept).map(|(x, k)| x * k).collect();
            assert_eq!(hidden.floats(), masked);
            full.action.row_mut(0).sample(&mut rng);
            hidden.action = full.action.clone();
            let step = full.step().unwrap();
            assert_eq!(hidden.step().unwrap(), step);
            if step.ending.is_some() {
                full.reset();
                hidden.reset();
            }
        }
    }
}

#[test]
fn a_cue_then_blanks_then_a_question_and_only_the_answer_counts() {
    for (options, cues, delay) in [
        (&[][..], 4, 8),
        (&[("cues", 2.0), ("delay", 0.0)], 2, 0),
        (&[("cues", 7.0), ("delay", 30.0)], 7, 30),
    ] {
        assert!(check_env(|| make("CueRecall-v0", options).unwrap()).is_ok());
        let mut rig = Rig::new(make("CueRecall-v0", options).unwrap());
        assert_eq!(rig.env.action_space(), Space::discrete(cues));
        let lit = |place| (0..=cues).map(|at| f32::from(Some(at) == place)).collect::<Vec<_>>();
        for answer in (0..cues).cycle().take(100) {
            rig.reset();
            let cue = shown_cue(&rig);
            assert!(cue < cues && rig.floats() == lit(Some(cue)));
            for expected in [vec![None; delay], vec![Some(cues)]].concat() {
                assert_eq!(rig.act(cue as f64).unwrap(), Step::new(0.0));
                assert_eq!((rig.floats(), is_success(&rig.env)), (&lit(expected)[..], 0.0));
            }
            let right = f64::from(answer == cue);
            assert_eq!(rig.act(answer as f64).unwrap(), Step::new(right).terminated_if(true));
            assert_eq!((rig.floats(), is_success(&rig.env)), (&lit(None)[..], right));
        }
    }
}

#[test]
fn every_cue_is_equally_likely() {
    let (mut rig, mut counts) = (Rig::new(CueRecall::new(4, 8)), [0; 4]);
    for _ in 0..4_000 {
        rig.reset();
        counts[shown_cue(&rig)] += 1;
    }
    // The standard deviation is 27.
    assert!(counts.iter().all(|count| (900..1_100).contains(count)), "{counts:?}");
}

#[test]
fn a_state_that_does_not_fit_the_options_is_an_error() {
    let refusal = |state: [u8; 4]| {
        let state = encode_state(&state).unwrap().unwrap();
        CueRecall::new(4, 8).load_state(&state).unwrap_err().to_string()
    };
    assert_eq!(refusal([5, 8, 0, 0]), "the state is for 5 cues and a delay of 8, not 4 and 8");
    assert_eq!(refusal([4, 9, 0, 0]), "the state is for 4 cues and a delay of 9, not 4 and 8");
    assert_eq!(refusal([4, 8, 4, 0]), "no episode has the cue 4 at step 0");
    assert_eq!(refusal([4, 8, 0, 11]), "no episode has the cue 0 at step 11");
}
