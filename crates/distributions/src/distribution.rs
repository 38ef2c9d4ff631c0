use std::ops::Range;

use tolman_spaces::{Layout, Space};

/// Why an action space cannot have a distribution.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Squashed actions are stretched to their bounds, which must be finite.
    #[error("squashed actions need finite bounds, but the action space is {0}")]
    Unbounded(Space),
}

/// Independent distributions over the elements of an action.
///
/// A *sample* has one `f32` per element, in the order of the layout's leaves: a choice's index
/// from 0, a bit, or a Gaussian's value before it is clipped or squashed. Keeping that value,
/// and not the action, is what keeps log-probabilities exact where `tanh` saturates.
///
/// Methods panic on slices that do not have this distribution's widths.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub(crate) layout: Layout,
    pub(crate) parts: Vec<Part>,
    pub(crate) squash: bool,
    head_width: usize,
    sample_width: usize,
    gaussians: usize,
}

/// The parameters of a [`Distribution`] for one observation.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The logits and means, in the order of the layout's leaves.
    pub head: &'a [f32],
    /// The log standard deviation of each Gaussian element.
    pub log_std: &'a [f32],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Categorical,
    Bernoulli,
    Gaussian,
}

/// One categorical, or a run of Bernoullis or Gaussians, with its columns in each array.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub kind: Kind,
    pub head: Range<usize>,
    pub sample: Range<usize>,
    pub log_std: Range<usize>,
}

impl Distribution {
    /// A categorical for each discrete element, a Bernoulli for each bit and a Gaussian for each
    /// element of a Box. With `squash`, Gaussians pass through `tanh` and are stretched to their
    /// bounds; without, they are clipped to them. Integer boxes are then rounded.
    pub fn new(actions: &Layout, squash: bool) -> Result<Self, Error> {
        if squash && !actions.leaves().iter().all(|leaf| leaf.is_bounded()) {
            return Err(Error::Unbounded(actions.space().clone()));
        }
        let mut distribution = Self {
            layout: actions.clone(),
            parts: Vec::new(),
            squash,
            head_width: 0,
            sample_width: 0,
            gaussians: 0,
        };
        for leaf in actions.leaves() {
            let len = leaf.range.len();
            match leaf.space {
                Space::Box(_) => distribution.push(Kind::Gaussian, len, len, len),
                Space::MultiBinary { .. } => distribution.push(Kind::Bernoulli, len, len, 0),
                _ => (0..len)
                    .filter_map(|index| leaf.choices(index))
                    .for_each(|(_, count)| distribution.push(Kind::Categorical, count, 1, 0)),
            }
        }
        distribution.squash &= distribution.gaussians > 0;
        Ok(distribution)
    }

    fn push(&mut self, kind: Kind, head: usize, sample: usize, gaussians: usize) {
        let claim = |width: &mut usize, count| {
            *width += count;
            *width - count..*width
        };
        self.parts.push(Part {
            kind,
            head: claim(&mut self.head_width, head),
            sample: claim(&mut self.sample_width, sample),
            log_std: claim(&mut self.gaussians, gaussians),
        });
    }

    /// The layout of the actions.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// How many logits and means a network must put out.
    #[inline]
    pub fn head_width(&self) -> usize {
        self.head_width
    }

    /// How many numbers a sample has.
    #[inline]
    pub fn sample_width(&self) -> usize {
        self.sample_width
    }

    /// How many elements are Gaussian.
    #[inline]
    pub fn gaussians(&self) -> usize {
        self.gaussians
    }

    /// Whether a sample could have been drawn: its numbers are finite, and its choices exist. It
    /// may panic if the sample is narrower than this distribution's.
    pub fn allows(&self, sample: &[f32]) -> bool {
        let mut choices = self.parts.iter().filter(|part| part.kind == Kind::Categorical);
        sample.iter().all(|x| x.is_finite())
            && choices
                .all(|part| (0.0..part.head.len() as f32).contains(&sample[part.sample.start]))
    }

    /// Whether any element is squashed. The entropy then has no closed form.
    pub fn is_squashed(&self) -> bool {
        self.squash
    }
}
