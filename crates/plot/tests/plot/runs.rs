use std::fs;

use tempfile::TempDir;
use tolman_plot::{Curve, Result, read_curves};

use crate::assert_mentions;

const LOG: &str = "time/total_timesteps,rollout/ep_rew_mean,'=odd,ok,note\n10,1.5,,True,\"a,\nb\"\n20,2.5,7,False,\n";
const POINTS: [(f64, f64); 2] = [(10.0, 1.5), (20.0, 2.5)];

pub struct Disk(pub TempDir);

impl Disk {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| disk.write(name, text));
        disk
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, folders: &[&str], key: Option<&str>) -> Result<(Vec<Curve>, String)> {
        read_curves(&folders.iter().map(|name| self.0.path().join(name)).collect::<Vec<_>>(), key)
    }

    /// Each curve's label and number of runs.
    fn curves(&self, folders: &[&str]) -> Vec<(String, usize)> {
        let curves = self.read(folders, None).unwrap().0;
        curves.into_iter().map(|curve| (curve.label, curve.runs.len())).collect()
    }

    fn points(&self, key: Option<&str>) -> Result<Vec<(f64, f64)>> {
        Ok(self.read(&["run"], key)?.0.remove(0).runs.remove(0).points)
    }
}

fn points(log: &str, key: Option<&str>) -> Result<Vec<(f64, f64)>> {
    Disk::with(&[("run/progress.csv", log)]).points(key)
}

#[test]
fn without_a_run_file_seeds_are_known_by_their_names() {
    let disk = Disk::with(&[]);
    for name in ["PPO_1", "PPO_2", "A2C_1", "lr_0.1", "lr_0.3", "td3", "td4", "seed0", "seed1"] {
        disk.write(&format!("all/{name}/progress.csv"), LOG);
    }
    let counts =
        |folders: &[&str]| Vec::from_iter(disk.curves(folders).into_iter().map(|(_, runs)| runs));
    assert_eq!(counts(&["all"]), [1, 2, 1, 1, 2, 1, 1]);
    assert!(disk.curves(&["all"])[1].0.ends_with("PPO_*"));
    assert_eq!(counts(&["all/PPO_1", "all/PPO_2", "all/seed0", "all/seed1"]), [1, 1, 2]);
}

#[test]
fn seeds_form_one_curve_and_labels_name_what_differs() {
    let disk = Disk::with(&[("all/curves.svg", ""), ("all/notes/todo.txt", "")]);
    let runs = [
        ("a", "ppo", "seed = 1\nparams = { gamma = 0.9, n = 4 }\npolicy.act = 'tanh'"),
        ("b", "dqn", "seed = 1\nparams = { gamma = 0.5 }"),
        ("c", "ppo", "policy.act = 'tanh'\nparams = { n = 4, gamma = 0.9 }\nseed = '2'"),
        ("d", "ppo", "params = { gamma = 0.99, n = 4 }\npolicy.act = 'relu'\neval.every = 5"),
    ];
    for (name, algo, rest) in runs {
        disk.write(
            &format!("all/{name}/run.toml"),
            format!("\u{feff}algo = '{algo}'\r\nenv = 'E'\n{rest}"),
        );
        disk.write(&format!("all/{name}/progress.csv"), LOG);
    }
    let expected = [
        ("ppo E, gamma=0.9, policy.act=tanh".into(), 2),
        ("dqn E".into(), 1),
        ("ppo E, gamma=0.99, policy.act=relu, eval={every=5}".into(), 1),
    ];
    assert_eq!(disk.curves(&["all"]), expected);
    assert_eq!(disk.curves(&["all/a", "all/c", "all/b/../a/"]), [("ppo E".into(), 2)]);
}

#[test]
fn repeats_of_a_seed_are_no_band() {
    let (disk, shorter) = (Disk::with(&[]), &LOG[..LOG.find("20,2.5").unwrap()]);
    for (name, log) in [("a", shorter), ("b", LOG), ("c", &LOG.replace("2.5", "9"))] {
        disk.write(&format!("{name}/run.toml"), "algo = 'ppo'\nenv = 'E'\nseed = 1");
        disk.write(&format!("{name}/progress.csv"), log);
    }
    assert_eq!(
        disk.curves(&["."]),
        [("ppo E".into(), 1), ("ppo E, a seed repeated in c".into(), 1)]
    );
    assert_eq!(disk.read(&["."], None).unwrap().0[0].runs[0].points, POINTS);
}

#[test]
fn monitor_files_follow_each_other_by_their_start() {
    let disk = Disk::with(&[
        ("run/a.monitor.csv", "#{\"t_start\": 500}\nr,l,t\n9,1,0.1\n"),
        ("run/b.monitor.csv", "\"#{\"\"t_start\"\": 100}\";;\r\nr;l;t\r\n1,5;2;7,5\r\n"),
    ]);
    assert_eq!(disk.points(None).unwrap(), [(2.0, 1.5), (3.0, 5.25)]);
    disk.write("run/c.monitor.csv", "r,l,t\n1,1,1\n");
    assert_mentions(disk.points(None).unwrap_err(), &["c.monitor.csv", "t_start"]);
}

#[test]
fn folders_without_a_run_file_are_curves_of_their_own() {
    let disk = Disk::with(&[
        ("a/progress.csv", LOG),
        ("b/logs/progress.csv", LOG),
        ("c/logs/progress.csv", LOG),
    ]);
    assert_eq!(disk.curves(&["a/.", "b"]), [("a".into(), 1), ("logs".into(), 1)]);
    let alike = disk.curves(&["b", "c"]);
    assert_ne!(alike[0].0, alike[1].0);
}

#[test]
fn a_key_picks_a_column_and_an_unknown_one_lists_the_others() {
    assert_eq!(points(LOG, None).unwrap(), POINTS);
    assert_eq!(points(LOG, Some("=odd")).unwrap(), [(20.0, 7.0)]);
    assert_eq!(points(LOG, Some("ok")).unwrap(), [(10.0, 1.0), (20.0, 0.0)]);
    assert_mentions(
        points(LOG, Some("loss")).unwrap_err(),
        &["\"loss\"", "note, ok, rollout/ep_rew_mean"],
    );
    assert_mentions(
        points(LOG, Some("note")).unwrap_err(),
        &["progress.csv", "line 2", "\"a,\\nb\" under \"note\"", "not a number"],
    );

    let disk =
        Disk::with(&[("a/progress.csv", LOG), ("b/progress.csv", "time/total_timesteps\n1\n")]);
    let (curves, label) = disk.read(&["."], Some("ok")).unwrap();
    assert_eq!((curves[1].runs[0].points.len(), &*label), (0, "ok"));
}

#[test]
fn a_log_cut_anywhere_gives_no_torn_number() {
    let first_row_ends = LOG.find("\n20").unwrap() + 1;
    for length in 0..LOG.len() {
        match points(&LOG[..length], None) {
            Ok(points) => assert_eq!(points, POINTS[..1], "{length}"),
            Err(error) => {
                assert!(length < first_row_ends, "{length}: {error}");
                assert_mentions(error, &["progress.csv"]);
            }
        }
    }
}

#[test]
fn a_log_from_a_spreadsheet_needs_no_last_line_ending() {
    for log in [format!("\u{feff}{LOG}"), LOG.replace('\n', "\r\n")] {
        for log in [&log, log.trim_end(), &format!("{log}30,9")] {
            assert_eq!(points(log, None).unwrap(), POINTS, "{log:?}");
        }
    }
}

#[test]
fn too_few_reports_fall_back_on_the_latest_hundred_episodes() {
    let episodes: String = (1..=102).map(|number| format!("{number},10,{number}\n")).collect();
    let disk = Disk::with(&[
        ("run/progress.csv", "time/total_timesteps,rollout/ep_rew_mean\n5,9\n"),
        ("run/monitor.csv", &format!("\u{feff}#{{\"env_id\":\"E\"}}\r\nr,l,t\r\n{episodes}7,")),
    ]);
    let points = disk.points(None).unwrap();
    assert_eq!((points.len(), points[1], points[101]), (102, (20.0, 1.5), (1020.0, 52.5)));

    let disk = Disk::with(&[
        ("run/0.monitor.csv", "#{}\nr,l,t\n2,5,0.1\n9,1,0.3\n"),
        ("run/1.monitor.csv", "#{}\nr,l,t\n4,3,0.2\n"),
    ]);
    assert_eq!(disk.points(None).unwrap(), [(5.0, 2.0), (8.0, 3.0), (9.0, 5.0)]);
}

#[test]
fn errors_name_the_file_or_folder() {
    let error = |name, text: &[u8]| {
        let disk = Disk::with(&[]);
        disk.write(name, text);
        disk.points(None).unwrap_err()
    };
    assert_mentions(error("other/file", b""), &["cannot read", "run"]);
    assert_mentions(error("run", b""), &["cannot read", "run"]);
    assert_mentions(error("run/file", b""), &["run", "run.toml, progress.csv or monitor.csv"]);
    assert_mentions(error("run/run.toml", b"algo = "), &["run.toml", "line 1"]);
    assert_mentions(error("run/run.toml", b"algo = 'ppo'"), &["run.toml", "`env`"]);
    assert_mentions(error("run/progress.csv", b"\xe4\n"), &["progress.csv", "UTF-8"]);
    assert_mentions(
        error("run/progress.csv", b"rollout/ep_rew_mean\n1\n"),
        &["progress.csv", "time/total_timesteps"],
    );
    assert_mentions(
        error("run/monitor.csv", b"r,l,t\n1,2\n1,2,3\n"),
        &["monitor.csv", "line 2 has \"\" under \"t\""],
    );
    assert_mentions(read_curves(&[], None).unwrap_err(), &["no folder"]);
}
