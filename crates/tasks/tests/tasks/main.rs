//! Tests of the tasks, their registry and the probes.

mod connect_four;
mod families;
mod games;
mod goals;
mod gymnasium;
mod memory;
mod mini_breakout;
mod pictures;
mod point_goals;
mod probes;
mod registry;
mod rig;
mod sparse_maze;
