use tolman_env::{Episode, Normalize, Pipeline, VecEnv, VecStep};
use tolman_policy::{Policy, Predictor};
use tolman_spaces::{Batch, Rng, Stream};

use crate::Result;
use crate::agent::FROM_DATA;
use crate::trainer::expect_spaces;

/// The policy for these environments, if it can act in them. The bounds of their observations may
/// differ from those that it was trained with, as they do between versions of Gymnasium. A policy that was
/// learned from data may have narrower actions too, since a log shows only those that were taken.
pub fn fit_policy(policy: &Policy, envs: &dyn VecEnv) -> Result<Policy> {
    let own = policy.preparer();
    let preparer = own.clone().with_bounds_of(envs.observation_layout()).unwrap_or(own.clone());
    let (actions, theirs) = (policy.action_layout(), envs.action_layout());
    let may_be_narrower =
        policy.origin().labels.contains_key(FROM_DATA) && actions.lies_within(theirs);
    expect_spaces(preparer.raw_layout(), if may_be_narrower { theirs } else { actions }, envs)?;
    Ok(Policy::new(policy.origin().clone(), preparer, policy.network().clone())?)
}

/// A policy at play in some environments, a step at a time. It learns nothing.
pub struct Play<'a> {
    envs: &'a mut dyn VecEnv,
    predictor: Predictor,
    /// This only checks and counts steps: the predictor prepares observations by itself.
    pipeline: Pipeline,
    actions: Batch,
    step: VecStep,
}

impl<'a> Play<'a> {
    /// Starts an episode in each environment. They never repeat those of training with the same seed.
    pub fn start(
        policy: &Policy,
        envs: &'a mut dyn VecEnv,
        seed: u64,
        deterministic: bool,
    ) -> Result<Self> {
        let policy = fit_policy(policy, envs)?;
        let n_envs = envs.n_envs();
        let seed = Rng::stream(seed, Stream::Evaluation, 0).next_u64();
        let mut predictor = Predictor::stochastic(&policy, n_envs, seed);
        predictor.set_deterministic(deterministic);
        let mut pipeline =
            Pipeline::new(envs.observation_layout(), n_envs, &Normalize::default(), 1)?;
        let mut step = VecStep::new(envs.observation_layout(), n_envs);
        envs.reset(seed, &mut step.obs)?;
        pipeline.start(&step.obs)?;
        Ok(Self {
            actions: Batch::new(envs.action_layout(), n_envs),
            envs,
            predictor,
            pipeline,
            step,
        })
    }

    /// Takes an action in each environment.
    pub fn step(&mut self) -> Result<()> {
        let Self { envs, predictor, pipeline, actions, step } = self;
        actions.copy_rows(0, predictor.predict_batch(&step.obs)?, 0..envs.n_envs());
        envs.step(actions, step)?;
        pipeline.advance(step)?;
        for env in (0..envs.n_envs()).filter(|&env| step.restarts(env)) {
            predictor.start_episode(env);
        }
        Ok(())
    }

    /// The environments.
    pub fn envs(&self) -> &dyn VecEnv {
        self.envs
    }

    /// The latest actions.
    pub fn actions(&self) -> &Batch {
        &self.actions
    }

    /// What followed them. Before the first, it holds only the first observations.
    pub fn latest_step(&self) -> &VecStep {
        &self.step
    }

    pub(crate) fn open_episode(&self, env: usize) -> Episode {
        self.pipeline.open_episode(env)
    }

    /// The episodes that the latest step finished.
    pub fn finished_episodes(&self) -> &[Episode] {
        self.pipeline.finished_episodes()
    }
}
