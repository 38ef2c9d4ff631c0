#![doc = include_str!("../README.md")]

mod action;
mod bandits;
mod board;
mod classic;
mod connect_four;
mod cue_recall;
mod error;
mod games;
mod goals;
mod mini_breakout;
mod options;
mod pictures;
mod point_goals;
mod point_navigation;
pub mod probes;
mod registry;
mod sparse_maze;

pub use bandits::Bandits;
pub use classic::{Acrobot, CartPole, MountainCar, MountainCarContinuous, NoVelocity, Pendulum};
pub use connect_four::ConnectFour;
pub use cue_recall::CueRecall;
pub use error::Error;
pub use games::{ConnectFourDuel, KuhnPoker, TicTacToe, game_names, make_game};
pub use goals::{BitFlipping, PointReach};
pub use mini_breakout::MiniBreakout;
pub use point_goals::{PointGoal, point_goals};
pub use point_navigation::PointNavigation;
pub use registry::{make, names};
pub use sparse_maze::SparseMaze;
pub use tolman_env as env;
