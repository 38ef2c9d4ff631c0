//! The first pass over a log, and the spaces that follow from it.

use std::collections::HashSet;

use tolman_spaces::{Layout, Plane, Space};

use super::episodes::{Role, walk};
use super::table::Table;
use crate::{Columns, Result};

/// Whole numbers that span no more values than this look like choices.
const FEW: f64 = 32.0;

pub struct Survey {
    pub steps: usize,
    /// The least value of each action column.
    low: Vec<f64>,
    high: Vec<f64>,
    are_actions_whole: bool,
}

impl Survey {
    pub fn of(table: &Table<'_>) -> Result<Self> {
        let actions = &table.places.actions;
        let mut survey = Self {
            steps: 0,
            low: vec![f64::INFINITY; actions.len()],
            high: vec![f64::NEG_INFINITY; actions.len()],
            are_actions_whole: true,
        };
        let (mut ids, mut episodes, mut is_first) = (HashSet::<Box<[u8]>>::new(), 0, true);
        walk(table, |row, role| {
            if is_first {
                episodes += 1;
                if let Some(column) = table.places.episode
                    && (row.cell(column).is_empty() || !ids.insert(row.cell(column).into()))
                {
                    let problem = "comes back after another episode; sort the rows by episode, and \
                                   give each its own id";
                    return Err(table.cell_error(row, column, problem));
                }
                if table.is_one_episode && episodes > 1 {
                    let problem = "a second episode begins, but `single_episode` is true";
                    return Err(table.row_error(row, problem));
                }
            }
            is_first = role != Role::Step;
            if matches!(role, Role::FinalObservation(_)) {
                return Ok(());
            }
            survey.steps += 1;
            for (index, &column) in actions.iter().enumerate() {
                let action = table.number(row, column)?;
                survey.low[index] = survey.low[index].min(action);
                survey.high[index] = survey.high[index].max(action);
                survey.are_actions_whole &= action.fract() == 0.0;
            }
            Ok(())
        })?;
        match (survey.steps, episodes) {
            (0, 0) => Err(table.error("it has no rows below its header")),
            (0, _) => Err(table.error("it has no steps: each episode is only a final observation")),
            _ => Ok(survey),
        }
    }

    /// The layouts of the observations and the actions.
    pub fn layouts(
        &self,
        table: &Table<'_>,
        columns: &Columns,
        spaces: Option<[&Layout; 2]>,
    ) -> Result<[Layout; 2]> {
        let places = &table.places;
        let layouts = match spaces {
            Some([observations, actions]) => {
                check_count("observations", &places.observations, observations)
                    .and_then(|()| check_count("actions", &places.actions, actions))
                    .and_then(|()| check_agreement(columns, actions))
                    .map(|()| [observations.clone(), actions.clone()])
            }
            None => self.action_space(columns).and_then(|actions| {
                Ok([lay_out(&Space::unbounded(&[places.observations.len()]))?, lay_out(&actions)?])
            }),
        };
        layouts.map_err(|problem| table.error(problem))
    }

    fn action_space(&self, columns: &Columns) -> Result<Space, String> {
        if let Some(space) = given_space(columns, &self.low, &self.high)? {
            return Ok(space);
        }
        let are_few = self.low.iter().zip(&self.high).all(|(low, high)| high - low < FEW);
        if !(self.are_actions_whole && are_few) {
            return Ok(real_actions(&self.low, &self.high));
        }
        if self.low.iter().any(|&low| low != 0.0) {
            return Err(format!(
                "the actions are whole numbers from {:?} to {:?}, which may be amounts or choices: \
                 set `action_low` and `action_high` for amounts, or `choices` for choices that are \
                 counted from 0",
                self.low, self.high
            ));
        }
        Ok(discrete_actions(&Vec::from_iter(self.high.iter().map(|&high| high as usize + 1))))
    }
}

fn lay_out(space: &Space) -> Result<Layout, String> {
    Layout::new(space).map_err(|error| format!("{space} cannot be used: {error}"))
}

fn real_actions(low: &[f64], high: &[f64]) -> Space {
    Space::new_box(Plane::Floats, &[low.len()], low, high)
}

fn discrete_actions(counts: &[usize]) -> Space {
    if let [count] = *counts { Space::discrete(count) } else { Space::multi_discrete(counts) }
}

/// The actions that the settings describe, if they do. `low` and `high` stand in for missing bounds.
fn given_space(columns: &Columns, low: &[f64], high: &[f64]) -> Result<Option<Space>, String> {
    let has_bounds = !(columns.action_low.is_empty() && columns.action_high.is_empty());
    let bounds = |setting, given: &[f64], otherwise: &[f64]| match given {
        [] => Ok(otherwise.to_vec()),
        _ => for_each_column(setting, given, low.len()),
    };
    Ok(match (has_bounds, &columns.choices[..]) {
        (false, []) => None,
        (false, choices) => {
            Some(discrete_actions(&for_each_column("choices", choices, low.len())?))
        }
        (true, []) => Some(real_actions(
            &bounds("action_low", &columns.action_low, low)?,
            &bounds("action_high", &columns.action_high, high)?,
        )),
        (true, _) => return Err("`choices` cannot go with `action_low` or `action_high`".into()),
    })
}

fn for_each_column<T: Copy>(setting: &str, given: &[T], count: usize) -> Result<Vec<T>, String> {
    match given.len() {
        1 => Ok(vec![given[0]; count]),
        len if len == count => Ok(given.to_vec()),
        len => Err(format!("`{setting}` has {len} numbers for {count} columns of actions")),
    }
}

fn check_count(what: &str, columns: &[usize], layout: &Layout) -> Result<(), String> {
    let (found, needed, space) = (columns.len(), layout.elements().count(), layout.space());
    if found == needed {
        return Ok(());
    }
    Err(format!("it has {found} columns of {what}, but the task's {space} needs {needed}"))
}

/// Settings that contradict a task would otherwise be ignored.
fn check_agreement(columns: &Columns, actions: &Layout) -> Result<(), String> {
    let (low, high): (Vec<_>, Vec<_>) =
        actions.elements().map(|(leaf, at)| leaf.bounds(at)).unzip();
    let Some(given) = given_space(columns, &low, &high)? else { return Ok(()) };
    let ranges = |layout: &Layout| {
        let range =
            layout.elements().map(|(leaf, at)| (leaf.bounds(at), leaf.plane == Plane::Floats));
        range.collect::<Vec<_>>()
    };
    if ranges(&lay_out(&given)?) == ranges(actions) {
        return Ok(());
    }
    Err(format!(
        "the settings put the actions in {given}, but the task's are in {}",
        actions.space()
    ))
}
