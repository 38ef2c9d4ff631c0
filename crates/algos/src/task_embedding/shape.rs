use std::ops::Range;

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::ops;
use tolman_policy::{NetworkSpec, Op};
use tolman_spaces::{ACTION_MASK, Batch, Layout, Plane, Space, TASK};
use tolman_train::{Error, Result, Setup, check};

use super::TaskEmbedding;
use crate::{EncoderKind, Ppo};

const MAX_LATENT_LENGTH: usize = 256;
const MAX_WINDOW: usize = 1024;

/// The sizes of a state, a task and a latent.
///
/// The loop sees *extended* observations: the state, the task one-hot, and for each task a block
/// that is 0 unless it holds the episode's standard normal draw. A latent is linear in those, so the
/// encoder folds into the actor's first layer, and what acts is a plain stack of layers.
#[derive(Clone)]
pub(super) struct Shape {
    pub state: usize,
    pub tasks: usize,
    pub latent: usize,
    pub window: usize,
    /// Where a prepared observation has its task. In a stack of frames, the newest comes last.
    pub task_columns: Range<usize>,
    mask: usize,
}

/// What the encoder makes of extended observations.
pub(super) struct Encoded {
    pub latents: Tensor<2>,
    pub log_std: Tensor<2>,
    /// The actor's, which are the state and the latent, and the critic's, which add the task.
    pub features: [Tensor<2>; 2],
}

impl Shape {
    pub fn new(embedding: &TaskEmbedding, ppo: &Ppo, setup: &Setup<'_>) -> Result<Self> {
        let preparer = setup.observations;
        let policy = &ppo.policy;
        let mut leaves = preparer.raw_layout().leaves().iter().zip(preparer.layout().leaves());
        let task = leaves.find(|(raw, _)| raw.path == TASK && raw.shape.is_empty());
        let Some(((_, tasks), task)) = task.and_then(|(raw, own)| Some((raw.choices(0)?, own)))
        else {
            return Err(Error::Setting(format!(
                "te-ppo needs a Dict observation whose key `{TASK}` is Discrete, as MultiTask \
                 makes, but the observation space is {}",
                preparer.raw_layout().space()
            )));
        };
        let has_image = preparer.layout().leaves().iter().any(|leaf| leaf.plane == Plane::Bytes);
        let has_encoder = setup.custom_encoder.is_some()
            || policy.encoder_graph.is_some()
            || !policy.extractors.is_empty()
            || !matches!(policy.encoder, EncoderKind::Auto | EncoderKind::Flatten);
        let is_linear = policy.net_arch.shared.is_empty() && policy.net_arch.pi.is_empty();
        let state = preparer.features() - task.range.len();
        for (is_refused, what) in [
            (has_image || has_encoder, "images or an encoder"),
            (policy.memory.is_some(), "memory"),
            (!policy.critic_only_keys.is_empty(), "critic_only_keys"),
            (ppo.use_sde && is_linear, "use_sde without a hidden layer"),
            (policy.residual_blocks > 0 && is_linear, "residual_blocks without a hidden layer"),
            (state == 0, "an observation that holds only the task"),
        ] {
            if is_refused {
                return Err(Error::Setting(format!("te-ppo does not take {what}")));
            }
        }
        let latent = embedding.latent_length;
        let window = embedding.inference_window;
        for (name, value, most) in
            [("latent_length", latent, MAX_LATENT_LENGTH), ("inference_window", window, MAX_WINDOW)]
        {
            let name = format!("task_embedding.{name}");
            let allowed = format!("from 1 to {most}");
            check::that((1..=most).contains(&value), &name, value, &allowed)?;
        }
        let task_columns = task.range.clone();
        let mask = preparer.mask_width();
        Ok(Self { state, tasks, latent, window, task_columns, mask })
    }

    /// How many numbers an extended observation has.
    pub fn width(&self) -> usize {
        self.state + self.tasks * (1 + self.latent)
    }

    /// The raw layout of extended observations.
    pub fn layout(&self) -> Result<Layout> {
        let mask = (self.mask > 0).then(|| (ACTION_MASK, Space::multi_binary(&[self.mask])));
        let fields = mask.into_iter().chain([("features", Space::unbounded(&[self.width()]))]);
        Ok(Layout::new(&Space::dict(fields))?)
    }

    /// Writes one row of prepared observations as a raw extended one.
    pub fn extend(&self, prepared: &Batch, row: usize, draw: &[f32], extended: &mut Batch) {
        let given = prepared.row(row).planes();
        let all = extended.planes_mut();
        let mask = &mut all.bytes[row * self.mask..][..self.mask];
        mask.iter_mut().zip(given.ints).for_each(|(to, &allowed)| *to = allowed as u8);

        let Range { start, end } = self.task_columns;
        let task = &given.floats[end - self.tasks..end];
        let blocks = task.iter().flat_map(|is_own| draw.iter().map(move |x| is_own * x));
        let known = given.floats[..start].iter().chain(&given.floats[end..]).chain(task).copied();
        let floats = &mut all.floats[row * self.width()..][..self.width()];
        floats.iter_mut().zip(known.chain(blocks)).for_each(|(to, x)| *to = x);
    }

    /// `table` has a row for each task: the means of its latent, then their log standard deviations.
    pub fn encode(&self, table: Tensor<1>, extended: Tensor<2>) -> Encoded {
        let Self { state, tasks, latent, .. } = *self;
        let columns = |first, count| extended.clone().narrow(1, first, count);
        let rows = extended.dims()[0];
        let task = columns(state, tasks);
        let draws = columns(state + tasks, tasks * latent).reshape([rows, tasks, latent]);
        let own = task.clone().matmul(table.reshape([tasks, 2 * latent]));
        let mean = own.clone().narrow(1, 0, latent);
        let log_std = own.narrow(1, latent, latent);
        let latents = mean + log_std.clone().exp() * draws.sum_dim(1).reshape([rows, latent]);
        let of_actor = ops::side_by_side(columns(0, state), latents.clone());
        Encoded {
            latents,
            log_std,
            features: [of_actor.clone(), ops::side_by_side(of_actor, task)],
        }
    }
}

/// The same network, with a first layer that reads `width` numbers.
pub(super) fn reading(mut spec: NetworkSpec, width: usize) -> Result<NetworkSpec> {
    spec.graph = spec.graph.with_op(0, Op::Input(tolman_policy::Shape::Row(width)))?;
    Ok(spec)
}
