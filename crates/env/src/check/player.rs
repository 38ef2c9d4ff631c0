//! Plays one environment as a vector would, and turns its failures and panics into findings.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tolman_spaces::{Batch, Layout, Rng, Space, Stream};

use super::masks::Masks;
use super::report::Fatal;
use crate::{Ending, Env, EnvResult, Info, Step};

pub(super) struct Spaces {
    pub observations: Layout,
    pub actions: Layout,
}

impl Spaces {
    pub fn expect(&self, other: &Self) -> Result<(), Fatal> {
        (self.observations.check_same(&other.observations, "observations"))
            .and_then(|()| self.actions.check_same(&other.actions, "actions"))
            .map_err(|error| Fatal {
                problem: format!("two instances differ ({error})"),
                remedy: "Give them all the same spaces.",
            })
    }
}

/// A call of `reset`, which is step 0, or of `step`.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub episode: u64,
    pub step: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { episode, step: 0 } => write!(f, "the reset of episode {episode}"),
            Self { episode, step } => write!(f, "step {step} of episode {episode}"),
        }
    }
}

/// What one call gave the learner. `info` is left out: it only feeds the log, and may hold timings.
pub(super) struct Event {
    pub place: Place,
    pub obs: Batch,
    /// For a reset, no reward and no ending.
    pub step: Step,
}

/// All of a play's progress that is not in the environment.
#[derive(Clone)]
pub(super) struct Cursor {
    dynamics: Rng,
    actions: Rng,
    next: Place,
    /// The latest observation's action mask, if there are masks.
    mask: Vec<i64>,
}

impl Cursor {
    /// Every play has the same seed.
    fn start() -> Self {
        Self {
            dynamics: Rng::stream(0, Stream::Dynamics, 0),
            actions: Rng::stream(0, Stream::Actions, 0),
            next: Place { episode: 1, step: 0 },
            mask: Vec::new(),
        }
    }

    fn advance(&mut self, ending: Option<Ending>) {
        let Place { episode, step } = self.next;
        self.next = match ending {
            Some(_) => Place { episode: episode + 1, step: 0 },
            None => Place { episode, step: step + 1 },
        };
    }
}

pub(super) struct Player<E> {
    env: E,
    pub cursor: Cursor,
    /// What each observation holds before the environment writes it.
    blank: Batch,
    action: Batch,
    masks: Option<Masks>,
    /// Whether the latest call ended an episode, but not its trial.
    is_within_trial: bool,
}

impl<E: Env> Player<E> {
    pub fn new(make: impl FnOnce() -> E) -> Result<Self, Fatal> {
        let env = guard("making the environment", || Ok(make()))?;
        let mut blank = row_of("observation", || env.observation_space())?;
        let action = row_of("action", || env.action_space())?;
        // Inside the space, so that an unwritten element is not also reported as outside it.
        edit(&mut blank, |_, (low, high)| 0f64.clamp(low, high));
        let masks = Masks::of(blank.layout(), action.layout())?;
        Ok(Self { env, cursor: Cursor::start(), blank, action, masks, is_within_trial: false })
    }

    pub fn spaces(&self) -> Spaces {
        Spaces { observations: self.blank.layout().clone(), actions: self.action.layout().clone() }
    }

    /// Changes every element of what observations hold before they are written.
    pub fn change_blank(&mut self) {
        edit(&mut self.blank, |old, _| if old == 1.0 { 0.0 } else { 1.0 });
    }

    /// Goes back to the seed. A trial rightly outlasts a reset that follows one of its episodes,
    /// so that reset comes first, as it would in a vector.
    pub fn rewind(&mut self) -> Result<(), Fatal> {
        if self.is_within_trial {
            self.play()?;
        }
        self.cursor = Cursor::start();
        Ok(())
    }

    /// Resets if an episode is due, and otherwise takes a random action.
    pub fn play(&mut self) -> Result<Event, Fatal> {
        let place = self.cursor.next;
        let mut obs = self.blank.clone();
        let step = if place.step == 0 {
            let reset = || self.env.reset(&mut self.cursor.dynamics, obs.row_mut(0));
            guard(place, reset).map(|()| Step::new(0.0))?
        } else {
            self.draw_action();
            let action = self.action.row(0);
            let step = || self.env.step(action, &mut self.cursor.dynamics, obs.row_mut(0));
            guard(format_args!("{place}, with the valid action {},", Shown(&self.action)), step)?
        };
        let mut info = Info::default();
        if step.ending.is_some() {
            guard(format_args!("`info` after {place}"), || {
                self.env.info(&mut info);
                Ok(())
            })?;
        }
        self.is_within_trial = info.trial.is_some_and(|place| !place.is_last());
        self.cursor.advance(step.ending);
        let event = Event { place, obs, step };
        if let Some(masks) = &self.masks {
            self.cursor.mask = masks.read(&event)?;
        }
        Ok(event)
    }

    fn draw_action(&mut self) {
        let rng = &mut self.cursor.actions;
        self.action.row_mut(0).sample(rng);
        // Clipping often puts a policy's actions on their bounds, where a sample never lies.
        if rng.below(8) == 0 {
            edit(&mut self.action, |sample, (low, high)| {
                let bound = [low, high][rng.below(2)];
                if bound.is_finite() { bound } else { sample }
            });
        }
        if let Some(masks) = &self.masks {
            masks.redraw(&self.cursor.mask, rng, self.action.row_mut(0));
        }
    }

    pub fn save_state(&self) -> Result<Option<Vec<u8>>, Fatal> {
        guard("`save_state`", || self.env.save_state())
    }

    pub fn load_state(&mut self, state: &[u8]) -> Result<(), Fatal> {
        guard("`load_state`, given what `save_state` returned,", || self.env.load_state(state))
    }
}

/// Replaces each element of a single row, given its value and its bounds.
fn edit(batch: &mut Batch, mut replace: impl FnMut(f64, (f64, f64)) -> f64) {
    let mut row = batch.row_mut(0);
    for (leaf, index) in row.layout().elements() {
        let new = replace(row.view().element(leaf, index), leaf.bounds(index));
        row.set_element(leaf, index, new);
    }
}

fn row_of(what: &str, space: impl FnOnce() -> Space) -> Result<Batch, Fatal> {
    let space = guard(format_args!("`{what}_space`"), || Ok(space()))?;
    Layout::new(&space).and_then(|layout| Batch::try_new(&layout, 1)).map_err(|error| Fatal {
        problem: format!("`{what}_space` is unusable ({error})"),
        remedy: "Correct the space.",
    })
}

/// Runs some of the environment's own code.
fn guard<T>(what: impl fmt::Display, call: impl FnOnce() -> EnvResult<T>) -> Result<T, Fatal> {
    let problem = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => format!("failed: {error}"),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            format!("panicked: {}", text.unwrap_or("no message"))
        }
    };
    let remedy = "This would stop a run, so make the call succeed.";
    Err(Fatal { problem: format!("{what} {problem}"), remedy })
}

/// The first elements of a single row.
struct Shown<'a>(&'a Batch);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let row = self.0.row(0);
        let mut numbers = row.layout().elements().map(|(leaf, index)| row.element(leaf, index));
        let first: Vec<_> = numbers.by_ref().take(SHOWN).map(|x| x.to_string()).collect();
        write!(f, "[{}{}]", first.join(", "), if numbers.next().is_some() { ", …" } else { "" })
    }
}
