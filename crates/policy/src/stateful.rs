use tolman_store::{Reader, Result, Writer};

/// Sees the name, shape and row-major values of each array of weights, and may change the values.
pub type Visitor<'a> = dyn FnMut(&str, &[usize], &mut [f32]) + 'a;

/// What a training loop does with the state of a model, which it knows nothing else about.
///
/// The macro `state!` of `tolman-nn` implements it from one list of a model's fields.
pub trait Stateful {
    /// Shows every array of weights to a visitor, target networks included.
    fn visit_weights(&mut self, visit: &mut Visitor<'_>);

    /// Adds all of its state to a checkpoint.
    fn write(&mut self, file: &mut Writer<'_>) -> Result<()>;

    /// Takes the state that a model of the same settings wrote.
    fn read(&mut self, file: &mut Reader<'_>) -> Result<()>;
}
