use std::time::Duration;

use tolman_env::Ending;
use tolman_policy::Policy;
use tolman_train::callbacks::{Checkpoint, Control, Evaluate, Stop};
use tolman_train::{Evaluation, Settings, Trainer, evaluate};

use crate::{Idle, Rows, counters, start};

fn trainer(n_envs: usize, steps: u64) -> (Trainer, Rows) {
    start(counters(&vec![5; n_envs], Ending::Terminated, 1.0), &Settings::new(steps))
}

/// The step at which a run stops if its evaluations, one a step, have these scores.
fn stopping_step(scores: &[f64], mut stop: Stop) -> u64 {
    let mut score = |trainer: &mut Trainer| {
        let mut envs =
            counters(&[1], Ending::Terminated, scores[trainer.agent().steps() as usize - 1]);
        let scores = evaluate(&trainer.policy(), &mut envs, &Evaluation::new(1))?;
        trainer.agent_mut().record_evaluation(&scores);
        Ok(Control::Continue)
    };
    let mut trainer = trainer(1, 8).0;
    trainer.learn(&mut [&mut score, &mut stop]).unwrap();
    trainer.agent().steps()
}

#[test]
fn training_stops_on_a_score_on_no_improvement_or_on_time() {
    let scores = [1.0, 0.0, 2.0, 2.0, 1.0, 0.0, 0.0, 0.0];
    assert_eq!(stopping_step(&scores, Stop::at_score(2.0)), 3);
    assert_eq!(stopping_step(&scores, Stop::at_score(2.5)), 8);
    assert_eq!(stopping_step(&scores, Stop::without_improvement(0, 0)), 2);
    assert_eq!(stopping_step(&scores, Stop::without_improvement(1, 0)), 5);
    assert_eq!(stopping_step(&scores, Stop::without_improvement(1, 4)), 6);
    assert_eq!(stopping_step(&scores, Stop::after(Duration::ZERO)), 1);
    assert_eq!(stopping_step(&scores, Stop::after(Duration::MAX)), 8);
}

#[test]
fn periods_count_steps_of_all_environments_and_a_step_gets_one_row() {
    let (mut trainer, rows) = trainer(3, 24);
    let mut evaluate =
        Evaluate::new(counters(&[2], Ending::Terminated, 1.0), 10, Evaluation::new(1)).unwrap();
    trainer.learn(&mut [&mut evaluate]).unwrap();
    assert_eq!(rows.steps(), [12, 21, 24]);
    assert_eq!(rows.last("eval/mean_reward"), 2.0.into());
}

#[test]
fn the_best_policy_stays_best_across_a_resume() {
    let folder = tempfile::tempdir().unwrap();
    let (best, saved) = (folder.path().join("best"), folder.path().join("checkpoint"));
    let run = |mut trainer: Trainer, steps, reward| {
        let envs = counters(&[1], Ending::Terminated, reward);
        let mut evaluate = Evaluate::new(envs, 4, Evaluation::new(1)).unwrap().keep_best(&best);
        trainer.agent_mut().set_total_steps(steps).unwrap();
        trainer
            .learn(&mut [&mut evaluate, &mut Checkpoint::every_steps(&saved, 4).unwrap()])
            .unwrap();
        Policy::load(&best).unwrap().origin().steps
    };
    let resumed =
        || Trainer::load::<Idle>(&saved, counters(&[5], Ending::Terminated, 1.0)).unwrap();
    assert_eq!(run(trainer(1, 1).0, 8, 5.0), 4);
    assert_eq!(run(resumed(), 16, 4.0), 4);
    assert_eq!(run(resumed(), 24, 6.0), 20);
}
