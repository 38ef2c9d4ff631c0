//! Starting a run from weights that were learned elsewhere.

mod actor;
mod clone;

use std::path::{Path, PathBuf};

use tolman_import::{Sb3Model, VecNormalize};
use tolman_policy::{CHECKPOINT_FORMAT, Policy, fields};
use tolman_spaces::transform::{Preparer, RunningMoments};
use tolman_spaces::{Layout, Leaf};
use tolman_store::Reader;
use tolman_train::Agent;
use toml::{Table, toml};

use crate::config::{load_agent, table_of_json};
use crate::{Error, Result, RunFile, sb3};

/// Begins the names of the weights that hold an actor near its start.
pub(crate) const CLONE: &str = "clone.";
/// The label of a policy that began as a clone.
const FROM_CLONE: &str = "tolman.from_clone";
/// A normaliser's statistics of this weight are no longer moved by what a run sees.
const SETTLED: f64 = 1e15;

/// A policy file, a checkpoint or a zip of Stable-Baselines3, as the first weights of a new run.
///
/// A checkpoint or a zip gives its critics too, and a policy file only its actor. Optimizers and
/// counts start anew. A run that starts from a [clone](Self::is_clone) is fine-tuned safely.
#[derive(Clone, Debug)]
pub struct Pretrained {
    path: PathBuf,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Own { policy: Policy, is_checkpoint: bool },
    Sb3(Box<Sb3Model>, Option<Box<VecNormalize>>),
}

impl Pretrained {
    /// Reads a file, or a run folder's checkpoint. `vecnormalize` is the pickle of the
    /// `VecNormalize` that a zip's model was trained under.
    pub fn open(path: impl AsRef<Path>, vecnormalize: Option<&Path>) -> Result<Self> {
        let path = crate::checkpoint_path(path);
        let source = if sb3::is_zip(&path) {
            let normalizer = vecnormalize.map(VecNormalize::open).transpose()?;
            Source::Sb3(Sb3Model::open(&path)?.into(), normalizer.map(Box::new))
        } else {
            let policy = Policy::load(&path)?;
            if vecnormalize.is_some() {
                let path = path.display();
                return Err(Error::Setting(format!(
                    "{path} is Tolman's own, and holds any normaliser itself"
                )));
            }
            Source::Own {
                policy,
                is_checkpoint: Reader::open(&path)?.kind() == CHECKPOINT_FORMAT.kind,
            }
        };
        Ok(Self { path, source })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it was learned from data alone, by an offline algorithm.
    pub fn is_clone(&self) -> bool {
        matches!(&self.source, Source::Own { policy, .. } if clone::is_clone(policy))
    }

    /// What its user should know, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let Source::Sb3(model, normalizer) = &self.source else { return Vec::new() };
        let missing = model.normalizer_warning().filter(|_| normalizer.is_none());
        model.warnings().iter().cloned().chain(missing).collect()
    }

    /// Gives a run the networks, and the preparation of observations, that these weights need. For a
    /// clone, it also turns `fine_tuning` on and makes exploration gentle.
    pub fn shape(&self, file: &mut RunFile) -> Result<()> {
        let design = match &self.source {
            Source::Own { policy, .. } => {
                let mut design = design_of(policy)?;
                if self.is_clone() {
                    clone::adapt_design(&mut design, policy);
                    clone::make_safe(file)?;
                }
                design
            }
            Source::Sb3(model, normalizer) => {
                let mut design = table_of_json(model.design()?);
                let normalize = match normalizer.as_deref() {
                    Some(&VecNormalize {
                        norm_obs,
                        norm_reward,
                        clip_obs,
                        clip_reward,
                        epsilon,
                        ..
                    }) => toml! {
                        obs = norm_obs reward = norm_reward clip_obs = clip_obs clip_reward = clip_reward epsilon = epsilon
                    },
                    None if model.normalizer_warning().is_none() => toml! { obs = false },
                    None => Table::new(),
                };
                design.insert("normalize".into(), normalize.into());
                design
            }
        };
        file.0.remove("policy");
        file.take_known(design)
    }

    /// Replaces an agent's weights, and the statistics of any normaliser that they came with.
    pub fn give_to(&self, agent: &mut Agent) -> Result<()> {
        self.try_to_give(agent).map_err(|error| match error {
            Error::Setting(reason) => {
                Error::Setting(format!("cannot start from {}: {reason}", self.path.display()))
            }
            other => other,
        })
    }

    fn try_to_give(&self, agent: &mut Agent) -> Result<()> {
        match &self.source {
            Source::Sb3(model, None) => sb3::take_weights(model, agent),
            Source::Sb3(model, Some(normalizer)) => {
                let plain = Preparer::new(agent.observation_layout(), 1)?;
                let preparer = normalizer.apply(plain, &mut Vec::new())?;
                let moments = moments_for(agent, &preparer, normalizer.ret_rms.moments().next())?;
                sb3::take_weights(model, agent)?;
                Ok(agent.set_moments(&moments)?)
            }
            Source::Own { policy, is_checkpoint } => {
                clone::expect_same_actions(policy, agent)?;
                expect_alike(policy.preparer(), policy.action_layout(), agent)?;
                let mut moments = moments_for(agent, policy.preparer(), None)?;
                let acting = actor::acting_weights(policy, &agent.policy())?;
                let mut whole = None;
                if *is_checkpoint {
                    let (own, mut all) = (agent.weights()?, load_agent(&self.path)?.weights()?);
                    all.retain(|name, _| !name.starts_with(CLONE));
                    // The critics of another algorithm may be of no use.
                    let fits = |name: &String| {
                        own.get(name).is_some_and(|own| own.shape() == all[name].shape())
                    };
                    if all.keys().all(|name| name.starts_with("normalizer.") || fits(name)) {
                        whole = Some(all);
                    }
                }
                let weights =
                    whole.map_or_else(|| actor::weights_for(policy, acting, agent), Ok)?;
                let has_statistics = weights.keys().any(|name| name.starts_with("normalizer."));
                agent.set_weights(&weights)?;
                if has_statistics {
                    moments = moments_for(agent, agent.pipeline().preparer(), None)?;
                }
                if self.is_clone() && !agent.is_offline() {
                    agent.set_label(FROM_CLONE, "");
                    // Other statistics would change what the clone does, with no update at all.
                    let of_returns = usize::from(agent.pipeline().return_moments().is_some());
                    moments.iter_mut().rev().skip(of_returns).for_each(|own| own.count = SETTLED);
                }
                Ok(agent.set_moments(&moments)?)
            }
        }
    }
}

/// The part of a run file that makes a policy's networks.
fn design_of(policy: &Policy) -> Result<Table> {
    let recorded = RunFile::of_policy(policy)?.map(|file| file.0).unwrap_or_default();
    let (frame_stack, use_sde) =
        (policy.preparer().frame_stack() as i64, policy.network().spec().head.sde().is_some());
    let mut design = toml! { frame_stack = frame_stack params.use_sde = use_sde };
    let normalize = match policy.preparer().normalizer().map(|own| (own.clip, own.epsilon)) {
        Some((clip, epsilon)) => toml! { obs = true clip_obs = clip epsilon = epsilon },
        None => toml! { obs = false },
    };
    let layers = recorded.get("policy").cloned().unwrap_or_else(|| actor::layers_of(policy).into());
    design.extend([("normalize".into(), normalize.into()), ("policy".into(), layers)]);
    Ok(design)
}

/// What [`Agent::set_moments`] takes for the agent to normalise as `preparer` does.
fn moments_for(
    agent: &Agent,
    preparer: &Preparer,
    returns: Option<RunningMoments>,
) -> Result<Vec<RunningMoments>> {
    let form = |preparer: &Preparer| {
        let own = preparer.normalizer()?;
        Some((Vec::from_iter(own.columns.iter().map(Option::is_some)), own.clip, own.epsilon))
    };
    let reason = match (form(preparer), form(agent.pipeline().preparer())) {
        (given, own) if given == own => {
            let observed =
                preparer.normalizer().into_iter().flat_map(|own| own.columns.iter().flatten());
            let returns = agent.pipeline().return_moments().map(|own| returns.unwrap_or(own));
            return Ok(observed.copied().chain(returns).collect());
        }
        (None, _) => {
            "this model normalises observations, and the weights come without a normaliser"
        }
        (_, None) => {
            "the weights were learned on normalised observations, and this model has no normaliser"
        }
        _ => {
            "the weights were learned with other normalised keys, clip_obs or epsilon than this model has"
        }
    };
    Err(Error::Setting(reason.into()))
}

/// Refuses an agent whose networks would read or put out other arrays. Bounds and masks may differ.
pub(crate) fn expect_alike(preparer: &Preparer, actions: &Layout, agent: &Agent) -> Result<()> {
    let read = |preparer: &Preparer| {
        let within = if preparer.mask_width() > 0 { "observation" } else { "" };
        let key = |leaf: &Leaf| {
            leaf.path.strip_prefix(within).unwrap_or(&leaf.path).trim_start_matches('.').to_owned()
        };
        Vec::from_iter(
            fields(preparer.layout()).map(|leaf| (key(leaf), leaf.shape.clone(), leaf.plane)),
        )
    };
    let own = agent.pipeline().preparer();
    let (what, given, own) = if read(preparer) != read(own) {
        ("observations", preparer.layout(), own.layout())
    } else if !actions.has_arrays_of(agent.action_layout()) {
        ("actions", actions, agent.action_layout())
    } else {
        return Ok(());
    };
    Err(Error::Setting(format!(
        "the weights are for {what} in {}, but this model's are in {}",
        given.space(),
        own.space()
    )))
}
