use std::collections::HashMap;

use tolman_env::{Space, encode_state};

use super::table::Table;

const NAME: &str = "KuhnPoker-v0";
const DEALS: [[u8; 2]; 6] = [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]];

/// Returns the last move's rewards.
fn deal(table: &mut Table, cards: [u8; 2], moves: &[i64]) -> [f64; 2] {
    table.load(&encode_state(&(cards, Vec::<u8>::new())).unwrap().unwrap());
    moves.iter().fold([0.0; 2], |_, &choice| table.play(choice))
}

#[test]
fn observations_turns_and_payoffs_are_openspiels() {
    let mut table = Table::new(NAME);
    assert_eq!(table.game.agents()[1].observation_space, Space::uniform_box(&[11], 0.0, 1.0));
    // From `information_state_tensor`, `current_player` and `returns` of OpenSpiel's `kuhn_poker`.
    for (cards, moves, seen, mover, reward) in [
        ([0, 2], &[][..], ["10100000000", "01001000000"], Some(0), 0.0),
        ([0, 2], &[0], ["10100100000", "01001100000"], Some(1), 0.0),
        ([0, 2], &[1], ["10100010000", "01001010000"], Some(1), 0.0),
        ([0, 2], &[0, 1], ["10100100100", "01001100100"], Some(0), 0.0),
        ([0, 2], &[0, 0], ["10100101000", "01001101000"], None, -1.0),
        ([0, 2], &[1, 0], ["10100011000", "01001011000"], None, 1.0),
        ([0, 2], &[1, 1], ["10100010100", "01001010100"], None, -2.0),
        ([0, 2], &[0, 1, 1], ["10100100101", "01001100101"], None, -2.0),
        ([2, 1], &[0, 0], ["10001101000", "01010101000"], None, 1.0),
        ([2, 1], &[1, 1], ["10001010100", "01010010100"], None, 2.0),
        ([2, 1], &[0, 1, 0], ["10001100110", "01010100110"], None, -1.0),
        ([2, 1], &[0, 1, 1], ["10001100101", "01010100101"], None, 2.0),
    ] {
        assert_eq!(deal(&mut table, cards, moves), [reward, -reward]);
        assert_eq!([table.seen(0), table.seen(1)], seen);
        assert_eq!(table.mover(), mover);
    }
}

#[test]
fn the_six_deals_are_equally_likely() {
    let (mut table, mut counts) = (Table::new(NAME), HashMap::new());
    for _ in 0..6000 {
        table.reset();
        *counts.entry(table.state()).or_insert(0) += 1;
    }
    assert!(counts.len() == 6 && counts.values().all(|count| (900..1100).contains(count)));
}

#[test]
fn the_other_card_shows_only_after_a_showdown() {
    let mut table = Table::new(NAME);
    for moves in [&[][..], &[0], &[1], &[0, 1], &[1, 0], &[0, 1, 0]] {
        let [against_jack, against_king] = [0, 2].map(|other| {
            deal(&mut table, [1, other], moves);
            table.text(0)
        });
        assert_eq!(against_jack, against_king);
    }
    deal(&mut table, [1, 2], &[1, 1]);
    assert_eq!(
        table.text(0),
        "You hold the queen.\n  You:       bet\n  Opponent: [bet]\nYour opponent shows the king.\nYou have lost 2."
    );
}

/// The first player's mean return, given the chance of a bet for each observation.
fn value(table: &mut Table, cards: [u8; 2], moves: &[i64], bets: &impl Fn(&str) -> f64) -> f64 {
    let [reward, _] = deal(table, cards, moves);
    let Some(agent) = table.mover() else { return reward };
    let chance = bets(&table.seen(agent));
    let [pass, bet] = [0, 1].map(|choice| value(table, cards, &[moves, &[choice]].concat(), bets));
    (1.0 - chance) * pass + chance * bet
}

#[test]
fn no_strategy_beats_the_value_of_minus_one_eighteenth_against_the_equilibrium() {
    let mut table = Table::new(NAME);
    let mut chances = HashMap::new();
    let mut turns = [vec![], vec![]];
    for cards in [[0, 1], [1, 2], [2, 0]] {
        for moves in [&[][..], &[0], &[1], &[0, 1]] {
            deal(&mut table, cards, moves);
            let agent = moves.len() % 2;
            let bets: i64 = (0..3000).map(|_| table.choose(Some("equilibrium"))).sum();
            // The script's chances are sixths, so rounding removes the noise.
            let sixths = bets as f64 / 500.0;
            assert!((sixths - sixths.round()).abs() < 0.2, "{sixths}");
            chances.insert(table.seen(agent), sixths.round() / 6.0);
            turns[agent].push(table.seen(agent));
        }
    }
    for (turns, sign) in turns.iter().zip([1.0, -1.0]) {
        let returns = (0..64).map(|pure_strategy: u32| {
            let bets = |seen: &str| match turns.iter().position(|turn| turn == seen) {
                Some(index) => f64::from(pure_strategy >> index & 1),
                None => chances[seen],
            };
            DEALS.iter().map(|&cards| sign * value(&mut table, cards, &[], &bets) / 6.0).sum()
        });
        let best = returns.fold(f64::MIN, f64::max);
        assert!((best + sign / 18.0).abs() < 1e-12, "{best}");
    }
}
