//! The rules of Kuhn poker, and what a player knows of a hand.

pub(super) const PASS: u8 = 0;
pub(crate) const BET: u8 = 1;
pub(super) const CARDS: usize = 3;
const MAX_TURNS: usize = 3;

// An observation is one-hot for the player, for the card, and for the move at each turn.
pub(super) const CARD_OFFSET: usize = 2;
pub(super) const MOVES_OFFSET: usize = CARD_OFFSET + CARDS;
pub(super) const OBSERVATION_SIZE: usize = MOVES_OFFSET + 2 * MAX_TURNS;

#[derive(Clone, Debug)]
pub(crate) struct Hand {
    /// Each player's card: 0 is the jack, 1 the queen and 2 the king.
    pub cards: [u8; 2],
    moves: [u8; MAX_TURNS],
    turns: usize,
}

impl Default for Hand {
    fn default() -> Self {
        Self::new([0, 1])
    }
}

impl Hand {
    pub fn new(cards: [u8; 2]) -> Self {
        Self { cards, moves: [PASS; MAX_TURNS], turns: 0 }
    }

    /// The hand after these moves, if it can arise.
    pub fn replay(cards: [u8; 2], moves: &[u8]) -> Option<Self> {
        if cards[0] == cards[1] || cards.iter().any(|&card| usize::from(card) >= CARDS) {
            return None;
        }
        let mut hand = Self::new(cards);
        for &choice in moves {
            if hand.mover().is_none() || choice > BET {
                return None;
            }
            hand.play(choice);
        }
        Some(hand)
    }

    pub fn moves(&self) -> &[u8] {
        &self.moves[..self.turns]
    }

    /// The hand must not be over.
    pub fn play(&mut self, choice: u8) {
        self.moves[self.turns] = choice;
        self.turns += 1;
    }

    pub fn mover(&self) -> Option<usize> {
        matches!(self.moves(), [] | [_] | [PASS, BET]).then_some(self.turns % 2)
    }

    /// The chips that a player has put in, with the ante.
    pub fn stake(&self, player: usize) -> u8 {
        1 + u8::from(self.moves().iter().skip(player).step_by(2).any(|&choice| choice == BET))
    }

    pub fn is_showdown(&self) -> bool {
        self.mover().is_none() && self.stake(0) == self.stake(1)
    }

    /// Once the hand is over, the player who did not fold, or else the one with the higher card.
    pub fn winner(&self) -> Option<usize> {
        let claim = |player: usize| (self.stake(player), self.cards[player]);
        self.mover().is_none().then(|| usize::from(claim(1) > claim(0)))
    }

    pub fn observation(&self, player: usize) -> [f32; OBSERVATION_SIZE] {
        let mut seen = [0.0; OBSERVATION_SIZE];
        seen[player] = 1.0;
        seen[CARD_OFFSET + usize::from(self.cards[player])] = 1.0;
        for (turn, &choice) in self.moves().iter().enumerate() {
            seen[MOVES_OFFSET + 2 * turn + usize::from(choice)] = 1.0;
        }
        seen
    }
}
