//! A drawing of each task, from the numbers of its state. An `effort` is the latest action, from
//! −1 to 1.

pub(crate) mod acrobot;
pub(crate) mod bandits;
pub(crate) mod bit_flipping;
mod canvas;
pub(crate) mod cart_pole;
pub(crate) mod connect_four;
pub(crate) mod cue_recall;
pub(crate) mod kuhn_poker;
pub(crate) mod mini_breakout;
pub(crate) mod mountain_car;
pub(crate) mod pendulum;
pub(crate) mod point_goals;
pub(crate) mod point_reach;
pub(crate) mod sparse_maze;
pub(crate) mod tic_tac_toe;

type Colour = [u8; 3];

// A colour means the same in every task. The strong ones are Okabe and Ito's, which colour-blind
// viewers can tell apart.
const PAPER: Colour = [250, 250, 247];
const SCENERY: Colour = [229, 232, 234];
const GUIDE: Colour = [168, 176, 184];
const INK: Colour = [45, 55, 68];
const BODY: Colour = [0, 114, 178];
const LIMB: Colour = [230, 159, 0];
const ACTION: Colour = [213, 94, 0];
const GOAL: Colour = [0, 158, 115];
const GOAL_AREA: Colour = [208, 236, 225];
