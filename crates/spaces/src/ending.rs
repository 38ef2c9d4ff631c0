use serde::{Deserialize, Serialize};

/// How an episode ended. Learning treats the two differently, so they are never one flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The task is over, won or lost: no reward can follow.
    Terminated,
    /// The episode was cut off, as by a time limit: what would have followed still counts.
    Truncated,
}

impl Ending {
    /// From Gymnasium's two flags. Termination wins a tie.
    pub fn from_flags(terminated: bool, truncated: bool) -> Option<Self> {
        if terminated { Some(Self::Terminated) } else { truncated.then_some(Self::Truncated) }
    }
}
