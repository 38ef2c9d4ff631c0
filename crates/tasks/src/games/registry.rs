//! Games by name. To add one, add a row to `GAMES`.

use tolman_env::MultiAgentEnv;

use super::{ConnectFourDuel, KuhnPoker, TicTacToe};
use crate::Error;

type Build = fn() -> Box<dyn MultiAgentEnv>;

const GAMES: &[(&str, Build)] = &[
    ("TicTacToe-v0", || Box::new(TicTacToe::default())),
    ("ConnectFourDuel-v0", || Box::new(ConnectFourDuel::default())),
    ("KuhnPoker-v0", || Box::new(KuhnPoker::default())),
];

/// The names of the games that [`make_game`] knows.
pub fn game_names() -> impl Iterator<Item = &'static str> {
    GAMES.iter().map(|&(name, _)| name)
}

/// Makes a game for several agents by its name. No game takes options, so any option is an error.
///
/// `ConnectFour-v0` gives `ConnectFourDuel-v0`, in which that task's policies can meet.
pub fn make_game(name: &str, options: &[(&str, f64)]) -> Result<Box<dyn MultiAgentEnv>, Error> {
    let wanted = if name == "ConnectFour-v0" { "ConnectFourDuel-v0" } else { name };
    let &(game, build) = (GAMES.iter().find(|&&(known, _)| known == wanted))
        .ok_or_else(|| Error::UnknownGame { name: name.into(), known: game_names().collect() })?;
    match options.first() {
        Some(&(name, _)) => Err(Error::NoOptions { game, name: name.into() }),
        None => Ok(build()),
    }
}
