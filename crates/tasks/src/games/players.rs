//! The two players of a game in which one wins what the other loses.

use tolman_env::{Actions, AgentSpec, Ending, EnvResult, Outcomes, Rng, Space};

pub(super) fn specs(observation_space: &Space, moves: usize) -> Vec<AgentSpec> {
    let spec = |name| AgentSpec::new(name, observation_space.clone(), Space::discrete(moves));
    vec![spec("first"), spec("second")]
}

/// Returns the index if it is a player's.
pub(super) fn check(agent: usize) -> EnvResult<usize> {
    if agent < 2 { Ok(agent) } else { Err(format!("there is no agent {agent}").into()) }
}

/// Reads the choice of the player whose turn it is.
pub(super) fn choice(actions: &Actions, mover: Option<usize>, moves: usize) -> EnvResult<usize> {
    let mover = mover.ok_or("the game is over, and needs a reset")?;
    crate::action::choice(actions.of(mover)?, moves)
}

/// Ends the game for both. With no winner it is a draw.
pub(super) fn settle(outcomes: &mut Outcomes, winner: Option<usize>, stake: f64) -> EnvResult {
    if let Some(winner) = winner {
        outcomes.reward(winner, stake)?;
        outcomes.reward(1 - winner, -stake)?;
    }
    outcomes.end_all(Ending::Terminated);
    Ok(())
}

/// Of moves with their scores, one of the best, each as likely as the others.
pub(super) fn best_move(
    scored: impl Iterator<Item = (usize, i32)>,
    rng: &mut Rng,
) -> EnvResult<i64> {
    let (mut chosen, mut best, mut ties) = (None, i32::MIN, 0);
    for (choice, score) in scored {
        if score > best {
            (best, ties) = (score, 0);
        }
        if score == best {
            ties += 1;
            if rng.below(ties) == 0 {
                chosen = Some(choice as i64);
            }
        }
    }
    Ok(chosen.ok_or("there is no move to make on a full board")?)
}
