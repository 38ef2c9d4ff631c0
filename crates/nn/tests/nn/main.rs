//! Fused operations against their plain twins, and networks and optimizers against formulas.

mod networks;
mod stacks;
mod twins;
