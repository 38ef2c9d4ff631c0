use std::iter::repeat_n;

use serde::{Deserialize, Serialize};

use super::{Normalizer, RunningMoments, encode, stack};
use crate::{Batch, Error, Layout, Leaf, Plane, Result, SEQUENCE_ITEMS, Space, Value, ValueMut};

/// Turns an environment's observations into what a network reads.
///
/// A raw observation is [encoded](Self::encode) into a *frame*: images become channels-first and
/// stay bytes, and all else becomes `f32`, with choices one-hot. [`push`](Self::push) then
/// normalises the frame and adds it to a stack of the latest ones, the *prepared* observation.
/// Its `i64` plane is the [action mask](crate::ACTION_MASK), or empty if there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct Preparer {
    raw: Layout,
    frame: Layout,
    prepared: Layout,
    frame_stack: usize,
    normalizer: Option<Normalizer>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    space: Layout,
    frame_stack: usize,
    normalizer: Option<Normalizer>,
}

impl Preparer {
    /// Prepares observations in stacks of `frame_stack` frames (1 for none), without normalising.
    pub fn new(raw: &Layout, frame_stack: usize) -> Result<Self> {
        if frame_stack == 0 {
            return Err(Error::Transform("frame_stack is 0, but must be at least 1".into()));
        }
        let frame = encode::encoded_layout(raw)?;
        let prepared = stack::stacked_layout(&frame, frame_stack)
            .map_err(|error| Error::Transform(format!("frame_stack is {frame_stack}: {error}")))?;
        Ok(Self { raw: raw.clone(), frame, prepared, frame_stack, normalizer: None })
    }

    /// Also normalises every Box that is no image, mask or sequence, keeping any statistics that it has.
    pub fn normalizing(mut self, clip: f64, epsilon: f64) -> Result<Self> {
        let mut columns = Vec::new();
        for (raw, encoded) in self.raw.leaves().iter().zip(self.frame.leaves()) {
            if encoded.plane == Plane::Floats {
                let is_numbers =
                    matches!(raw.space, Space::Box(_)) && !raw.path.ends_with(SEQUENCE_ITEMS);
                let moments = is_numbers.then(RunningMoments::default);
                columns.extend(repeat_n(moments, encoded.features));
            }
        }
        if columns.iter().all(Option::is_none) {
            return Err(Error::Transform(format!(
                "cannot normalise observations of {}: only a Box that is not an image can be",
                self.raw.space()
            )));
        }
        let columns = self.normalizer.take().map_or(columns, |old| old.columns);
        self.normalizer = Some(Normalizer { columns, clip, epsilon });
        self.checked()
    }

    /// Whether such observations have anything that [`normalizing`](Self::normalizing) would take.
    pub fn can_normalize(raw: &Layout) -> bool {
        Self::new(raw, 1).is_ok_and(|plain| plain.normalizing(1.0, 0.0).is_ok())
    }

    /// The same with these statistics: an entry for each `f32` of a frame.
    pub fn with_columns(mut self, columns: Vec<Option<RunningMoments>>) -> Result<Self> {
        let absent = || Error::Transform("statistics need `normalizing` first".into());
        self.normalizer.as_mut().ok_or_else(absent)?.columns = columns;
        self.checked()
    }

    fn checked(self) -> Result<Self> {
        let width = self.frame.widths().floats;
        self.normalizer.iter().try_for_each(|normalizer| normalizer.check(width))?;
        Ok(self)
    }

    /// The same preparation for raw observations whose space differs only in its bounds, which
    /// preparing never reads. Any [other difference](Layout::has_arrays_of) is an error.
    pub fn with_bounds_of(self, raw: &Layout) -> Result<Self> {
        if !self.raw.has_arrays_of(raw) {
            self.raw.check_same(raw, "observations")?;
        }
        Ok(Self { raw: raw.clone(), ..self })
    }

    /// The same for observations that need no normalising.
    #[must_use]
    pub fn without_normalizer(self) -> Self {
        Self { normalizer: None, ..self }
    }

    /// The layout of the environment's observations.
    pub fn raw_layout(&self) -> &Layout {
        &self.raw
    }

    /// The layout of one encoded frame.
    pub fn frame_layout(&self) -> &Layout {
        &self.frame
    }

    /// The layout of prepared observations.
    pub fn layout(&self) -> &Layout {
        &self.prepared
    }

    /// How many numbers a network reads of a prepared observation.
    pub fn features(&self) -> usize {
        self.prepared.features() - self.mask_width()
    }

    /// How many entries the action mask has; 0 if there is none.
    pub fn mask_width(&self) -> usize {
        self.prepared.widths().ints
    }

    /// How many frames a prepared observation holds.
    pub fn frame_stack(&self) -> usize {
        self.frame_stack
    }

    /// Whether a prepared observation has the very planes of the raw one, so that a copy will do.
    pub fn is_identity(&self) -> bool {
        let unchanged = |(raw, frame): (&Leaf, &Leaf)| {
            raw.plane == Plane::Floats || (raw.is_image() && raw.shape == frame.shape)
        };
        self.frame_stack == 1
            && self.normalizer.is_none()
            && self.mask_width() == 0
            && self.raw.leaves().iter().zip(self.frame.leaves()).all(unchanged)
    }

    /// The statistics of a frame's `f32` plane, if observations are normalised.
    pub fn normalizer(&self) -> Option<&Normalizer> {
        self.normalizer.as_ref()
    }

    /// The running statistics, if observations are normalised, for updating them. The number of
    /// their columns must not be changed.
    pub fn normalizer_mut(&mut self) -> Option<&mut Normalizer> {
        self.normalizer.as_mut()
    }

    /// Encodes a raw observation. A NaN, an infinity, an unknown choice or a mask of other than
    /// 0 and 1 is an error.
    #[inline]
    pub fn encode(&self, raw: Value<'_>, mut frame: ValueMut<'_>) -> Result<()> {
        self.raw.check_same(raw.layout, "observation")?;
        self.frame.check_same(frame.layout, "frame")?;
        raw.check_finite()?;
        encode::encode(raw, &mut frame)
    }

    /// Prepares each row of the last of some batches, which begin their episodes, oldest first.
    pub fn prepare(&self, batches: &[Batch]) -> Result<Batch> {
        let rows = batches.first().map_or(0, Batch::rows);
        let mut frame = Batch::new(&self.frame, 1);
        let mut prepared = Batch::try_new(&self.prepared, rows)?;
        for batch in batches {
            if batch.rows() != rows {
                return Err(Error::Transform(format!(
                    "{} frames cannot follow {rows}",
                    batch.rows()
                )));
            }
            for row in 0..rows {
                self.encode(batch.row(row), frame.row_mut(0))?;
                self.push(frame.row_mut(0), false, prepared.row_mut(row));
            }
        }
        Ok(prepared)
    }

    /// Normalises `frame` in place and makes it the newest in `prepared`. For the `first` frame
    /// of an episode, the older ones become zeros.
    ///
    /// Panics unless the values have this preparer's frame and prepared layouts.
    #[inline]
    pub fn push(&self, frame: ValueMut<'_>, first: bool, mut prepared: ValueMut<'_>) {
        if let Some(normalizer) = &self.normalizer {
            normalizer.apply(frame.row.floats);
        }
        if first {
            prepared.row.floats.fill(0.0);
            prepared.row.bytes.fill(0);
        }
        stack::push(frame.view(), &mut prepared);
    }
}

impl From<Preparer> for Saved {
    fn from(Preparer { raw, frame_stack, normalizer, .. }: Preparer) -> Self {
        Self { space: raw, frame_stack, normalizer }
    }
}

impl TryFrom<Saved> for Preparer {
    type Error = Error;

    fn try_from(Saved { space, frame_stack, normalizer }: Saved) -> Result<Self> {
        let preparer = Self { normalizer, ..Self::new(&space, frame_stack)? };
        preparer.checked()
    }
}
