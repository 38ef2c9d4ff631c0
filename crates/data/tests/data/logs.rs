//! What the columns and rows of a log mean.

use serde_json::json;
use tolman_data::Columns;
use tolman_spaces::Ending::{self, Terminated, Truncated};
use tolman_spaces::Space;

use crate::{Step, assert_refused, layout, load_log, steps};

fn step(obs: f64, action: f64, reward: f32, next: f64, ending: Option<Ending>) -> Step {
    (vec![obs], vec![action], reward, vec![next], ending)
}

fn read(log: &str) -> Vec<Step> {
    steps(&load_log(log, json!({}), None).unwrap())
}

#[test]
fn a_last_row_is_a_step_only_if_it_terminates() {
    let log = "episode,obs,action,reward,terminated\n\
               a,1,0.5,10,0\na,2,1.5,20,TRUE\n\
               b,3,2.5,30,false\nb,4,,,\n\
               lone,9,9,9,0\n\
               c,4,3.5,40,0.0\nc,6,nan,nan,0\n";
    let expected = [
        step(1.0, 0.5, 10.0, 2.0, None),
        step(2.0, 1.5, 20.0, 2.0, Some(Terminated)),
        step(3.0, 2.5, 30.0, 4.0, Some(Truncated)),
        step(4.0, 3.5, 40.0, 6.0, Some(Truncated)),
    ];
    assert_eq!(read(log), expected);
    let data = load_log(log, json!({}), None).unwrap();
    assert_eq!(*data.action_layout().space(), Space::vector(&[0.5], &[3.5]));
    assert_eq!(*data.observation_layout().space(), Space::unbounded(&[1]));
}

#[test]
fn next_observations_make_every_row_a_step() {
    let log = "obs,action,reward,next_obs,truncated\n1,0.5,1,2,0\n2,1.5,2,3,1\n7,2.5,3,8,0";
    let expected = [
        step(1.0, 0.5, 1.0, 2.0, None),
        step(2.0, 1.5, 2.0, 3.0, Some(Truncated)),
        step(7.0, 2.5, 3.0, 8.0, Some(Truncated)),
    ];
    assert_eq!(read(log), expected);
}

#[test]
fn a_log_for_cloning_keeps_every_action() {
    let log = "episode,obs,action,terminated\n0,1,0.5,0\n0,2,1.5,0\n1,3,2.5,0\n1,4,,1\n";
    let expected = [
        step(1.0, 0.5, 0.0, 2.0, None),
        step(2.0, 1.5, 0.0, 2.0, Some(Truncated)),
        step(3.0, 2.5, 0.0, 4.0, Some(Terminated)),
    ];
    assert_eq!(read(log), expected);
}

#[test]
fn columns_are_found_by_name() {
    let log = "note,Obs[1],obs0,obstacle,next_obs0,next_obs[1],Actions,Reward (pts),note\n\
               x,1,2,3,4,5,0.5,7,y\n";
    let found = load_log(log, json!({"single_episode": true}), None).unwrap();
    assert_eq!(steps(&found), [(vec![1.0, 2.0], vec![0.5], 7.0, vec![5.0, 4.0], Some(Truncated))]);
    let settings =
        json!({"observations": [" OBS0 "], "reward": "obstacle", "single_episode": true});
    let named = load_log(log, settings, None).unwrap();
    assert_eq!(steps(&named), [step(2.0, 0.5, 3.0, 4.0, Some(Truncated))]);
}

#[test]
fn the_settings_or_the_values_decide_the_action_space() {
    let one = "episode,obs,action\n0,0,0\n0,0,2\n";
    let two = "episode,obs,action_x,action_y\n0,0,0,1\n0,0,2,0\n";
    for (log, settings, expected) in [
        (one, json!({}), Space::discrete(3)),
        (one, json!({"choices": [5]}), Space::discrete(5)),
        (one, json!({"action_low": [-4]}), Space::vector(&[-4.0], &[2.0])),
        (&one.replace('2', "31"), json!({}), Space::discrete(32)),
        (&one.replace('2', "32"), json!({}), Space::vector(&[0.0], &[32.0])),
        (two, json!({}), Space::multi_discrete(&[3, 2])),
        (two, json!({"choices": [4]}), Space::multi_discrete(&[4, 4])),
        (
            two,
            json!({"action_low": [-1], "action_high": [2, 3]}),
            Space::vector(&[-1.0; 2], &[2.0, 3.0]),
        ),
    ] {
        assert_eq!(*load_log(log, settings, None).unwrap().action_layout().space(), expected);
    }
}

#[test]
fn a_log_is_read_into_the_spaces_of_a_task() {
    let fields =
        [("speed", Space::uniform_box(&[1], 0.0, 1.0)), ("gear", Space::discrete_from(1, 3))];
    let (observations, actions) =
        (layout(Space::dict(fields)), layout(Space::vector(&[-0.1], &[0.1])));
    let load = |row: &str, settings| {
        let log = format!("episode,obs0,obs1,action\n{row}\n");
        load_log(log, settings, Some([&observations, &actions]))
    };
    let data = load("0,3.0,7.5,0.1", json!({"action_high": [0.1]})).unwrap();
    let step = data.transitions().next().unwrap();
    assert_eq!(step.obs.field("gear").unwrap().discrete().unwrap(), 3);
    assert_eq!(step.obs.field("speed").unwrap().floats().unwrap(), [7.5]);
    assert_eq!(step.action.floats().unwrap(), [0.1]);

    assert_refused(
        load("0,1.5,0,0", json!({})),
        "line 2: `1.5` in column `obs0` is not a whole number",
    );
    assert_refused(load("0,0,0,0", json!({})), "`0` in column `obs0` is not between 1 and 3");
    assert_refused(
        load("0,1,0,0.2", json!({})),
        "`0.2` in column `action` is not between -0.1 and 0.1",
    );
    assert_refused(
        load("0,1,0,0", json!({"observations": ["obs0"]})),
        "it has 1 columns of observations",
    );
    assert_refused(
        load("0,1,0,0", json!({"choices": [2]})),
        "the settings put the actions in Discrete(2)",
    );
}

#[test]
fn faults_in_rows_are_named() {
    for (rows, expected) in [
        ("a,,0.5,1,0\na,1,0.5,1,1", "line 2: column `obs` is empty"),
        ("a,1,0.5,1,0\na,1,0.5,,1", "line 3: column `reward` is empty"),
        ("a,1,0.5,1,0\na,1,,,1", "line 3: column `action` is empty"),
        ("a,1,0.5,1,0\n,1,0.5,1,1", "line 3: column `episode` is empty"),
        ("a,1,left,1,1", "line 2: `left` in column `action` is not a number"),
        ("a,NaN,0.5,1,1", "line 2: `NaN` in column `obs` is not a finite number"),
        ("a,1e39,0.5,1,1", "`1e39` in column `obs` is too large"),
        ("a,1,0.5,1,2", "`2` in column `terminated` is not 0, 1, true or false"),
        ("a,1,0.5,1,1\nb,1,0.5,1,1\na,1,0.5,1,1", "line 4: `a` in column `episode` comes back"),
        ("a,1,0.5,1,1\na,1,0.5,1,1", "line 2: `a` in column `episode` is flagged as ended"),
        ("a,1,-1,1,0\na,1,1,1,1", "may be amounts or choices"),
        ("a,1,0.5,1,0", "it has no steps"),
        ("", "it has no rows"),
    ] {
        let log = format!("episode,obs,action,reward,terminated\n{rows}");
        assert_refused(load_log(log, json!({}), None), expected);
    }
    let log = "episode,obs,action,next_obs\n0,1,0.5,2\n0,3,0.5,4\n";
    assert_refused(
        load_log(log, json!({}), None),
        "line 3: `3` in column `obs` differs from `next_obs`",
    );
}

#[test]
fn faults_in_headers_and_settings_are_named() {
    let usual = "episode,obs,action";
    for (header, settings, expected) in [
        ("episode,x,action", json!({}), "`--set data.observations=[...]`"),
        ("done,obs,action", json!({}), "`single_episode = true`"),
        ("obs,OBS,action", json!({}), "columns 1 and 2 are both called `obs`"),
        ("obs,action,action_prob", json!({}), "whether `action_prob` belongs with `action`"),
        (usual, json!({"reward": "r"}), "no column `r`. The header has `episode`, `obs`, `action`"),
        (usual, json!({"next_observations": ["obs", "action"]}), "no column has a name like `obs`"),
        (usual, json!({"single_episode": true}), "line 3: a second episode begins"),
        (usual, json!({"choices": [2]}), "line 3: `2` in column `action` is not between 0 and 1"),
        (usual, json!({"choices": [3, 3]}), "`choices` has 2 numbers for 1 columns"),
        (usual, json!({"choices": [3], "action_low": [0]}), "`choices` cannot go with"),
        (usual, json!({"action_low": [3]}), "from 3 to 2"),
        (usual, json!({"decimal": ";"}), "`decimal` is `.` or `,`"),
    ] {
        assert_refused(load_log(format!("{header}\n0,0,0\n1,0,2\n"), settings, None), expected);
    }
}

#[test]
fn only_settings_that_are_set_are_serialised() {
    let settings = json!({"actions": ["u"], "single_episode": true});
    let columns: Columns = serde_json::from_value(settings.clone()).unwrap();
    assert_eq!(serde_json::to_value(columns).unwrap(), settings);
    assert!(serde_json::from_value::<Columns>(json!({"action": ["u"]})).is_err());
}
