use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_buffers::Rollout;
use tolman_env::{Normalize, Pipeline, PipelineState, VecStep};
use tolman_log::Metrics;
use tolman_policy::{Network, NetworkSpec, Visitor};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};
use tolman_train::{Clock, DeviceKind, Interrupt, Learned, Learner, OnPolicy, Result, Setup};

use super::shape::reading;
use super::{Embedded, Rule, Shape};

/// Gives each episode its draw, and runs the on-policy loop on [extended](Shape) observations. Its
/// policy takes each task's mean latent.
pub(super) struct LatentEpisodes {
    inner: OnPolicy<Embedded, Rule>,
    shape: Shape,
    pipeline: Pipeline,
    step: VecStep,
    /// Those of each environment's episode, one after another.
    draws: Vec<f32>,
    rng: Rng,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    pipeline: PipelineState,
    draws: Vec<f32>,
    rng: Rng,
}

impl LatentEpisodes {
    pub fn new(
        on_loop: impl FnOnce(&Setup<'_>) -> Result<OnPolicy<Embedded, Rule>>,
        shape: Shape,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let layout = shape.layout()?;
        let n_envs = setup.n_envs;
        let mut inner_setup = *setup;
        let pipeline = Pipeline::new(&layout, n_envs, &Normalize::default(), 1)?;
        inner_setup.observations = pipeline.preparer();
        Ok(Self {
            inner: on_loop(&inner_setup)?,
            step: VecStep::new(&layout, n_envs),
            draws: vec![0.0; n_envs * shape.latent],
            rng: Rng::stream(setup.seed, Stream::Exploration, 0),
            pipeline,
            shape,
        })
    }

    fn network_spec(&self) -> NetworkSpec {
        let width = self.shape.state + self.shape.task_columns.len();
        reading(self.inner.network().spec().clone(), width)
            .expect("it is a part of the network that acts")
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        let acting = self.inner.network();
        let shape = &self.shape;
        let all = acting.weights();
        let outputs = acting.spec().graph.steps()[1].shape.width();
        let rows = |rows: Range<usize>| &all[rows.start * outputs..rows.end * outputs];
        let start = shape.task_columns.start;
        let older_tasks = shape.task_columns.len() - shape.tasks;

        weights.extend_from_slice(rows(0..start));
        weights.resize(weights.len() + older_tasks * outputs, 0.0);
        weights.extend_from_slice(rows(shape.state..shape.state + shape.tasks));
        weights.extend_from_slice(rows(start..shape.state));
        weights.extend_from_slice(&all[shape.width() * outputs..]);
    }

    /// Extends an environment's observation, with a new draw if it `starts` an episode.
    fn take_obs(&mut self, prepared: &Batch, env: usize, starts: bool) {
        let draw = &mut self.draws[env * self.shape.latent..][..self.shape.latent];
        if starts {
            draw.fill_with(|| self.rng.normal() as f32);
        }
        self.shape.extend(prepared, env, draw, &mut self.step.obs);
    }
}

impl Learner for LatentEpisodes {
    fn start(&mut self, raw_obs: &Batch, pipeline: &Pipeline) -> Result<()> {
        let mut started = pipeline.clone();
        started.start(raw_obs)?;
        (0..started.n_envs()).for_each(|env| self.take_obs(started.obs(), env, true));
        self.inner.start(&self.step.obs, &self.pipeline)?;
        Ok(self.pipeline.start(&self.step.obs)?)
    }

    fn act(&mut self, _: &Pipeline, clock: &Clock, actions: &mut Batch) -> Result<()> {
        self.inner.act(&self.pipeline, clock, actions)
    }

    fn observe(
        &mut self,
        step: &VecStep,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        for env in 0..pipeline.n_envs() {
            let has_ended = step.ending(env).is_some();
            if has_ended {
                let draw = &self.draws[env * self.shape.latent..][..self.shape.latent];
                self.shape.extend(pipeline.final_obs(), env, draw, &mut self.step.final_obs);
            }
            self.take_obs(pipeline.obs(), env, has_ended);
            self.step.rewards[env] = pipeline.rewards()[env].into();
        }
        self.step.endings.clone_from(&step.endings);
        self.step.filler.clone_from(&step.filler);
        self.pipeline.advance(&self.step)?;
        self.inner.observe(&self.step, &self.pipeline, clock, metrics, interrupt)
    }

    fn owes_update(&self) -> bool {
        self.inner.owes_update()
    }

    fn catch_up(
        &mut self,
        _: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        self.inner.catch_up(&self.pipeline, clock, metrics, interrupt)
    }

    fn hold_updates(&mut self, holds: bool) {
        self.inner.hold_updates(holds);
    }

    fn rollout_mut(&mut self, _: &Pipeline, evaluates: bool) -> Result<Option<&mut Rollout>> {
        self.inner.rollout_mut(&self.pipeline, evaluates)
    }

    fn is_between_rounds(&self) -> bool {
        self.inner.is_between_rounds()
    }

    fn finished_rollout(&self) -> Option<&Rollout> {
        self.inner.finished_rollout()
    }

    fn network(&self) -> Arc<Network> {
        let acting = self.inner.network();
        let mut weights = Vec::new();
        self.actor_weights(&mut weights);
        let network = Network::new(self.network_spec(), acting.distribution().layout(), &weights);
        Arc::new(network.expect("it is a part of the network that acts"))
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let preparer = self.pipeline.preparer();
        let mut extended = Batch::new(preparer.raw_layout(), prepared.rows());
        let no_draw = vec![0.0; self.shape.latent];
        (0..prepared.rows())
            .for_each(|row| self.shape.extend(prepared, row, &no_draw, &mut extended));
        // An observation that is not finite has no value.
        if let Ok(extended) = preparer.prepare(&[extended]) {
            self.inner.values(&extended, values);
        }
    }

    fn device(&self) -> DeviceKind {
        self.inner.device()
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.inner.visit_weights(visit)
    }

    fn reseed(&mut self, seed: u64) {
        self.inner.reseed(seed);
        self.rng = Rng::stream(seed, Stream::Exploration, 0);
    }

    fn write(&mut self, file: &mut Writer<'_>) -> Result<()> {
        let pipeline = self.pipeline.state().clone();
        let draws = self.draws.clone();
        file.value("latents", &Saved { pipeline, draws, rng: self.rng.clone() })?;
        self.inner.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let Saved { pipeline, draws, rng } = file.value("latents")?;
        self.pipeline.restore(pipeline).map_err(|error| file.damaged(error))?;
        // With another number of environments, every episode starts anew.
        if draws.len() == self.draws.len() {
            self.draws = draws;
        }
        self.rng = rng;
        self.inner.read(file)
    }
}
