use tolman_spaces::transform::features;
use tolman_spaces::{Batch, Plane};

use crate::{Call, Error, Field, Op, Pass, Plan, Result, fields};

/// The working memory of passes through a graph that reads observations.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runner {
    input: Vec<f32>,
    /// The recurrent layers' states around the latest pass.
    before: Vec<f32>,
    after: Vec<f32>,
    pass: Pass,
}

/// What a [`Runner`] runs.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub plan: &'a Plan,
    pub weights: &'a [f32],
    pub scale_images: bool,
    /// For a critic that reads them, an action for each row.
    pub actions: &'a [f32],
}

impl Runner {
    /// The latent and the output, given each row's recurrent state.
    #[inline]
    pub fn forward<'a, 'b>(
        &'a mut self,
        Job { plan, weights, scale_images, actions }: Job<'_>,
        prepared: &'a Batch,
        states: impl Iterator<Item = &'b [f32]>,
    ) -> Result<[&'a [f32]; 2]> {
        let rows = prepared.rows();
        let layout = prepared.layout();
        if rows == 0 {
            return Ok([&[], &[]]);
        }
        plan.graph().expect(layout, actions.len() / rows)?;
        let first = &plan.stages()[0].step;
        let input = match &first.op {
            Op::Input(_) => features(prepared, 0..rows, scale_images, &mut self.input),
            Op::Custom(custom) => {
                let code = custom.code.as_ref();
                let code = code.ok_or_else(|| Error::CustomEncoder(custom.name.clone()))?;
                self.input.clear();
                code.encode(&weights[first.parameters.clone()], prepared, &mut self.input);
                &self.input
            }
            _ => &[],
        };
        let field = |index| {
            let Some(leaf) = fields(layout).nth(index) else {
                return Field::Floats(actions, actions.len() / rows);
            };
            let all = prepared.planes();
            let widths = layout.widths();
            let start = leaf.range.start;
            match leaf.plane {
                Plane::Bytes => {
                    Field::Pixels(&all.bytes[start..], widths.bytes, divisor(scale_images))
                }
                _ => Field::Floats(&all.floats[start..], widths.floats),
            }
        };
        let has_memory = plan.graph().memory_width() > 0;
        if has_memory {
            self.before.clear();
            states.for_each(|state| self.before.extend_from_slice(state));
        }
        let call = Call {
            plan,
            weights,
            rows: 0..rows,
            input,
            field: &field,
            counts: &[rows],
            first: &self.before,
            masks: None,
            running: None,
            keeps_all: false,
        };
        self.pass.forward(&call);
        if let Some((index, count)) = self.pass.take_bad_index() {
            return Err(Error::Setting(format!(
                "an embedding has rows from 0 to {}, but the observation gives it the index {index}",
                count - 1
            )));
        }
        if has_memory {
            self.after.resize(self.before.len(), 0.0);
            self.pass.memory(plan, rows.., &mut self.after);
        }
        let layer = plan.stages().iter().rfind(|stage| matches!(stage.step.op, Op::Dense { .. }));
        let last = plan.stages().len() - 1;
        Ok([layer.map_or(last, |layer| layer.step.inputs[0]), last]
            .map(|stage| self.pass.result(plan, input, stage, rows)))
    }

    /// Each row's recurrent state after the latest pass.
    pub fn states(&self) -> &[f32] {
        &self.after
    }

    /// Takes those of a pass that ran elsewhere.
    pub fn set_states(&mut self, after: &[f32]) {
        after.clone_into(&mut self.after);
    }
}

/// What a network's pixels are divided by.
pub fn divisor(scale_images: bool) -> f32 {
    if scale_images { 255.0 } else { 1.0 }
}
