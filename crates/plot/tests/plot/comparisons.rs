use tolman_plot::{Comparison, Result, compare, read_curves_by_time};

use crate::assert_mentions;
use crate::runs::Disk;

const HEADER: &str = "time/total_timesteps,time/time_elapsed,rollout/ep_rew_mean,eval/mean_reward";

/// A run for each log's rows.
fn add(disk: &Disk, group: &str, env: &str, logs: impl IntoIterator<Item = String>) {
    for (seed, rows) in logs.into_iter().enumerate() {
        let settings = format!("algo = '{group}'\nenv = '{env}'\nseed = {seed}");
        disk.write(&format!("{group}/seed_{seed}/run.toml"), settings);
        disk.write(&format!("{group}/seed_{seed}/progress.csv"), format!("{HEADER}\n{rows}"));
    }
}

fn ending_at(scores: &[f64]) -> impl Iterator<Item = String> {
    scores.iter().map(|score| format!("10,1,0,500\n20,2,1,{score}\n30,3,2,\n"))
}

fn compared(disk: &Disk, groups: &[&str], score: Option<f64>) -> Result<Comparison> {
    compare(&Vec::from_iter(groups.iter().map(|name| disk.0.path().join(name))), None, score)
}

#[test]
fn means_intervals_and_chances_are_scipys() {
    let disk = Disk::with(&[]);
    add(&disk, "a", "E", ending_at(&[3.0, -40.0, 8.0, 1.0, 9.0, 4.0, 6.0, 100.0, 5.5]));
    add(&disk, "b", "E", ending_at(&[4.0, 2.0, 7.0, 9.0]));
    add(&disk, "c", "F", ending_at(&[1.0]));
    let found = compared(&disk, &["a", "b", "c"], None).unwrap();
    let [a, b, c] = &found.groups[..] else { panic!("{found:?}") };

    // From `trim_mean`, `mannwhitneyu`, and `bootstrap` with 200,000 resamples to our 10,000.
    assert!((a.iqm - 5.3).abs() < 1e-12 && b.iqm == 5.5);
    assert!((a.interval[0] + 5.3).abs() < 1.0 && (a.interval[1] - 25.6).abs() < 1.0, "{a:?}");
    assert_eq!(b.interval, [2.0, 9.0]);
    assert_eq!(
        [a.chance_of_beating(b), b.chance_of_beating(a)],
        [17.0, 19.0].map(|u| Some(u / 36.0))
    );
    assert_eq!(a.chance_of_beating(c), None);
    assert_eq!((found.key.as_deref(), b.steps[0]), (Some("eval/mean_reward"), 20.0));
}

#[test]
fn evaluations_are_not_held_against_training_returns() {
    let disk = Disk::with(&[]);
    add(&disk, "a", "E", ending_at(&[3.0]));
    add(&disk, "b", "E", ["10,1,6,\n20,2,7,\n".into(), String::new()]);
    let found = compared(&disk, &["a", "b"], None).unwrap();
    assert_eq!((found.key, found.groups[0].iqm, found.groups[1].iqm), (None, 2.0, 7.0));
    assert!(matches!(&found.empty[..], [only] if only.ends_with("b/seed_1")));
}

#[test]
fn a_run_that_never_reaches_the_score_counts_as_the_slowest() {
    let disk = Disk::with(&[]);
    // The third's evaluation has a row without a time, which lies between those of its neighbours.
    let logs = ["10,1,,5\n20,2,,0\n", "10,1,,0\n20,2,,4\n", "10,2,,0\n15,,,7\n20,8,,9\n"];
    add(&disk, "a", "E", logs.map(String::from));
    let arrivals = |score| {
        let own = compared(&disk, &["a"], Some(score)).unwrap().groups.remove(0).arrivals.unwrap();
        (own.count, own.steps, own.seconds)
    };
    assert_eq!(arrivals(4.0), (3, Some(15.0), Some(2.0)));
    assert_eq!(arrivals(5.0), (2, Some(15.0), Some(5.0)));
    assert_eq!(arrivals(6.0), (1, None, None));
    assert_mentions(compared(&disk, &["a"], Some(f64::NAN)).unwrap_err(), &["finite"]);
}

#[test]
fn time_comes_from_either_log_and_goes_on_after_a_restart() {
    let disk = Disk::with(&[
        ("episodes/monitor.csv", "#{\"t_start\": 500}\nr,l,t\n1,5,0.5\n3,5,2\n"),
        ("untimed/progress.csv", "time/total_timesteps,rollout/ep_rew_mean\n1,1\n2,2\n"),
    ]);
    add(&disk, "twice", "E", ["10,3,1,\n20,5,2,\n30,1,3,\n".into()]);
    let points = |name| {
        let read = read_curves_by_time(&[disk.0.path().join(name)], None);
        read.map(|(mut curves, _)| curves.remove(0).runs.remove(0).points)
    };
    assert_eq!(points("episodes").unwrap(), [(0.5, 1.0), (2.0, 2.0)]);
    assert_eq!(points("twice").unwrap(), [(3.0, 1.0), (5.0, 2.0), (6.0, 3.0)]);
    assert_mentions(points("untimed").unwrap_err(), &["untimed", "no times"]);
}
