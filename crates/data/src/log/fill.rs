//! The pass that fills the data set.

use tolman_buffers::{Dataset, DatasetBuilder, Transition};
use tolman_spaces::{Batch, Layout, Leaf, Plane, Space};

use super::episodes::{Role, walk};
use super::rows::Row;
use super::table::Table;
use crate::Result;

/// The value that some columns of a row hold.
struct Field<'a> {
    layout: &'a Layout,
    columns: &'a [usize],
    is_action: bool,
    value: Batch,
}

impl<'a> Field<'a> {
    fn new(layout: &'a Layout, columns: &'a [usize], is_action: bool) -> Self {
        Self { layout, columns, is_action, value: Batch::new(layout, 1) }
    }

    fn read(&mut self, table: &Table<'_>, row: &Row) -> Result<()> {
        let mut value = self.value.row_mut(0);
        for ((leaf, index), &column) in self.layout.elements().zip(self.columns) {
            let number = table.number(row, column)?;
            if let Some(problem) = misfit(leaf, index, number, self.is_action) {
                return Err(table.cell_error(row, column, problem));
            }
            value.set_element(leaf, index, number);
        }
        Ok(())
    }

    /// The index of the first element in which the two differ.
    fn difference(&self, other: &Self) -> Option<usize> {
        let (own, other) = (self.value.row(0), other.value.row(0));
        self.layout
            .elements()
            .position(|(leaf, at)| own.element(leaf, at) != other.element(leaf, at))
    }
}

/// Why a number cannot be this element.
#[inline]
fn misfit(leaf: &Leaf, index: usize, number: f64, is_action: bool) -> Option<String> {
    let stored = match leaf.plane {
        Plane::Floats => f64::from(number as f32),
        _ if number.fract() != 0.0 => return Some("is not a whole number".into()),
        _ => number,
    };
    let (low, high) = match (&leaf.space, leaf.plane) {
        // Many tasks overstep the bounds of their observations.
        (Space::Box(_), Plane::Floats | Plane::Ints) if !is_action => return None,
        _ => leaf.bounds(index),
    };
    let problem = || format!("is not between {} and {}", low as f32, high as f32);
    (!(low..=high).contains(&stored)).then(problem)
}

pub fn fill(
    table: &Table<'_>,
    observations: &Layout,
    actions: &Layout,
    steps: usize,
) -> Result<Dataset> {
    let places = &table.places;
    let mut data =
        DatasetBuilder::new(observations, actions, steps).map_err(|error| table.error(error))?;
    let mut add = |obs: &Field<'_>, action: &Field<'_>, reward, next: &Field<'_>, ending| {
        let [obs, action, next_obs] =
            [&obs.value, &action.value, &next.value].map(|value| value.row(0));
        data.add(Transition { obs, action, reward, next_obs, ending })
            .map_err(|error| table.error(error))
    };
    let mut obs = Field::new(observations, &places.observations, false);
    let mut previous = Field::new(observations, &places.observations, false);
    let mut next = Field::new(observations, &places.next_observations, false);
    let mut action = Field::new(actions, &places.actions, true);
    let has_next = !places.next_observations.is_empty();
    // The reward of the step that waits for this row's observation.
    let mut waiting = None;

    walk(table, |row, role| {
        std::mem::swap(&mut obs, &mut previous);
        obs.read(table, row)?;
        let final_ending = match role {
            Role::FinalObservation(ending) => Some(ending),
            _ => None,
        };
        if let Some(reward) = waiting.take() {
            if has_next && let Some(index) = next.difference(&obs) {
                let name = table.name(next.columns[index]);
                let problem =
                    format!("differs from `{name}` of the row before, in the same episode");
                return Err(table.cell_error(row, obs.columns[index], problem));
            }
            add(&previous, &action, reward, &obs, final_ending)?;
        }
        if final_ending.is_some() {
            return Ok(());
        }
        action.read(table, row)?;
        next.read(table, row)?;
        let reward = places.reward.map_or(Ok(0.0), |column| table.number(row, column))? as f32;
        if let Role::LastStep(ending) = role {
            return add(&obs, &action, reward, if has_next { &next } else { &obs }, Some(ending));
        }
        waiting = Some(reward);
        Ok(())
    })?;
    data.finish().map_err(|error| table.error(error))
}
