//! Games for two players who take turns.

mod board_game;
mod connect_four_duel;
mod connect_four_search;
mod kuhn_equilibrium;
mod kuhn_hand;
mod kuhn_poker;
mod players;
mod registry;
mod tic_tac_toe;
mod tic_tac_toe_minimax;

pub(crate) use board_game::BoardGame;
pub use connect_four_duel::ConnectFourDuel;
pub(crate) use kuhn_hand::{BET, Hand};
pub use kuhn_poker::KuhnPoker;
pub use registry::{game_names, make_game};
pub use tic_tac_toe::TicTacToe;
