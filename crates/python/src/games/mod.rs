//! Games of several agents: PettingZoo's, and who plays in them for a model.

mod pettingzoo;
mod script;
mod seating;
mod tape;

pub(crate) use pettingzoo::python_games;
pub(crate) use seating::{Seating, is_game};
