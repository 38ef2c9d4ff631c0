#![doc = include_str!("../README.md")]

mod classic;
mod connect_four;
mod error;
mod goals;
mod options;
mod pictures;
pub mod probes;
mod registry;

pub use classic::{Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum};
pub use connect_four::ConnectFour;
pub use error::Error;
pub use goals::{BitFlipping, PointReach};
pub use registry::{make, names};
