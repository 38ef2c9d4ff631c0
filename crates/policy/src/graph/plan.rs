//! What is worked out once for a graph, so that each pass on the CPU only follows it.

use std::ops::Range;

use tolman_kernels::Activation;

use super::{Graph, Op, Shape, Step};

/// A [`Graph`] made ready to run on the CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    graph: Graph,
    stages: Vec<Stage>,
    groups: Vec<Range<usize>>,
}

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
    /// The stages that read its result, in order, once for each time that they do.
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
                let by_image =
                    !matches!((step.shape, &step.op), (Shape::Row(_), _) | (_, Op::Input(_)));
                let readers = Vec::new();
                stages.push(Stage { step, number, then: None, readers, by_image, is_local: false });
            }
            stage_of.push(stages.len() - 1);
        }

        let mut groups = Vec::new();
        let mut end = 0;
        for group in stages.chunk_by_mut(|a, b| a.by_image == b.by_image) {
            groups.push(end..end + group.len());
            end += group.len();
            for stage in group.iter_mut().filter(|stage| stage.by_image) {
                stage.is_local = stage.readers.last().is_some_and(|&reader| reader < end);
            }
        }
        Self { graph, stages, groups }
    }

    /// What it runs.
    #[inline]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The stages, in the order in which they run.
    #[inline]
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The order of work on some rows: groups of stages, each with the rows that it takes at once.
    #[inline]
    pub fn schedule(
        &self,
        rows: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (Range<usize>, Range<usize>)> {
        self.groups.iter().flat_map(move |group| {
            let by_image = self.stages[group.start].by_image;
            let Range { start, end } = rows.clone();
            let (turns, each) = if by_image { (end - start, 1) } else { (1, end - start) };
            (start..start + turns).map(move |first| (group.clone(), first..first + each))
        })
    }
}
