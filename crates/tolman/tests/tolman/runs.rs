use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tolman::RunFile;
use tolman::prelude::*;

const RUN: &str = "
    algo = 'ppo'
    env = 'CartPole-v1'
    steps = 2000
    n_envs = 2
    seed = 3
    normalize = true
    params = { n_steps = 50, n_epochs = 2, log_interval = 2, learning_rate = { start = 1e-3, end = 0 } }
    eval = { every = 270, episodes = 2 }
    checkpoint = { every = 250 }
";

fn create(out: &Path) -> tolman::Result<Run> {
    Run::create(RunFile::parse(RUN)?.resolve()?, Some(out), &RunOptions::default())
}

fn resume(out: &Path, steps: Option<u64>) -> tolman::Result<Run> {
    Run::resume(out, steps, &RunOptions::default())
}

/// Ends a run as a crash does: with logs ahead of the checkpoint, and no last save.
fn crash_at(mut run: Run, steps: u64) {
    let mut crash = |trainer: &mut Trainer| match trainer.agent().steps() < steps {
        true => Ok(Control::Continue),
        false => Err(tolman::train::Error::Setting("crash".into())),
    };
    run.train(&mut [&mut crash]).unwrap_err();
}

/// A log's rows without the columns that hold wall-clock time.
fn timeless(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    let rows: Vec<Vec<&str>> = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(',').collect())
        .collect();
    let timeless =
        |&column: &usize| !["t", "time/fps", "time/time_elapsed"].contains(&rows[0][column]);
    rows.iter()
        .map(|row| {
            (0..row.len()).filter(timeless).map(|column| row[column]).collect::<Vec<_>>().join(",")
        })
        .collect()
}

#[test]
fn a_run_that_crashes_and_resumes_leaves_the_files_of_an_unbroken_one() {
    let (whole, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    create(whole.path()).unwrap().train(&mut []).unwrap();
    crash_at(create(broken.path()).unwrap(), 220);
    for steps in [720, 1510] {
        crash_at(resume(broken.path(), None).unwrap(), steps);
    }
    for _ in 0..2 {
        assert!(resume(broken.path(), None).unwrap().train(&mut []).unwrap().finished);
        for name in ["run.toml", "policy.tolman", "best.tolman", "checkpoint.tolman"] {
            assert!(
                fs::read(whole.path().join(name)).unwrap()
                    == fs::read(broken.path().join(name)).unwrap(),
                "{name}"
            );
        }
        for name in ["progress.csv", "monitor.csv"] {
            let rows = timeless(&whole.path().join(name));
            assert!(rows.len() > 15);
            assert_eq!(timeless(&broken.path().join(name)), rows);
        }
    }
}

#[test]
fn a_new_length_is_recorded_and_a_shorter_one_refused() {
    let out = tempfile::tempdir().unwrap();
    create(out.path()).unwrap().train(&mut []).unwrap();
    assert!(
        resume(out.path(), Some(100)).err().unwrap().to_string().contains("2000 already taken")
    );
    drop(resume(out.path(), Some(3000)).unwrap());
    assert_eq!(resume(out.path(), None).unwrap().train(&mut []).unwrap().steps, 3000);
}

#[test]
fn an_edit_that_resuming_cannot_honour_is_refused() {
    let out = tempfile::tempdir().unwrap();
    crash_at(create(out.path()).unwrap(), 300);
    let file = out.path().join("run.toml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("gamma = 0.99", "gamma = 0.5"))
        .unwrap();
    assert!(
        resume(out.path(), None)
            .err()
            .unwrap()
            .to_string()
            .starts_with("params.gamma in run.toml differs")
    );
    fs::remove_file(&file).unwrap();
    assert_eq!(
        resume(out.path(), None).unwrap().trainer().agent().steps(),
        270,
        "the first best score is saved at once"
    );
}

#[test]
fn a_folder_holds_one_run_and_one_process() {
    let out = tempfile::tempdir().unwrap();
    assert!(resume(out.path(), None).err().unwrap().to_string().contains("not a run folder"));
    let mut run = create(out.path()).unwrap();
    assert!(create(out.path()).err().unwrap().to_string().contains("tolman resume"));
    assert!(resume(out.path(), None).err().unwrap().to_string().contains("another process"));

    run.train(&mut []).unwrap();
    drop(run);
    fs::remove_file(out.path().join("checkpoint.tolman")).unwrap();
    assert!(resume(out.path(), None).err().unwrap().to_string().contains("cannot be resumed"));
}

#[test]
fn a_run_stops_at_its_score() {
    let (mut file, out) = (RunFile::parse(RUN).unwrap(), tempfile::tempdir().unwrap());
    file.set("stop.score", "1").unwrap();
    let mut run =
        Run::create(file.resolve().unwrap(), Some(out.path()), &RunOptions::default()).unwrap();
    let summary = run.train(&mut []).unwrap();
    assert_eq!((summary.steps, summary.finished), (270, false));
    drop(run);
    assert_eq!(resume(out.path(), None).unwrap().train(&mut []).unwrap().steps, 270);
}

#[test]
fn a_best_policy_is_replaced_only_by_the_run_that_made_it() {
    let out = tempfile::tempdir().unwrap();
    create(out.path()).unwrap().train(&mut []).unwrap();
    let best = fs::read(out.path().join("best.tolman")).unwrap();
    for name in ["checkpoint.tolman", "policy.tolman"] {
        fs::remove_file(out.path().join(name)).unwrap();
    }
    assert!(resume(out.path(), Some(100)).err().unwrap().to_string().contains("other settings"));
    resume(out.path(), None).unwrap().train(&mut []).unwrap();
    assert!(fs::read(out.path().join("best.tolman")).unwrap() == best);
}

#[test]
fn logs_that_a_power_cut_padded_with_zeros_are_continued() {
    let out = tempfile::tempdir().unwrap();
    create(out.path()).unwrap().train(&mut []).unwrap();
    for path in fs::read_dir(out.path()).unwrap().map(|file| file.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension != "tolman" && extension != "toml") {
            fs::write(&path, [fs::read(&path).unwrap(), vec![0; 4096]].concat()).unwrap();
        }
    }
    assert_eq!(resume(out.path(), Some(2100)).unwrap().train(&mut []).unwrap().steps, 2100);
}

#[test]
fn a_label_of_the_programs_own_does_not_hide_the_run() {
    let config = RunConfig::preset("ppo", "CartPole-v1").unwrap();
    let mut trainer = config.trainer().unwrap();
    trainer.agent_mut().set_label("run", "baseline");
    assert_eq!(RunConfig::of_policy(&trainer.policy()).unwrap().unwrap().algo, config.algo);
}

/// Stops a run once something has asked more than a given number of times whether to pause.
struct Impatient(Arc<AtomicU32>, u32);

impl Callback for Impatient {
    fn after_step(&mut self, _: &mut Trainer) -> tolman::train::Result<Control> {
        Ok(self.while_waiting())
    }

    fn while_waiting(&mut self) -> Control {
        Control::stop_if(self.0.load(Ordering::Relaxed) > self.1)
    }
}

#[test]
fn updates_and_evaluations_that_are_put_off_change_nothing() {
    let off_policy =
        "params = { train_freq = 50, gradient_steps = 5, batch_size = 8, buffer_size = 500 }";
    for (algo, env, params) in [
        ("ppo", "CartPole-v1", "params = { n_steps = 50, batch_size = 20, n_epochs = 2 }"),
        ("te-ppo", "PointGoals-v0", "params = { n_steps = 50, batch_size = 20, n_epochs = 2 }"),
        ("trpo", "Pendulum-v1", "params = { n_steps = 50, batch_size = 20, n_critic_updates = 2 }"),
        ("sac", "Pendulum-v1", off_policy),
    ] {
        let text = format!(
            "algo = '{algo}'\nenv = '{env}'\n{params}\nsteps = 400\nn_envs = 2\nseed = 1\nnormalize = true
             policy.net_arch = [4]\nenv_kwargs.max_episode_steps = 9\neval = {{ every = 100, episodes = 1 }}"
        );
        let (whole, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let create = |out: &Path| {
            let config = RunFile::parse(&text).unwrap().resolve().unwrap();
            Run::create(config, Some(out), &RunOptions::default()).unwrap()
        };
        create(whole.path()).train(&mut []).unwrap();
        drop(create(broken.path()));

        let (mut owed_updates, mut owed_evaluations) = (0, 0);
        for patience in [1, 2, 3, 5, 8, 13, 21, 34, u32::MAX] {
            let (mut run, asked) =
                (resume(broken.path(), None).unwrap(), Arc::<AtomicU32>::default());
            let mut stop = Impatient(asked.clone(), patience);
            run.pause_when(move || asked.fetch_add(1, Ordering::Relaxed) >= patience);
            run.train(&mut [&mut stop]).unwrap();
            let agent = run.trainer().agent();
            owed_updates += u32::from(agent.owes_update());
            owed_evaluations +=
                u32::from(!agent.owes_update() && agent.fresh_evaluation().is_none());
        }
        assert!(
            owed_updates > 0 && owed_evaluations > 0,
            "{algo}: {owed_updates}, {owed_evaluations}"
        );
        for name in ["checkpoint.tolman", "best.tolman"] {
            let [a, b] =
                [&whole, &broken].map(|folder| fs::read(folder.path().join(name)).unwrap());
            assert!(a == b, "{name} of {algo}");
        }
        // Off-policy, the means of a row cover only the minibatches since the last load.
        for name in
            ["monitor.csv", "progress.csv"].into_iter().take(if algo == "sac" { 1 } else { 2 })
        {
            assert_eq!(timeless(&whole.path().join(name)), timeless(&broken.path().join(name)));
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_follows_its_folder_and_leaves_the_next_one_alone() {
    let root = tempfile::tempdir().unwrap();
    let [first, moved, twin] = ["run", "old", "twin"].map(|name| root.path().join(name));
    let mut run = create(&first).unwrap();
    fs::rename(&first, &moved).unwrap();
    let next = create(&first).unwrap();
    run.train(&mut []).unwrap();
    assert_eq!(run.folder(), moved.canonicalize().unwrap());
    assert!(!first.join("checkpoint.tolman").exists() && !next.best_policy_path().exists());
    create(&twin).unwrap().train(&mut []).unwrap();
    assert_eq!(timeless(&moved.join("progress.csv")), timeless(&twin.join("progress.csv")));
    assert_eq!(timeless(&first.join("progress.csv")).len(), 1);
}

#[test]
fn no_episode_is_logged_twice_after_the_monitor_file_was_moved() {
    let (whole, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    create(whole.path()).unwrap().train(&mut []).unwrap();
    crash_at(create(broken.path()).unwrap(), 1002);
    let [monitor, earlier] = ["monitor.csv", "earlier.csv"].map(|name| broken.path().join(name));
    drop(resume(broken.path(), None).unwrap());
    fs::rename(&monitor, &earlier).unwrap();
    for steps in [1070, 1700] {
        crash_at(resume(broken.path(), None).unwrap(), steps);
    }
    resume(broken.path(), None).unwrap().train(&mut []).unwrap();
    let rows = [timeless(&earlier), timeless(&monitor).split_off(1)].concat();
    assert_eq!(rows, timeless(&whole.path().join("monitor.csv")));
}
