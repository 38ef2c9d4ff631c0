use std::sync::Arc;

use tolman_env::{
    Actions, AgentSpec, EnvResult, MultiAgentEnv, Outcomes, Picture, Rng, Script, Space, ValueMut,
    decode_state, encode_state,
};

use super::kuhn_equilibrium::equilibrium;
use super::kuhn_hand::{CARDS, Hand, OBSERVATION_SIZE};
use super::players;
use crate::pictures;

const CARD_NAMES: [&str; CARDS] = ["jack", "queen", "king"];
const MOVE_NAMES: [&str; 2] = ["pass", "bet"];

/// Kuhn poker between the agents `first` and `second`, as in OpenSpiel's `kuhn_poker`.
///
/// Each antes 1 and is dealt one of three cards. Action 0 passes, which folds after a bet, and
/// action 1 bets 1, which calls after a bet. The winner earns what the loser put in: 1 or 2.
///
/// The observation is OpenSpiel's information state tensor of 11 floats: one-hot for the player (2),
/// for the card (3, from the lowest), and for a pass or a bet at each of three turns.
///
/// The script `equilibrium` is a Nash strategy, at which the first player loses 1/18 a hand.
#[derive(Clone, Debug, Default)]
pub struct KuhnPoker(Hand);

impl MultiAgentEnv for KuhnPoker {
    fn agents(&self) -> Vec<AgentSpec> {
        players::specs(&Space::uniform_box(&[OBSERVATION_SIZE], 0.0, 1.0), MOVE_NAMES.len())
    }

    fn reset(&mut self, rng: &mut Rng) -> EnvResult {
        let mut deck = [0, 1, 2];
        rng.shuffle(&mut deck);
        self.0 = Hand::new([deck[0], deck[1]]);
        Ok(())
    }

    fn acts(&self, agent: usize) -> bool {
        self.0.mover() == Some(agent)
    }

    fn observe(&self, agent: usize, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set(&self.0.observation(players::check(agent)?))?)
    }

    fn step(&mut self, actions: &Actions, _rng: &mut Rng, outcomes: &mut Outcomes) -> EnvResult {
        let hand = &mut self.0;
        hand.play(players::choice(actions, hand.mover(), MOVE_NAMES.len())? as u8);
        let Some(winner) = hand.winner() else { return Ok(()) };
        players::settle(outcomes, Some(winner), hand.stake(1 - winner).into())
    }

    fn script(&self, name: &str) -> Option<Arc<dyn Script>> {
        (name == "equilibrium").then(|| Arc::new(equilibrium) as _)
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::kuhn_poker::draw(&self.0)
    }

    fn text(&self, agent: usize) -> EnvResult<Option<String>> {
        let (hand, other) = (&self.0, 1 - players::check(agent)?);
        let card = |player: usize| CARD_NAMES[usize::from(hand.cards[player])];
        let mut lines = vec![format!("You hold the {}.", card(agent))];
        for (turn, &choice) in hand.moves().iter().enumerate() {
            let who = if turn % 2 == agent { "You:" } else { "Opponent:" };
            let name = MOVE_NAMES[usize::from(choice)];
            let is_latest = turn + 1 == hand.moves().len();
            lines.push(if is_latest {
                format!("  {who:9} [{name}]")
            } else {
                format!("  {who:9}  {name}")
            });
        }
        if hand.is_showdown() {
            lines.push(format!("Your opponent shows the {}.", card(other)));
        }
        let (own_stake, other_stake) = (hand.stake(agent), hand.stake(other));
        let pot = own_stake + other_stake;
        lines.push(match hand.winner() {
            Some(winner) if winner == agent => format!("You have won {other_stake}."),
            Some(_) => format!("You have lost {own_stake}."),
            None if self.acts(other) => format!("The pot is {pot}. It is your opponent's move."),
            None if own_stake < other_stake => {
                format!("The pot is {pot}. Pass to fold, or bet to call.")
            }
            None => format!("The pot is {pot}. It is your move."),
        });
        Ok(Some(lines.join("\n")))
    }

    fn action_name(&self, choice: i64) -> String {
        let name = usize::try_from(choice).ok().and_then(|index| MOVE_NAMES.get(index));
        name.map_or_else(|| choice.to_string(), |&name| name.into())
    }

    fn frames_per_second(&self) -> f64 {
        1.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.0.cards, self.0.moves()))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (cards, moves): (_, Vec<u8>) = decode_state(state)?;
        self.0 = Hand::replay(cards, &moves).ok_or("the saved hand of Kuhn poker is impossible")?;
        Ok(())
    }
}
