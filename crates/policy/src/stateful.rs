use tolman_store::{Reader, Result, Writer};

/// Sees the name, shape and row-major values of each array of weights, and may change the values.
pub type Visitor<'a> = dyn FnMut(&str, &[usize], &mut [f32]) + 'a;

/// Sees the name of each array that an optimizer changes, the running mean and mean square of its
/// gradient, and that optimizer's count of steps. It may change them.
pub type MomentVisitor<'a> = dyn FnMut(&str, [&mut [f32]; 2], &mut u64) + 'a;

/// What a training loop does with the state of a model, which it knows nothing else about.
///
/// The macro `state!` of `tolman-nn` implements it from one list of a model's fields.
pub trait Stateful {
    /// Shows every array of weights to a visitor, target networks included.
    fn visit_weights(&mut self, visit: &mut Visitor<'_>);

    /// Shows the state of its optimizers to a visitor.
    fn visit_moments(&mut self, _visit: &mut MomentVisitor<'_>) {}

    /// An error if a step since the last call was refused on a GPU, which is not waited on meanwhile.
    fn check_steps(&mut self) -> crate::Result<()> {
        Ok(())
    }

    /// Adds all of its state to a checkpoint.
    fn write(&mut self, file: &mut Writer<'_>) -> Result<()>;

    /// Takes the state that a model of the same settings wrote.
    fn read(&mut self, file: &mut Reader<'_>) -> Result<()>;
}
