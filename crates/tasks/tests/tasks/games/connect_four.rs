use std::collections::HashMap;
use std::sync::LazyLock;

use tolman_env::Env;
use tolman_tasks::ConnectFour;

use super::table::Table;

const NAME: &str = "ConnectFourDuel-v0";

/// Each column's discs from the bottom: 1 for the first player, and −1 for the second.
#[derive(Clone, Default)]
struct Naive([Vec<i32>; 7]);

/// Every four cells in a line, as columns and rows.
static WINDOWS: LazyLock<Vec<[(usize, usize); 4]>> = LazyLock::new(|| {
    let mut windows = vec![];
    for (x, y) in (0..42).map(|cell| (cell % 7, cell / 7)) {
        for (dx, dy) in [(1, 0), (0, 1), (1, 1), (1, -1)] {
            if x + 3 * dx < 7 && (0..6).contains(&(y + 3 * dy)) {
                windows.push([0, 1, 2, 3].map(|i| ((x + i * dx) as usize, (y + i * dy) as usize)));
            }
        }
    }
    windows
});

impl Naive {
    /// How many windows hold no discs of the other side and 0, 1, 2, 3 and 4 of this one.
    fn open_windows(&self, side: i32) -> [i32; 5] {
        let mut counts = [0; 5];
        for window in WINDOWS.iter() {
            let discs = window.map(|(x, y)| side * self.0[x].get(y).unwrap_or(&0));
            if !discs.contains(&-1) {
                counts[discs.iter().sum::<i32>() as usize] += 1;
            }
        }
        counts
    }

    /// The score of each legal move, by minimax with no pruning.
    fn scores(&self, side: i32, plies: i32) -> Vec<(i64, i32)> {
        let score = |column: usize| {
            let mut next = self.clone();
            next.0[column].push(side);
            let own = next.open_windows(side);
            if own[4] > 0 {
                1_000_000 * plies
            } else if next.0.iter().all(|discs| discs.len() == 6) {
                0
            } else if plies > 1 {
                -next.scores(-side, plies - 1).iter().map(|&(_, score)| score).max().unwrap()
            } else {
                let other = next.open_windows(-side);
                let centre = side * next.0[3].iter().sum::<i32>();
                2 * (own[2] - other[2]) + 5 * (own[3] - other[3]) + 3 * centre
            }
        };
        (0..7).filter(|&x| self.0[x].len() < 6).map(|x| (x as i64, score(x))).collect()
    }
}

/// Plays random games, and calls `check` before each move with the side that makes it.
fn random_games(games: usize, mut check: impl FnMut(&mut Table, &Naive, i32)) {
    let mut table = Table::new(NAME);
    for _ in 0..games {
        table.reset();
        let (mut naive, mut side) = (Naive::default(), 1);
        while table.mover().is_some() {
            check(&mut table, &naive, side);
            let column = table.choose(None);
            naive.0[column as usize].push(side);
            let has_won = naive.open_windows(side)[4] > 0;
            let reward = f64::from(side * i32::from(has_won));
            assert_eq!(table.play(column), [reward, -reward]);
            let is_full = naive.0.iter().all(|discs| discs.len() == 6);
            assert_eq!(table.mover().is_none(), has_won || is_full);
            side = -side;
        }
    }
}

#[test]
fn wins_and_observations_agree_with_a_naive_board() {
    assert_eq!(WINDOWS.len(), 69);
    random_games(100, |table, naive, side| {
        let mask = naive.0.iter().map(|discs| discs.len() < 6);
        let plane = |side| (0..42).map(move |cell| naive.0[cell % 7].get(cell / 7) == Some(&side));
        let entries = mask.chain(plane(side)).chain(plane(-side));
        let expected: String = entries.map(|is_set| if is_set { '1' } else { '0' }).collect();
        assert_eq!(table.seen(usize::from(side < 0)), expected);
    });
}

#[test]
fn positions_by_ply_are_the_known_counts() {
    let mut table = Table::new(NAME);
    let mut states = vec![table.state()];
    for expected in [7, 49, 238, 1120, 4263] {
        let mut next = HashMap::new();
        for state in &states {
            for column in 0..7 {
                table.load(state);
                table.play(column);
                next.insert(table.obs(0).planes().bytes.to_vec(), table.state());
            }
        }
        states = next.into_values().collect();
        assert_eq!(states.len(), expected);
    }
}

#[test]
fn the_spaces_are_those_of_the_one_player_task() {
    let task = ConnectFour::default();
    for agent in Table::new(NAME).game.agents() {
        assert_eq!(agent.observation_space, task.observation_space());
        assert_eq!(agent.action_space, task.action_space());
    }
}

#[test]
fn a_full_column_loses_and_a_full_board_draws() {
    let mut table = Table::new(NAME);
    assert_eq!(table.replay(&[2; 7]), [-1.0, 1.0]);
    // Discs alternate up each column, and these columns start with X X O O X X O.
    let pair = |a, b| [a, b, b, a, a, b, b, a, a, b, b, a];
    let moves = [&pair(0, 2)[..], &pair(1, 3), &[4; 6], &pair(5, 6)].concat();
    assert_eq!(table.replay(&moves[..41]), [0.0; 2]);
    assert_eq!(table.choices("search:8", 1), [5]);
    assert_eq!(table.play(5), [0.0; 2]);
    assert!(table.text(0).ends_with("It is a draw."));
    assert!(table.ask(&*table.game.script("search:1").unwrap(), &table.obs(0)).is_err());
}

#[test]
fn text_names_the_columns_and_marks_the_latest_disc() {
    let mut table = Table::new(NAME);
    table.replay(&[3, 3, 0]);
    let rest = "| .  .  .  O  .  .  . |\n|[X] .  .  X  .  .  . |\n+---------------------+\n  1  2  3  4  5  6  7";
    let empty = "| .  .  .  .  .  .  . |\n".repeat(4);
    assert_eq!(table.text(0), format!("{empty}{rest}\n\nYou are X. It is your opponent's move."));
}

#[test]
fn the_search_wins_blocks_and_sets_traps() {
    let mut table = Table::new(NAME);
    for (moves, depths, best) in [
        // A win at once is better than a block, or than a later win.
        (&[0, 6, 0, 6, 0, 6][..], 1..=8, &[0][..]),
        (&[0, 6, 0, 6, 0], 2..=6, &[0]),
        // Three in the lowest row with both ends open cannot be stopped.
        (&[1, 1, 2, 2], 3..=6, &[3]),
    ] {
        table.replay(moves);
        for plies in depths {
            assert_eq!(table.choices(&format!("search:{plies}"), 2), best, "{moves:?} {plies}");
        }
    }
    for name in ["search", "search:", "search:0", "search:9", "search:-1", "search:2.5"] {
        assert!(table.game.script(name).is_none(), "{name}");
    }
}

#[test]
fn the_search_draws_among_just_the_moves_that_plain_minimax_finds_best() {
    let mut count = 0;
    random_games(3, |table, naive, side| {
        count += 1;
        let plies = if count % 16 == 0 { 4 } else { 1 + count % 3 };
        let scores = naive.scores(side, plies);
        let top = scores.iter().map(|&(_, score)| score).max().unwrap();
        let best: Vec<_> = scores.iter().filter(|pair| pair.1 == top).map(|pair| pair.0).collect();
        assert_eq!(table.choices(&format!("search:{plies}"), 12 * best.len()), best);
    });
}

#[test]
fn the_search_beats_random_play() {
    let (mut table, search) = (Table::new(NAME), Some("search:4"));
    let score: f64 =
        (0..50).map(|_| table.play_out([search, None]) - table.play_out([None, search])).sum();
    assert!(score >= 98.0, "{score}");
}
