//! What is worked out once for a graph, so that each pass on the CPU only follows it.

use tolman_kernels::Activation;

use super::{Graph, Op, Shape, Step};

/// A [`Graph`] made ready to run on the CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    graph: Graph,
    stages: Vec<Stage>,
    maps: Vec<usize>,
    others: Vec<usize>,
    /// The multiplications in the maps of one row.
    map_work: usize,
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
}

impl Plan {
    /// Plans a graph.
    pub fn new(graph: Graph) -> Self {
        let mut reads = vec![0; graph.steps.len()];
        graph.steps.iter().flat_map(|step| &step.inputs).for_each(|&input| reads[input] += 1);

        let mut stages = Vec::<Stage>::new();
        let mut stage_of = Vec::new();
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
                let by_image = !matches!(step.shape, Shape::Row(_));
                let readers = Vec::new();
                stages.push(Stage { step, number, then: None, readers, by_image, is_local: false });
            }
            stage_of.push(stages.len() - 1);
        }

        // A map is made of maps alone, so they can all run first.
        let (maps, others): (Vec<_>, Vec<_>) =
            (0..stages.len()).partition(|&index| stages[index].by_image);
        let mut map_work = 0usize;
        for &index in &maps {
            let Stage { step, readers, is_local, .. } = &mut stages[index];
            readers.sort_by_key(|reader| !maps.contains(reader));
            *is_local = readers.last().is_some_and(|reader| maps.contains(reader))
                && !matches!(step.op, Op::Input(_));
            let grid = step.shape.grid();
            let work = step.parameters.len().saturating_mul(grid.height * grid.width);
            map_work = map_work.saturating_add(work);
        }
        Self { graph, stages, maps, others, map_work }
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

    /// Into how many strips, which threads can share, the maps of so many rows are cut. That
    /// depends on sizes alone, since it sets the order in which gradients add up.
    pub fn strips(&self, rows: usize) -> usize {
        let repaid = (rows.saturating_mul(self.map_work) / STRIP_WORK).clamp(1, MOST_STRIPS);
        if self.maps.is_empty() { 0 } else { repaid.min(rows) }
    }
}
