use crate::{Env, EnvResult, Rng};

/// An environment that can become any task of a distribution, for meta-learning.
///
/// All its tasks have the same spaces. A task lasts through [`reset`](Env::reset), and is part of
/// the [saved state](Env::save_state). [`Trials`](crate::Trials) decides when to draw the next.
pub trait TaskFamily: Env {
    /// Becomes a new task, which depends on nothing but `rng`. A reset follows.
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult;
}

impl<F: TaskFamily + ?Sized> TaskFamily for Box<F> {
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult {
        (**self).draw_task(rng)
    }
}
