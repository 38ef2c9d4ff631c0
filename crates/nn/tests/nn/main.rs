//! Fused operations against their plain twins, and networks and optimizers against formulas.

mod graphs;
mod layers;
mod networks;
mod state;
mod twins;
