use std::cell::Cell;
use std::fmt;

type Question = Box<dyn Fn() -> bool + Send>;

/// A question that is asked between minibatches: should the update end here? The agent is then
/// whole, but has learned less than an unbroken run would have. The default never says yes.
#[derive(Default)]
pub struct Interrupt {
    ends: Option<Question>,
    pauses: Option<Question>,
    /// While an update that can be paused is running, whether it has been.
    has_paused: Cell<Option<bool>>,
}

impl Interrupt {
    /// Ends an update early when `is_raised` holds.
    pub fn when(is_raised: impl Fn() -> bool + Send + 'static) -> Self {
        Self { ends: Some(Box::new(is_raised)), ..Self::default() }
    }

    /// Also puts off a long update or an evaluation when `pauses` holds. It is made up for before
    /// the next step, by this process or after loading, so the run's course stays the same.
    #[must_use]
    pub fn or_pause_when(self, pauses: impl Fn() -> bool + Send + 'static) -> Self {
        Self { pauses: Some(Box::new(pauses)), ..self }
    }

    /// Whether the update should end here.
    pub fn is_raised(&self) -> bool {
        if self.ends.as_ref().is_some_and(|ends| ends()) {
            return true;
        }
        self.has_paused.update(|paused| paused.map(|paused| paused || self.asks_to_pause()));
        self.has_paused.get() == Some(true)
    }

    pub(crate) fn may_ask_to_pause(&self) -> bool {
        self.pauses.is_some()
    }

    pub(crate) fn asks_to_pause(&self) -> bool {
        self.pauses.as_ref().is_some_and(|pauses| pauses())
    }

    /// Runs an update that its caller can go on with later, and says whether it was paused.
    pub(crate) fn pausable<T>(&self, update: impl FnOnce() -> T) -> (T, bool) {
        self.has_paused.set(Some(false));
        (update(), self.has_paused.take() == Some(true))
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interrupt").finish_non_exhaustive()
    }
}
