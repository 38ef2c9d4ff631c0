//! Clipping a gradient, and refusing one that is not finite, without waiting to see it.

use burn::tensor::{Bool, Tensor};

use super::Tally;
use crate::plain;

/// Counts the steps that an optimizer has refused.
#[derive(Debug, Default)]
pub(crate) struct Guard {
    refused: Tally,
    bad_losses: Tally,
}

/// What is to become of one step.
pub(crate) struct Verdict {
    scale: Option<Tensor<1>>,
    is_bad: Tensor<1, Bool>,
}

impl Guard {
    pub fn judge(
        &mut self,
        loss: Option<Tensor<1>>,
        gradients: &[&Tensor<1>],
        max_norm: f32,
    ) -> Verdict {
        let norm = plain::squares(gradients).sqrt();
        let mut is_bad = norm.clone().is_finite().bool_not();
        if let Some(loss) = loss {
            let is_bad_loss = loss.without_autodiff().is_finite().bool_not();
            self.bad_losses.add(is_bad_loss.clone().float());
            is_bad = is_bad.bool_or(is_bad_loss);
        }
        self.refused.add(is_bad.clone().float());
        let scale = max_norm.is_finite().then(|| ((norm + 1e-6).recip() * max_norm).clamp_max(1.0));
        Verdict { scale, is_bad }
    }

    /// If any steps were refused since it was last asked, how many, and what was not finite.
    pub fn take_refusals(&mut self) -> Option<(u64, &'static str)> {
        let count = self.refused.total() as u64;
        (count > 0).then(|| {
            let has_bad_loss = std::mem::take(self).bad_losses.total() > 0.0;
            (count, if has_bad_loss { "loss" } else { "gradient" })
        })
    }
}

impl Verdict {
    /// Lets `step` change the state along the clipped gradient, unless the step is bad.
    pub fn carry_out<const N: usize>(
        &self,
        mut state: [&mut Tensor<1>; N],
        gradient: Tensor<1>,
        step: impl FnOnce([&mut Tensor<1>; N], &Tensor<1>),
    ) {
        let mut after = state.each_ref().map(|before| (**before).clone());
        step(after.each_mut(), &self.scale.iter().cloned().fold(gradient, Tensor::mul));
        for (own, after) in state.iter_mut().zip(after) {
            own.inplace(|before| after.mask_where(self.is_bad.clone(), before));
        }
    }
}
