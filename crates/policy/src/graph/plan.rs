//! What is worked out once for a graph, so that each pass on the CPU only follows it.

use std::ops::Range;

use tolman_kernels::Activation;

use super::{Graph, Op, Step};

/// A [`Graph`] made ready to run on the CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    graph: Graph,
    stages: Vec<Stage>,
    maps: Vec<usize>,
    others: Vec<usize>,
    /// The multiplications in the maps of one row.
    map_work: usize,
    row_work: usize,
    frozen: Vec<Range<usize>>,
    gradients: usize,
}

/// A strip has at least this many multiplications.
const STRIP_WORK: usize = 1 << 21;
const MOST_STRIPS: usize = 16;

/// One step of a [`Plan`], perhaps with the activation that follows it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stage {
    /// The step, with the numbers of stages for its inputs.
    pub step: Step,
    /// Its number in the graph.
    pub number: usize,
    /// An activation that is applied to its result in place.
    pub then: Option<Activation>,
    /// The stages that read its result, in the order in which they run, once for each time that they do.
    pub readers: Vec<usize>,
    /// Whether it runs on one image at a time, so that the maps stay in the cache.
    pub by_image: bool,
    /// Whether its result is used up before the next image begins.
    pub is_local: bool,
    /// Whether any weights that it uses are not frozen.
    pub learns: bool,
    /// Where the gradient of those lies. A tied step has its own place, after all parameters.
    pub gradient: Range<usize>,
}

impl Plan {
    /// Plans a graph.
    pub fn new(graph: Graph) -> Self {
        let mut reads = vec![0; graph.steps.len()];
        graph.steps.iter().flat_map(|step| &step.inputs).for_each(|&input| reads[input] += 1);

        let mut stages = Vec::<Stage>::new();
        let mut stage_of = Vec::new();
        let mut gradients = graph.parameters();
        for (number, step) in graph.steps.iter().enumerate() {
            if let (&Op::Activation(activation), Some(layer)) = (&step.op, stages.last_mut())
                && matches!(layer.step.op, Op::Dense { .. } | Op::Conv(_))
                && (step.inputs == [layer.number] && reads[layer.number] == 1)
                && activation.is_monotonic()
            {
                layer.then = Some(activation);
            } else {
                let mut step = step.clone();
                let index = stages.len();
                for input in &mut step.inputs {
                    *input = stage_of[*input];
                    stages[*input].readers.push(index);
                }
                let by_image = step.shape.is_grid()
                    && step.op != Op::BatchNorm
                    && step.inputs.iter().all(|&input| stages[input].by_image);
                let owner = &graph.steps[step.tied.unwrap_or(number)];
                let learns = owner.arrays().iter().any(|array| !array.is_frozen);
                let mut gradient = step.parameters.clone();
                if step.tied.is_some() {
                    gradient = gradients..gradients.saturating_add(step.weights.len());
                    gradients = gradient.end;
                }
                let (then, readers, is_local) = (None, Vec::new(), false);
                stages.push(Stage {
                    step,
                    number,
                    then,
                    readers,
                    by_image,
                    is_local,
                    learns,
                    gradient,
                });
            }
            stage_of.push(stages.len() - 1);
        }

        // What runs by image reads only what does too, so that can all run first.
        let (maps, others): (Vec<_>, Vec<_>) =
            (0..stages.len()).partition(|&index| stages[index].by_image);
        let mut map_work = 0usize;
        for &index in &maps {
            let Stage { step, readers, is_local, .. } = &mut stages[index];
            readers.sort_by_key(|reader| maps.binary_search(reader).is_err());
            *is_local = readers.last().is_some_and(|reader| maps.binary_search(reader).is_ok())
                && !matches!(step.op, Op::Input(_));
            map_work = map_work.saturating_add(step.work());
        }
        // Strips share out the work of the maps.
        let work = |stage: &Stage| match stage.by_image {
            true => stage.step.weights.len(),
            false => stage.step.work(),
        };
        let row_work = stages.iter().map(work).fold(0, usize::saturating_add);
        let frozen = graph.frozen();
        Self { graph, stages, maps, others, map_work, row_work, frozen, gradients }
    }

    /// What it runs.
    #[inline]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The stages. Each reads only earlier ones.
    #[inline]
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The stages that run [by image](Stage::by_image), before any other.
    #[inline]
    pub fn maps(&self) -> &[usize] {
        &self.maps
    }

    /// The stages that take all rows at once.
    #[inline]
    pub fn others(&self) -> &[usize] {
        &self.others
    }

    /// About how many multiplications a row takes, but for those that strips share out.
    #[inline]
    pub fn row_work(&self) -> usize {
        self.row_work
    }

    /// Where the frozen parameters lie.
    #[inline]
    pub fn frozen(&self) -> &[Range<usize>] {
        &self.frozen
    }

    /// The room that the [gradients](Stage::gradient) of all stages take.
    #[inline]
    pub fn gradients(&self) -> usize {
        self.gradients
    }

    /// Into how many strips, which threads can share, the maps of so many rows are cut. That
    /// depends on sizes alone, since it sets the order in which gradients add up.
    pub fn strips(&self, rows: usize) -> usize {
        let repaid = (rows.saturating_mul(self.map_work) / STRIP_WORK).clamp(1, MOST_STRIPS);
        if self.maps.is_empty() { 0 } else { repaid.min(rows) }
    }
}
