#![doc = include_str!("../README.md")]

mod batch;
mod ending;
mod error;
mod goal;
mod layout;
mod membership;
mod memory;
mod planes;
mod rng;
mod space;
pub mod transform;
mod value;

pub use batch::Batch;
pub use ending::Ending;
pub use error::{EnvError, EnvResult, Error, Result};
pub use goal::{ACHIEVED_GOAL, DESIRED_GOAL, Goal, GoalInfo, Relabelled};
pub use layout::{ACTION_MASK, Layout, Leaf, SEQUENCE_ITEMS, SEQUENCE_MASK, TASK};
pub use memory::check_memory;
pub use ndarray;
pub use planes::{Element, Plane, Planes, Widths};
pub use rng::{Rng, Stream};
pub use space::{BoxSpace, Space};
pub use value::{Value, ValueMut};
