//! What all the games share. Each game's own rules have a module.

mod connect_four;
mod kuhn_poker;
mod table;
mod tic_tac_toe;

use tolman_env::{Rng, encode_state};
use tolman_tasks::{game_names, make_game};

use table::Table;

const SCRIPTS: [(&str, &str); 3] = [
    ("TicTacToe-v0", "perfect"),
    ("ConnectFourDuel-v0", "search:2"),
    ("KuhnPoker-v0", "equilibrium"),
];

#[test]
fn games_are_made_by_name_and_take_no_options() {
    assert!(game_names().eq(SCRIPTS.map(|(name, _)| name)));
    let agents = |name| make_game(name, &[]).unwrap().agents();
    assert_eq!(agents("ConnectFour-v0"), agents("ConnectFourDuel-v0"));
    for name in game_names() {
        assert!(agents(name).iter().map(|agent| &agent.name).eq(["first", "second"]));
    }
    let error = |name, options| make_game(name, options).err().unwrap().to_string();
    assert_eq!(
        error("KuhnPoker-v0", &[("g", 1.0)]),
        "KuhnPoker-v0 takes no options, but was given `g`"
    );
    assert_eq!(
        error("Go", &[]),
        "unknown game `Go`; the games are: TicTacToe-v0, ConnectFourDuel-v0, KuhnPoker-v0"
    );
}

#[test]
fn moves_have_the_names_that_people_type() {
    let names = |game, count| {
        let game = make_game(game, &[]).unwrap();
        (0..count).map(|choice| game.action_name(choice)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("TicTacToe-v0", 9), "1 2 3 4 5 6 7 8 9");
    assert_eq!(names("ConnectFourDuel-v0", 7), "1 2 3 4 5 6 7");
    assert_eq!(names("KuhnPoker-v0", 2), "pass bet");
}

#[test]
fn a_loaded_game_looks_and_goes_on_the_same() {
    let looks = |table: &Table| {
        let seen = [0, 1].map(|agent| (table.seen(agent), table.text(agent)));
        (table.mover(), seen, table.game.render().unwrap().unwrap())
    };
    for name in game_names() {
        let (mut table, mut copy) = (Table::new(name), Table::new(name));
        let mut before = looks(&table).2;
        while table.mover().is_some() {
            copy.load(&table.state());
            let choice = table.choose(None);
            assert_eq!(table.play(choice), copy.play(choice));
            copy.load(&table.state());
            let now = looks(&table);
            assert_eq!(now, looks(&copy));
            assert_ne!(now.2, before, "{name} does not draw a move");
            before = now.2;
        }
        assert_eq!((before.width(), before.height()), (400, 300));
        assert_eq!(table.game.frames_per_second(), 1.0);
    }
}

#[test]
fn impossible_states_are_refused() {
    let refuses =
        |name, state: Option<Vec<u8>>| Table::new(name).game.load_state(&state.unwrap()).is_err();
    for moves in [vec![9u8], vec![0, 0, 1], vec![0, 3, 1, 4, 2, 5]] {
        assert!(refuses("TicTacToe-v0", encode_state(&moves).unwrap()), "{moves:?}");
    }
    for moves in [vec![7u8], vec![0; 8], vec![0, 1, 0, 1, 0, 1, 0, 1]] {
        assert!(refuses("ConnectFourDuel-v0", encode_state(&moves).unwrap()), "{moves:?}");
    }
    for hand in [([1u8, 1], vec![]), ([0, 3], vec![]), ([0, 1], vec![2u8]), ([0, 1], vec![0; 3])] {
        assert!(refuses("KuhnPoker-v0", encode_state(&hand).unwrap()), "{hand:?}");
    }
}

#[test]
fn a_damaged_state_is_an_error_or_a_playable_game() {
    let mut rng = Rng::new(0);
    for name in game_names() {
        let mut table = Table::new(name);
        for _ in 0..200 {
            table.play_out([None, None]);
            let mut state = table.state();
            assert!(table.game.load_state(&state[..state.len() - 1]).is_err());
            let index = rng.below(state.len());
            state[index] ^= 1 << rng.below(8);
            if table.game.load_state(&state).is_ok() {
                table.finish([None, None]);
                assert!(table.text(0).is_ascii() && table.seen(0) != table.seen(1));
            }
        }
    }
}

#[test]
fn bad_input_is_an_error() {
    for (name, script) in SCRIPTS {
        let mut table = Table::new(name);
        let state = table.state();
        assert!(table.try_play(-1).is_err() && table.try_play(9).is_err());
        assert_eq!(table.state(), state);
        let mut obs = table.obs(0);
        assert!(table.game.observe(2, obs.row_mut(0)).is_err() && table.game.text(2).is_err());
        assert!(!table.game.acts(2) && table.game.script("other").is_none());

        let script = table.game.script(script).unwrap();
        for other in game_names().filter(|&other| other != name) {
            assert!(table.ask(&*script, &Table::new(other).obs(0)).is_err());
        }
        table.finish([None, None]);
        assert!(table.try_play(0).is_err(), "{name} goes on after its end");
    }
}
