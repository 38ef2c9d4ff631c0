//! The backward pass on slices.

use std::ops::Range;

use tolman_kernels::{add, divide, scale, sized, softmax_backward, transpose};
use tolman_policy::{Call, Op, Pass, Stage};

use super::join::columns;

/// The results of a backward pass. Using one again reuses its memory.
#[derive(Default)]
pub(super) struct Gradients {
    slots: Vec<Slot>,
    of_parameters: Vec<f32>,
    /// For a gradient that is to be added to one from another reader.
    spare: Vec<f32>,
    /// Those within each strip of the maps.
    strips: Vec<Gradients>,
}

#[derive(Default)]
struct Slot {
    /// That of the stage's result.
    gradient: Vec<f32>,
    /// Whether anything that wants a gradient comes before the result.
    is_needed: bool,
    /// A convolution's weights, by filter.
    transposed: Vec<f32>,
}

impl Gradients {
    /// Room for the gradient that the pass starts from.
    pub fn of_output(&mut self, call: &Call<'_>) -> &mut [f32] {
        self.of_stage(call, call.plan.stages().len() - 1)
    }

    /// That of a stage's result, for all rows.
    fn of_stage(&mut self, call: &Call<'_>, index: usize) -> &mut [f32] {
        let stages = call.plan.stages();
        self.slots.resize_with(self.slots.len().max(stages.len()), Slot::default);
        sized(&mut self.slots[index].gradient, call.rows.len() * stages[index].step.shape.width())
    }

    pub fn of_parameters(&self, len: usize) -> &[f32] {
        &self.of_parameters[..len]
    }

    pub fn of_input(&self, len: usize) -> &[f32] {
        &self.slots[0].gradient[..len]
    }

    pub fn backward(
        &mut self,
        call: &Call<'_>,
        pass: &mut Pass,
        wants_parameters: bool,
        wants_input: bool,
    ) {
        let of_parameters = sized(&mut self.of_parameters, call.plan.gradients());
        for (index, Stage { step, learns, gradient, .. }) in call.plan.stages().iter().enumerate() {
            let passes_on = step.inputs.iter().any(|&input| self.slots[input].is_needed);
            let slot = &mut self.slots[index];
            slot.is_needed = match step.op {
                Op::Input(_) | Op::Custom(_) => wants_input,
                _ => passes_on || (wants_parameters && *learns),
            };
            if !(matches!(step.op, Op::Dense { .. }) && *learns) {
                of_parameters[gradient.clone()].fill(0.0);
            }
            if let (Op::Conv(filters), true) = (&step.op, passes_on) {
                let weights = &call.weights[step.weights.start..step.weights.end - filters.count];
                slot.transposed.resize(weights.len(), 0.0);
                transpose(weights, filters.count, &mut slot.transposed);
            }
        }
        for &index in call.plan.others().iter().rev() {
            let transposed = std::mem::take(&mut self.slots[index].transposed);
            self.step_back(call, pass, index, &call.rows, wants_parameters, &transposed);
            self.slots[index].transposed = transposed;
        }
        if call.plan.maps().iter().any(|&map| self.slots[map].is_needed) {
            self.backward_maps(call, pass, wants_parameters);
        }
        let (own, of_tied) = self.of_parameters.split_at_mut(call.weights.len());
        let tied = call.plan.stages().iter().filter(|stage| stage.step.tied.is_some());
        for Stage { step, gradient, .. } in tied {
            let first = gradient.start - own.len();
            add(&mut own[step.weights.clone()], &of_tied[first..first + gradient.len()]);
        }
        call.plan.frozen().iter().for_each(|place| own[place.clone()].fill(0.0));
    }

    fn backward_maps(&mut self, call: &Call<'_>, pass: &mut Pass, wants_parameters: bool) {
        let stages = call.plan.stages();
        let count = call.plan.strips(call.rows.len());
        let mut strips = std::mem::take(&mut self.strips);
        strips.resize_with(strips.len().max(count), Self::default);
        let both = (&mut strips[..count], &mut pass.strips[..count]);
        divide(both, count, 1, count, |first, (strips, passes)| {
            for (index, (strip, pass)) in (first..).zip(strips.iter_mut().zip(passes)) {
                strip.backward_strip(self, call, index, pass, wants_parameters);
            }
        });
        for (index, strip) in strips[..count].iter_mut().enumerate() {
            for &map in call.plan.maps() {
                let own = stages[map].gradient.clone();
                add(&mut self.of_parameters[own.clone()], &strip.of_parameters[own]);
                if matches!(stages[map].step.op, Op::Input(_)) && self.slots[map].is_needed {
                    let own = call.strip(index);
                    let place = call.place(&stages[map], &own.rows, true);
                    self.of_stage(call, map)[place].copy_from_slice(strip.of_stage(&own, map));
                }
            }
        }
        self.strips = strips;
    }

    /// Goes on from the gradients that `whole` has for the maps, through one strip of them.
    fn backward_strip(
        &mut self,
        whole: &Self,
        call: &Call<'_>,
        strip: usize,
        pass: &mut Pass,
        wants_parameters: bool,
    ) {
        let stages = call.plan.stages();
        let maps = call.plan.maps();
        let own = call.strip(strip);
        self.slots.resize_with(self.slots.len().max(stages.len()), Slot::default);
        for &map in maps {
            let stage @ Stage { readers, gradient: place, .. } = &stages[map];
            let Slot { gradient, is_needed, .. } = &whole.slots[map];
            sized(&mut self.of_parameters, place.end)[place.clone()].fill(0.0);
            self.slots[map].is_needed = *is_needed;
            if *is_needed && readers.last().is_none_or(|&reader| !stages[reader].by_image) {
                self.of_stage(&own, map)
                    .copy_from_slice(&gradient[call.place(stage, &own.rows, true)]);
            }
        }
        for row in own.rows.clone().rev() {
            let rows = row..row + 1;
            // Images were not kept as numbers.
            for &map in maps {
                if stages[map].is_local && matches!(stages[map].step.op, Op::Field { .. }) {
                    pass.run(&own, map, &rows);
                }
            }
            for &map in maps.iter().rev() {
                let transposed = &whole.slots[map].transposed;
                self.step_back(&own, pass, map, &rows, wants_parameters, transposed);
            }
        }
    }

    fn step_back(
        &mut self,
        call: &Call<'_>,
        pass: &mut Pass,
        index: usize,
        rows: &Range<usize>,
        wants_parameters: bool,
        transposed: &[f32],
    ) {
        if !self.slots[index].is_needed {
            return;
        }
        let stages = call.plan.stages();
        let stage @ Stage { step, .. } = &stages[index];
        let (earlier, later) = self.slots.split_at_mut(index);
        let dy = &mut later[0].gradient[call.place(stage, rows, !stage.is_local)];
        let weights = &call.weights[step.weights.clone()];
        let dw = &mut self.of_parameters[stage.gradient.clone()];
        let wants_parameters = wants_parameters && stage.learns;
        // A dense layer that alone reads a result goes back through its activation in the same pass.
        let is_undone = |own: &Stage| matches!(own.readers[..], [only] if matches!(stages[only].step.op, Op::Dense { .. }));
        if let Some(activation) = stage.then.filter(|_| !is_undone(stage)) {
            activation.backward(call.value(&pass.slots, index, rows), dy);
        }

        let width = step.shape.width();
        let read = step.reads.width();
        if let Op::Weights(_) = step.op {
            dy.chunks_exact(width).for_each(|dy| add(dw, dy));
        }
        let mut column = 0;
        for (which, &input) in step.inputs.iter().enumerate() {
            let source = &stages[input];
            let Slot { gradient: of_source, is_needed, .. } = &mut earlier[input];
            let place = call.place(source, rows, !source.is_local);
            let is_first =
                source.readers.last() == Some(&index) && !step.inputs[..which].contains(&input);
            let dx = match (*is_needed, is_first) {
                (false, _) => &mut [],
                (true, true) => &mut sized(of_source, place.end)[place.clone()],
                (true, false) => sized(&mut self.spare, place.len()),
            };
            let pass_on = |dy: &[f32], dx: &mut [f32]| dx.copy_from_slice(&dy[..dx.len()]);
            let Pass { slots, scratch, .. } = &mut *pass;
            match step.op {
                Op::Input(_) | Op::Custom(_) | Op::Field { .. } => {}
                Op::Weights(_) | Op::Constant(_) => {}
                Op::Mul | Op::Products(_) if !*is_needed => {}
                Op::Dense { .. } => {
                    let x = call.value(slots, input, rows);
                    if wants_parameters {
                        step.dense().parameter_gradient(x, dy, dw, scratch);
                    }
                    if *is_needed {
                        let activation =
                            source.then.filter(|_| is_undone(source)).map(|own| (own, x));
                        step.dense().input_gradient(activation, weights, dy, dx, scratch);
                    }
                }
                Op::Embedding(table) => {
                    table.add_parameter_gradient(call.value(slots, input, rows), dy, dw);
                    dx.fill(0.0);
                }
                Op::Conv(filters) => {
                    let conv = step.conv(filters);
                    let (before, own) = slots.split_at_mut(index);
                    let scratch = &mut own[0].conv;
                    let images = call.value(before, input, rows).chunks_exact(read);
                    for (x, dy) in images.zip(dy.chunks_exact(width)).filter(|_| wants_parameters) {
                        conv.add_parameter_gradient(x, dy, dw, scratch);
                    }
                    dx.fill(0.0);
                    for (dx, dy) in dx.chunks_exact_mut(read).zip(dy.chunks_exact(width)) {
                        conv.add_input_gradient(transposed, dy, dx, scratch);
                    }
                }
                Op::Pool { kind, window } => {
                    let [x, y] = [input, index].map(|stage| call.value(slots, stage, rows));
                    dx.fill(0.0);
                    let inputs = x.chunks_exact(read).zip(dx.chunks_exact_mut(read));
                    let outputs = y.chunks_exact(width).zip(dy.chunks_exact_mut(width));
                    for ((x, dx), (y, dy)) in inputs.zip(outputs) {
                        step.pool(kind, window).add_input_gradient(x, y, dy, dx);
                    }
                }
                Op::Function(function) => {
                    pass_on(dy, dx);
                    function.backward(call.value(slots, input, rows), dx);
                }
                Op::Softmax => {
                    pass_on(dy, dx);
                    softmax_backward(call.value(slots, index, rows), dx, step.channels());
                }
                Op::Activation(activation) => {
                    let at = if activation.is_monotonic() { index } else { input };
                    pass_on(dy, dx);
                    activation.backward(call.value(slots, at, rows), dx);
                }
                Op::Norm(kind) => {
                    kind.backward(step.channels(), weights, call.value(slots, input, rows), dy, dw);
                    pass_on(dy, dx);
                }
                Op::BatchNorm => {
                    let x = call.value(slots, input, rows);
                    slots[index].norm.backward(call.running.is_some(), weights, x, dy, dw);
                    pass_on(dy, dx);
                }
                Op::Dropout { .. } => {
                    pass_on(dy, dx);
                    call.mask(stage, rows).into_iter().for_each(|mask| scale(dx, mask));
                }
                Op::Add => pass_on(dy, dx),
                Op::Mul => {
                    pass_on(dy, dx);
                    scale(dx, call.value(slots, step.inputs[1 - which], rows));
                }
                Op::Products(products) => {
                    let other = call.value(slots, step.inputs[1 - which], rows);
                    match which {
                        0 => products.left_gradient(other, dy, dx, scratch),
                        _ => products.right_gradient(other, dy, dx, scratch),
                    }
                }
                Op::Gather { ref places, .. } => {
                    dx.fill(0.0);
                    places.scatter(dy, read, dx);
                }
                Op::Concat => {
                    columns(dy, width, column..column + source.step.shape.width(), dx);
                    column += source.step.shape.width();
                }
                Op::Memory { kind, .. } => {
                    let (before, own) = slots.split_at_mut(index);
                    let x = call.value(before, input, rows);
                    step.cell(kind).backward(
                        weights,
                        x,
                        call.counts,
                        &mut own[0].cell,
                        dy,
                        [dw, dx],
                    );
                }
            }
            if *is_needed && !is_first {
                add(&mut of_source[place.clone()], &self.spare[..place.len()]);
            }
        }
    }
}
