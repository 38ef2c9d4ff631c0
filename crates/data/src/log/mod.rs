//! CSV logs with a row for each step. They are streamed: one pass counts the steps and finds the
//! range of the actions, and another fills the data set.

mod episodes;
mod fill;
mod header;
mod number;
mod rows;
mod survey;
mod table;

use std::path::Path;

use tolman_buffers::Dataset;
use tolman_spaces::Layout;

use crate::{Columns, Result};
use survey::Survey;
use table::Table;

pub(crate) fn read(
    path: &Path,
    columns: &Columns,
    spaces: Option<[&Layout; 2]>,
) -> Result<Dataset> {
    let table = Table::open(path, columns)?;
    let survey = Survey::of(&table)?;
    let [observations, actions] = survey.layouts(&table, columns, spaces)?;
    fill::fill(&table, &observations, &actions, survey.steps)
}
