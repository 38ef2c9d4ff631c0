use std::fmt;

/// A question that is asked between minibatches: should the update end here? The agent is then
/// whole, but has learned less than an unbroken run would have. The default never says yes.
#[derive(Default)]
pub struct Interrupt(Option<Box<dyn Fn() -> bool + Send>>);

impl Interrupt {
    /// Ends an update early when `is_raised` holds.
    pub fn when(is_raised: impl Fn() -> bool + Send + 'static) -> Self {
        Self(Some(Box::new(is_raised)))
    }

    /// Whether the update should end here.
    pub fn is_raised(&self) -> bool {
        self.0.as_ref().is_some_and(|is_raised| is_raised())
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interrupt").finish_non_exhaustive()
    }
}
