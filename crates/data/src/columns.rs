//! The settings of a CSV log.

use serde::{Deserialize, Serialize};

/// What the columns of a CSV log mean. Columns that are not named here are looked for under their
/// usual names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Columns {
    /// The columns of the observation, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observations: Vec<String>,
    /// The columns of the action that was taken, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
    /// The columns of the observation that followed, if the log has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next_observations: Vec<String>,
    /// The column of the reward for the action. A log that is only for cloning needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward: Option<String>,
    /// The column whose text changes where a new episode begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episode: Option<String>,
    /// The column that is true where an episode reaches a terminal state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminated: Option<String>,
    /// The column that is true where an episode is cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<String>,
    /// Whether the whole log is one episode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub single_episode: bool,
    /// The least action: one number for all columns, or one for each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub action_low: Vec<f64>,
    /// The greatest action: one number for all columns, or one for each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub action_high: Vec<f64>,
    /// How many choices each action column has, counted from 0. It makes the actions discrete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<usize>,
    /// The decimal mark, `.` or `,`, for a log whose numbers leave it open, as `1,234` does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
}
