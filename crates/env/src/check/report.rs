use std::fmt;

/// What [`check_env`](crate::check_env) found. Each kind of fault is reported once, where it first
/// showed. Print it with `{}`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    errors: Vec<String>,
    warnings: Vec<String>,
    kinds: Vec<Kind>,
}

/// The faults after which the check goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    NonFiniteObservation,
    OutsideSpace,
    Unwritten,
    Reward,
    NoState,
    Endless,
    HiddenTimeLimit,
    UnboundedActions,
    UnscaledActions,
    Image,
}

/// An error that ends the check: what is wrong, and what to do.
pub(super) struct Fatal {
    pub problem: String,
    pub remedy: &'static str,
}

impl Report {
    /// Whether there are no errors. There may be warnings.
    pub fn is_ok(&self) -> bool {
        self.errors.is_empty()
    }

    /// The faults that must be fixed.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    /// What is allowed, but probably not meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(super) fn error(&mut self, kind: Kind, message: impl FnOnce() -> String) {
        if self.is_new(kind) {
            self.errors.push(message());
        }
    }

    pub(super) fn warn(&mut self, kind: Kind, message: impl FnOnce() -> String) {
        if self.is_new(kind) {
            self.warnings.push(message());
        }
    }

    pub(super) fn end_with(&mut self, Fatal { problem, remedy }: Fatal) {
        self.errors.push(format!("{problem}. {remedy}"));
    }

    fn is_new(&mut self, kind: Kind) -> bool {
        let new = !self.kinds.contains(&kind);
        self.kinds.extend(new.then_some(kind));
        new
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.errors.iter().map(|message| format!("error: {message}"));
        let warnings = self.warnings.iter().map(|message| format!("warning: {message}"));
        let lines: Vec<_> = errors.chain(warnings).collect();
        if lines.is_empty() {
            return f.write_str("no problems found");
        }
        f.write_str(&lines.join("\n"))
    }
}

/// Names an observation or an action, or one field of it.
pub(super) fn field_name(what: &str, path: &str) -> String {
    if path.is_empty() { format!("the {what}") } else { format!("the {what} field `{path}`") }
}
