//! Action masks, which rule choices and bits out by lowering their logits.

use crate::Distribution;
use crate::distribution::Kind;

/// How far a mask moves an ordinary logit: far enough to leave no probability, and near enough for sums and
/// gradients to stay finite.
pub const MASK_PENALTY: f32 = 1e9;

/// The indices of the entries of a mask that bear on one logit. The logit moves in the direction of
/// the first entry less the second, and a missing one counts as 1.
pub type MaskEntries = [Option<usize>; 2];

impl Distribution {
    /// How many entries a mask has: in the action's order, one for each choice, and two for each
    /// bit, which allow its 0 and its 1.
    pub fn mask_width(&self) -> usize {
        self.mask_groups().sum()
    }

    /// Whether a mask leaves something to each element of the action. Panics if it is too short.
    pub fn mask_allows_any(&self, mut mask: &[i64]) -> bool {
        let mut next = |width| mask.split_off(..width).expect("the mask has this width");
        self.mask_groups().all(|width| next(width).iter().any(|&allowed| allowed != 0))
    }

    /// Whether a mask allows each choice and bit of a sample. Panics if either is too short.
    pub fn mask_allows(&self, mut mask: &[i64], sample: &[f32]) -> bool {
        let discrete = self.parts.iter().filter(|part| part.kind != Kind::Gaussian);
        let taken = discrete.flat_map(|part| &sample[part.sample.clone()]);
        let mut next = |width| mask.split_off(..width).expect("the mask has this width");
        self.mask_groups().zip(taken).all(|(width, &index)| next(width)[index as usize] != 0)
    }

    /// For each logit and mean, the entries of a mask that bear on it. With these, an exported
    /// policy can do what [`apply_mask`](Self::apply_mask) does.
    pub fn mask_entries(&self) -> impl Iterator<Item = MaskEntries> {
        let kinds = self.parts.iter().flat_map(|part| part.head.clone().map(|_| part.kind));
        kinds.scan(0, |next, kind| {
            let (entries, used) = match kind {
                Kind::Categorical => ([Some(*next), None], 1),
                Kind::Bernoulli => ([Some(*next + 1), Some(*next)], 2),
                Kind::Gaussian => ([None, None], 0),
            };
            *next += used;
            Some(entries)
        })
    }

    /// Moves the logits or action values in `head` so that only what `mask` allows can be taken,
    /// however large they are. The others stay as they are.
    ///
    /// A number moves by [`MASK_PENALTY`], or further if it would not end beyond half of that plus
    /// twice the size of the most negative in `head`. Only that sum's overflow makes one infinite.
    pub fn apply_mask(&self, mask: &[i64], head: &mut [f32]) {
        let ceiling = 2.0 * head.iter().copied().fold(0.0, f32::min) - MASK_PENALTY / 2.0;
        let allowed = |entry: Option<usize>| f32::from(entry.is_none_or(|index| mask[index] != 0));
        for (logit, [raises, lowers]) in head.iter_mut().zip(self.mask_entries()) {
            let sign = allowed(raises) - allowed(lowers);
            *logit += MASK_PENALTY * sign;
            if sign != 0.0 && sign * *logit < -ceiling {
                *logit = -sign * ceiling;
            }
        }
    }

    /// The entries that each discrete element of the action has in a mask.
    fn mask_groups(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().flat_map(|part| match part.kind {
            Kind::Categorical => std::iter::repeat_n(part.head.len(), 1),
            Kind::Bernoulli => std::iter::repeat_n(2, part.head.len()),
            Kind::Gaussian => std::iter::repeat_n(0, 0),
        })
    }
}
