use std::collections::HashMap;

use super::table::Table;

const NAME: &str = "TicTacToe-v0";

/// How many ways the game can go on to a win for the first player, to a draw, and to a loss.
fn count_games(table: &mut Table, known: &mut HashMap<String, [u32; 3]>) -> [u32; 3] {
    let (position, state) = (table.seen(0), table.state());
    if let Some(&counts) = known.get(&position) {
        return counts;
    }
    let mut counts = [0; 3];
    for cell in table.legal_moves() {
        table.load(&state);
        let [first, second] = table.play(cell);
        assert_eq!(first, -second);
        if table.mover().is_none() {
            counts[(1.0 - first) as usize] += 1;
        } else {
            let more = count_games(table, known);
            counts = [0, 1, 2].map(|result| counts[result] + more[result]);
        }
    }
    known.insert(position, counts);
    counts
}

#[test]
fn there_are_255168_games() {
    assert_eq!(count_games(&mut Table::new(NAME), &mut HashMap::new()), [131_184, 46_080, 77_904]);
}

#[test]
fn each_sees_the_board_from_its_own_side() {
    let mut table = Table::new(NAME);
    table.replay(&[1, 4, 8]);
    assert_eq!(table.seen(0), ["101101110", "010000001", "000010000"].concat());
    assert_eq!(table.seen(1), ["101101110", "000010000", "010000001"].concat());
    assert_eq!(
        table.text(1),
        " 1 | X | 3\n---+---+---\n 4 | O | 6\n---+---+---\n 7 | 8 |[X]\n\nYou are O. It is your move."
    );
}

#[test]
fn a_move_onto_a_taken_cell_loses() {
    let mut table = Table::new(NAME);
    assert_eq!(table.replay(&[4, 4]), [1.0, -1.0]);
    assert_eq!(table.replay(&[4, 0, 4]), [-1.0, 1.0]);
    assert!(table.text(0).ends_with("You have lost, as your move was illegal."));
}

#[test]
fn perfect_play_draws_among_all_the_best_moves_and_never_loses() {
    let mut table = Table::new(NAME);
    for (moves, best) in [
        (&[][..], &[0, 1, 2, 3, 4, 5, 6, 7, 8][..]),
        (&[4], &[0, 2, 6, 8]),
        (&[0], &[4]),
        (&[0, 4, 8], &[1, 3, 5, 7]),
    ] {
        table.replay(moves);
        assert_eq!(table.choices("perfect", 100), best);
    }
    for _ in 0..200 {
        assert_eq!(table.play_out([Some("perfect"); 2]), 0.0);
        assert!(table.play_out([Some("perfect"), None]) >= 0.0);
        assert!(table.play_out([None, Some("perfect")]) <= 0.0);
    }
}
