//! Which tensors make up each family's acting network.

use tolman_policy::Head;
use tolman_spaces::{Layout, Space};

use crate::algorithm::Family;
use crate::error::{Fault, Result};
use crate::options::Options;
use crate::torch::{Tensor, Tensors};
use crate::weights::{Actor, Linear};

/// Takes the actor out of `tensors`, and refuses any that are left.
pub fn take(
    mut tensors: Tensors,
    family: Family,
    options: &Options,
    actions: &Layout,
) -> Result<Actor> {
    let values = Head::Values { support: None, epsilon: options.epsilon };
    let mut plain =
        |name, head| Ok(Actor { layers: sequence(&mut tensors, name)?, head, log_std: None });
    let mut actor = match family {
        Family::Dqn => plain("q_net.q_net", values),
        Family::QrDqn => plain("quantile_net.quantile_net", values),
        Family::Td3 => plain("actor.mu", Head::Deterministic),
        Family::OnPolicy => on_policy(&mut tensors, options, actions),
        Family::Sac => sac(&mut tensors, options),
    }?;
    if let Some(name) = tensors.keys().next() {
        return Err(Fault::Unsupported(format!("the unknown tensor `{name}`")));
    }
    if family == Family::QrDqn
        && let Some(last) = actor.layers.last_mut()
    {
        *last = last.mean_of_groups(options.quantiles)?;
    }
    Ok(actor)
}

fn on_policy(tensors: &mut Tensors, options: &Options, actions: &Layout) -> Result<Actor> {
    // Before 1.8, layers shared with the critic could come first.
    let mut layers = sequence(tensors, "mlp_extractor.shared_net")?;
    layers.extend(sequence(tensors, "mlp_extractor.policy_net")?);
    layers.push(linear(tensors, "action_net")?);
    let continuous = matches!(actions.space(), Space::Box(_));
    let head = match sde_head(options) {
        Some(head) => head,
        // 1.x allowed this, and stretched the actions without any `tanh`.
        None if options.squash && continuous => {
            return Err(Fault::Unsupported("`squash_output` without gSDE".into()));
        }
        None => Head::Independent { squash: false },
    };
    let log_std = continuous.then(|| tensor(tensors, "log_std")).transpose()?;
    Ok(Actor { layers, head, log_std })
}

fn sac(tensors: &mut Tensors, options: &Options) -> Result<Actor> {
    let mut layers = sequence(tensors, "actor.latent_pi")?;
    let Some(head) = sde_head(options) else {
        layers.push(linear(tensors, "actor.mu")?.beside(linear(tensors, "actor.log_std")?)?);
        return Ok(Actor { layers, head: Head::MeanAndStd, log_std: None });
    };
    // Clipping puts the layer into a sequence.
    let means = if options.clip_mean.is_some() { "actor.mu.0" } else { "actor.mu" };
    layers.push(linear(tensors, means)?);
    Ok(Actor { layers, head, log_std: Some(tensor(tensors, "actor.log_std")?) })
}

fn sde_head(options: &Options) -> Option<Head> {
    let &Options { squash, sde, sde_period: period, clip_mean, .. } = options;
    sde.map(|sde| Head::Sde { squash, sde, period, clip_mean })
}

/// The layers of an `nn.Sequential` in which every other module is an activation.
fn sequence(tensors: &mut Tensors, name: &str) -> Result<Vec<Linear>> {
    let mut layers = Vec::new();
    loop {
        let layer = format!("{name}.{}", 2 * layers.len());
        if !tensors.contains_key(&format!("{layer}.weight")) {
            return Ok(layers);
        }
        layers.push(linear(tensors, &layer)?);
    }
}

fn linear(tensors: &mut Tensors, name: &str) -> Result<Linear> {
    let weight = tensor(tensors, &format!("{name}.weight"))?;
    Linear::new(name, weight, tensor(tensors, &format!("{name}.bias"))?)
}

fn tensor(tensors: &mut Tensors, name: &str) -> Result<Tensor> {
    tensors.remove(name).ok_or_else(|| Fault::Damaged(format!("the tensor `{name}` is missing")))
}
