//! The forward pass on slices, which both acting and training on the CPU use.

use std::ops::Range;

use tolman_kernels::{
    BatchNorm, CellPass, ConvScratch, add, bytes_to_floats, divide, scale, sized, softmax,
};

use super::{Op, Plan, Stage};

/// Where one field of some observations lies. Each slice begins with the field's first row.
#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    /// Numbers, and the distance between rows.
    Floats(&'a [f32], usize),
    /// Pixels, the distance between rows, and what they are divided by.
    Pixels(&'a [u8], usize, f32),
}

/// What a [`Pass`] works on. Slices of the wrong length make it panic.
#[derive(Clone)]
pub struct Call<'a> {
    /// The graph.
    pub plan: &'a Plan,
    /// Its flat parameters.
    pub weights: &'a [f32],
    /// Which rows of the batch to take.
    pub rows: Range<usize>,
    /// The batch's rows for an [`Op::Input`], or the result of an [`Op::Custom`].
    pub input: &'a [f32],
    /// Finds what an [`Op::Field`] reads.
    pub field: &'a (dyn Fn(usize) -> Field<'a> + Sync),
    /// With memory, the rows are [packed](tolman_kernels::Cell) sequences: how many have each step.
    pub counts: &'a [usize],
    /// The memory that each sequence starts from.
    pub first: &'a [f32],
    /// In training, what each [`Op::Dropout`] multiplies the batch by, under its step's number.
    pub masks: Option<&'a [Vec<f32>]>,
    /// If batch norms take the batch's statistics, the [running ones](super::Step::statistics) and
    /// how many batches those have seen.
    pub running: Option<(&'a [f32], u64)>,
    /// Whether every result is kept for a backward pass.
    pub keeps_all: bool,
}

impl Call<'_> {
    /// The same on one of its [strips](Plan::strips).
    pub fn strip(&self, index: usize) -> Self {
        let strips = self.plan.strips(self.rows.len());
        let start = |strip| self.rows.start + self.rows.len() * strip / strips;
        Self { rows: start(index)..start(index + 1), ..self.clone() }
    }

    /// Where some rows of a stage's result lie in its slot, if that holds all of them.
    #[inline]
    pub fn place(&self, stage: &Stage, rows: &Range<usize>, is_whole: bool) -> Range<usize> {
        let width = stage.step.shape.width();
        let first = if is_whole { rows.start - self.rows.start } else { 0 };
        first * width..(first + rows.len()) * width
    }

    /// An image is cheap to load again, and four times as large once it is loaded.
    #[inline]
    fn keeps(&self, stage: &Stage) -> bool {
        !stage.is_local || (self.keeps_all && !matches!(stage.step.op, Op::Field { .. }))
    }

    /// Some rows of a stage's result.
    #[inline(always)]
    pub fn value<'b>(&'b self, slots: &'b [Slot], index: usize, rows: &Range<usize>) -> &'b [f32] {
        let stage = &self.plan.stages()[index];
        match stage.step.op {
            Op::Input(_) | Op::Custom(_) => rows_of(self.input, stage, rows),
            _ => &slots[index].value[self.place(stage, rows, self.keeps(stage))],
        }
    }

    /// In training, what a dropout multiplies some rows by.
    pub fn mask(&self, stage: &Stage, rows: &Range<usize>) -> Option<&[f32]> {
        self.masks.map(|masks| rows_of(&masks[stage.number], stage, rows))
    }
}

#[inline]
fn rows_of<'a>(all: &'a [f32], stage: &Stage, rows: &Range<usize>) -> &'a [f32] {
    let width = stage.step.shape.width();
    &all[rows.start * width..rows.end * width]
}

/// The results of a forward pass. Using one again reuses its memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pass {
    /// What each stage left.
    pub slots: Vec<Slot>,
    /// Working memory for the kernels.
    pub scratch: Vec<f32>,
    /// The maps of each [strip](Plan::strips). Those that other stages read are also in `slots`.
    pub strips: Vec<Pass>,
    bad_index: Option<(f32, usize)>,
}

/// What one stage of a [`Pass`] left.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Slot {
    value: Vec<f32>,
    /// A convolution's offsets.
    pub conv: ConvScratch,
    /// A memory's gates and states.
    pub cell: CellPass,
    /// A batch norm's statistics.
    pub norm: BatchNorm,
}

impl Pass {
    /// Runs every stage.
    pub fn forward(&mut self, call: &Call<'_>) {
        self.make_room(call.plan);
        if !call.plan.maps().is_empty() {
            self.forward_maps(call);
        }
        call.plan.others().iter().for_each(|&index| self.run(call, index, &call.rows));
    }

    fn make_room(&mut self, plan: &Plan) {
        if self.slots.len() < plan.stages().len() {
            self.slots.resize_with(plan.stages().len(), Slot::default);
        }
    }

    #[inline(never)]
    fn forward_maps(&mut self, call: &Call<'_>) {
        let count = call.plan.strips(call.rows.len());
        self.strips.resize_with(self.strips.len().max(count), Self::default);
        divide(&mut self.strips[..count], count, 1, count, |first, strips| {
            for (index, strip) in (first..).zip(strips) {
                let call = call.strip(index);
                strip.make_room(call.plan);
                for row in call.rows.clone() {
                    call.plan.maps().iter().for_each(|&map| strip.run(&call, map, &(row..row + 1)));
                }
            }
        });
        for &map in call.plan.maps() {
            let stage = &call.plan.stages()[map];
            if stage.is_local || matches!(stage.step.op, Op::Input(_)) {
                continue;
            }
            let whole = sized(&mut self.slots[map].value, call.place(stage, &call.rows, true).end);
            for (index, strip) in self.strips[..count].iter().enumerate() {
                let own = call.strip(index);
                whole[call.place(stage, &own.rows, true)].copy_from_slice(own.value(
                    &strip.slots,
                    map,
                    &own.rows,
                ));
            }
        }
    }

    /// Runs one stage on some rows.
    pub fn run(&mut self, call: &Call<'_>, index: usize, rows: &Range<usize>) {
        let stage @ Stage { step, then, .. } = &call.plan.stages()[index];
        if let Op::Input(_) | Op::Custom(_) = step.op {
            return;
        }
        let (earlier, later) = self.slots.split_at_mut(index);
        let Slot { value, conv, cell, norm } = &mut later[0];
        let scratch = &mut self.scratch;
        let place = call.place(stage, rows, call.keeps(stage));
        let y = &mut sized(value, place.end)[place];
        let input = |which: usize| call.value(earlier, step.inputs[which], rows);
        let weights = &call.weights[step.weights.clone()];
        let width = step.shape.width();
        let read = step.reads.width();

        match step.op {
            Op::Input(_) | Op::Custom(_) => {}
            Op::Field { index, .. } => {
                let field = (call.field)(index);
                for (row, y) in rows.clone().zip(y.chunks_exact_mut(width)) {
                    match field {
                        Field::Floats(all, stride) => {
                            y.copy_from_slice(&all[row * stride..][..width])
                        }
                        Field::Pixels(all, stride, divisor) => {
                            bytes_to_floats(&all[row * stride..][..width], divisor, y);
                        }
                    }
                }
            }
            Op::Weights(_) => y.chunks_exact_mut(width).for_each(|y| y.copy_from_slice(weights)),
            Op::Constant(ref values) => {
                y.chunks_exact_mut(width).for_each(|y| y.copy_from_slice(values));
            }
            Op::Dense { .. } => step.dense().forward(*then, weights, input(0), y, scratch),
            Op::Embedding(table) => {
                let bad = input(0).iter().find(|&&index| table.row(index).is_none());
                self.bad_index = self.bad_index.or(bad.map(|&index| (index, table.count)));
                table.forward(weights, input(0), y);
            }
            Op::Conv(filters) => {
                for (x, y) in input(0).chunks_exact(read).zip(y.chunks_exact_mut(width)) {
                    step.conv(filters).forward(weights, x, y, conv);
                }
                then.iter().for_each(|activation| activation.apply(y));
            }
            Op::Pool { kind, window } => {
                for (x, y) in input(0).chunks_exact(read).zip(y.chunks_exact_mut(width)) {
                    step.pool(kind, window).forward(x, y);
                }
            }
            Op::Activation(activation) => {
                y.copy_from_slice(input(0));
                activation.apply(y);
            }
            Op::Function(function) => {
                y.copy_from_slice(input(0));
                function.apply(y);
            }
            Op::Softmax => {
                y.copy_from_slice(input(0));
                softmax(y, step.channels());
            }
            Op::Norm(kind) => kind.forward(step.channels(), weights, input(0), y),
            Op::BatchNorm => match call.running {
                None => BatchNorm::apply(weights, input(0), y),
                Some((all, batches)) => {
                    let running = &all[step.statistics.clone()];
                    let renorm =
                        step.renorm.map(|own| (own, own.corrects(batches).then_some(running)));
                    norm.forward(renorm, weights, input(0), y);
                }
            },
            Op::Dropout { .. } => {
                y.copy_from_slice(input(0));
                call.mask(stage, rows).into_iter().for_each(|mask| scale(y, mask));
            }
            Op::Add => {
                y.copy_from_slice(input(0));
                add(y, input(1));
            }
            Op::Mul => {
                y.copy_from_slice(input(0));
                scale(y, input(1));
            }
            Op::Products(products) => products.forward(input(0), input(1), y, scratch),
            Op::Gather { ref places, .. } => places.gather(input(0), read, y),
            Op::Concat => {
                let mut first = 0;
                for part in (0..step.inputs.len()).map(input) {
                    let own = part.len() / rows.len();
                    for (y, x) in y.chunks_exact_mut(width).zip(part.chunks_exact(own)) {
                        y[first..first + own].copy_from_slice(x);
                    }
                    first += own;
                }
            }
            Op::Memory { kind, .. } => {
                scratch.clear();
                let firsts = call.first.chunks_exact(call.plan.graph().memory_width());
                firsts.for_each(|first| scratch.extend(&first[step.memory.clone()]));
                step.cell(kind).forward(weights, input(0), scratch, call.counts, cell);
                y.copy_from_slice(cell.outputs());
            }
        }
    }

    /// Any index that has named no row since this was last called, and its embedding's number of rows.
    #[inline]
    pub(crate) fn take_bad_index(&mut self) -> Option<(f32, usize)> {
        self.bad_index.take()
    }

    /// The result of a stage that is not [local](Stage::is_local), after a pass on `rows` of `input`.
    #[inline]
    pub fn result<'a>(
        &'a self,
        plan: &Plan,
        input: &'a [f32],
        stage: usize,
        rows: usize,
    ) -> &'a [f32] {
        let step = &plan.stages()[stage].step;
        match step.op {
            Op::Input(_) | Op::Custom(_) => input,
            _ => &self.slots[stage].value[..rows * step.shape.width()],
        }
    }

    /// Writes a row of memory for each of `states`, which count the sequences' first states and
    /// then those after each row.
    pub fn memory(&self, plan: &Plan, states: impl Iterator<Item = usize>, memory: &mut [f32]) {
        for (state, row) in states.zip(memory.chunks_exact_mut(plan.graph().memory_width())) {
            for (Stage { step, .. }, slot) in plan.stages().iter().zip(&self.slots) {
                let own = &mut row[step.memory.clone()];
                let width = step.memory.len();
                own.copy_from_slice(&slot.cell.states()[state * width..][..width]);
            }
        }
    }
}
