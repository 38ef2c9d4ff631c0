//! What only a GPU needs: to be chosen and tried, to be waited on seldom, and to act.

mod acting;
mod choice;
mod guard;
mod tally;

pub use acting::accelerator;
pub use choice::{built_devices, choose_device, largest_array};
pub(crate) use guard::Guard;
pub(crate) use tally::read_back;
pub use tally::{Tally, read_backs};
