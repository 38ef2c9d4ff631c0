#![doc = include_str!("../README.md")]

mod classic;
mod error;
mod goals;
mod options;
mod pictures;
pub mod probes;
mod registry;

pub use classic::{Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum};
pub use error::Error;
pub use goals::{BitFlipping, PointReach};
pub use registry::{make, names};
