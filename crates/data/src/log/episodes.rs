//! Where episodes end, and what becomes of their last rows.

use tolman_spaces::Ending;

use super::rows::Row;
use super::table::Table;
use crate::Result;

/// What a row supplies.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A step that leads to the observation of the next row.
    Step,
    /// The last step of an episode.
    LastStep(Ending),
    /// Only the observation that an episode ended on.
    FinalObservation(Ending),
}

/// Visits every row with its role.
pub fn walk(table: &Table<'_>, mut visit: impl FnMut(&Row, Role) -> Result<()>) -> Result<()> {
    let mut rows = table.rows()?;
    let (mut row, mut next) = (Row::default(), Row::default());
    let mut has_next = rows.read(&mut next)?;
    while has_next {
        std::mem::swap(&mut row, &mut next);
        has_next = rows.read(&mut next)?;
        table.check_shape(&row)?;
        visit(&row, role(table, &row, has_next.then_some(&next))?)?;
    }
    Ok(())
}

fn role(table: &Table<'_>, row: &Row, next: Option<&Row>) -> Result<Role> {
    let places = &table.places;
    let is_empty = |column| row.cell(column).is_empty();
    let has_action = !places.actions.iter().all(|&column| is_empty(column));
    // A row without an action has no outcome to flag.
    let flag =
        |column: Option<usize>| table.flag(row, column.filter(|&at| has_action || !is_empty(at)));
    let flagged = Ending::from_flags(flag(places.terminated)?, flag(places.truncated)?);

    let mut is_last = flagged.is_some() || next.is_none();
    if let (Some(column), Some(next)) = (places.episode, next) {
        // A row that lacks its id is blamed for that when its turn comes.
        let goes_on = next.cell(column) == row.cell(column);
        if goes_on && is_last {
            let problem = "is flagged as ended here, but goes on in the next row";
            return Err(table.cell_error(row, column, problem));
        }
        is_last = !goes_on;
    }
    if !is_last {
        return Ok(Role::Step);
    }
    let ending = flagged.unwrap_or(Ending::Truncated);
    let is_step = match places.reward {
        None => has_action,
        // Learning from a step that was cut off needs the observation after it.
        Some(_) => ending == Ending::Terminated || !places.next_observations.is_empty(),
    };
    Ok(if is_step { Role::LastStep(ending) } else { Role::FinalObservation(ending) })
}
