//! Training and playing with several agents.
//!
//! [`Games`] holds some [environments](tolman_env::MultiAgentEnv), and [`Roles`] says who learns in
//! them and who only plays. [`Trainer::of_games`](crate::Trainer::of_games) puts them in an
//! [`Arena`], which hands each learner the [`Streams`] of its own agents' steps, so that no
//! algorithm knows of the others. A program that owns its loop uses `Streams` alone.

mod arena;
mod contest;
mod files;
mod league;
mod player;
mod results;
mod roles;
mod streams;
mod table;
mod view;

pub use arena::Arena;
pub use contest::{Contest, MatchResult, play_match};
pub use files::{LEARNER_LABEL, policy_beside};
pub use league::SelfPlay;
pub use player::Player;
pub use results::{GameScores, GroupScore};
pub use roles::{Casting, Group, Roles};
pub use streams::Streams;
pub use table::{Games, Seat};
pub use view::GLOBAL_STATE;
