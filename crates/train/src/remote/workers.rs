//! The learner's side: who has been asked for what, and which steps are still to be handed on.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tolman_env::VecStep;
use tolman_policy::POLICY_FORMAT;
use tolman_spaces::{Batch, Layout, Rng, Stream};

use super::messages::{Begin, Order, Segment};
use super::{Acted, Event, Transport, WorkerSettings};
use crate::off_policy::Exploration;
use crate::{Agent, Error, Result};

/// A worker that dies this often without a report in between would do so for ever.
const MOST_LOSSES_IN_A_ROW: u32 = 5;

pub(crate) struct Workers {
    transport: Box<dyn Transport>,
    settings: WorkerSettings,
    /// Of observations and of actions.
    layouts: [Layout; 2],
    workers: Vec<Worker>,
    replaced: u64,
    acted: Acted,
}

struct Worker {
    envs: Range<usize>,
    /// Reports that have arrived. Nothing in one counts until it is handed to the agent.
    queue: VecDeque<Segment>,
    /// How many steps of the first have been handed on.
    taken: usize,
    /// The state after the latest report, if there is one that could be saved.
    snapshot: Vec<u8>,
    /// Whether the worker is where the latest order leaves it, so that the next can go on from there.
    is_running: bool,
    open_orders: usize,
    ticket: u64,
    losses_in_a_row: u32,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    workers: Vec<SavedWorker>,
    replaced: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedWorker {
    queue: Vec<ByteBuf>,
    taken: usize,
    snapshot: ByteBuf,
}

impl Worker {
    /// Gives up on the open orders. The next says where to begin.
    fn abandon(&mut self) {
        (self.is_running, self.open_orders, self.ticket) = (false, 0, self.ticket + 1);
    }
}

impl Workers {
    pub fn new(
        agent: &mut Agent,
        transport: Box<dyn Transport>,
        settings: WorkerSettings,
    ) -> Result<Self> {
        settings.check(agent.n_envs())?;
        // This refuses an algorithm that workers cannot act for.
        agent.rollout_steps_left()?;
        let worker = |index| Worker {
            envs: settings.envs_of(index, agent.n_envs()),
            queue: VecDeque::new(),
            taken: 0,
            snapshot: Vec::new(),
            is_running: false,
            open_orders: 0,
            ticket: 0,
            losses_in_a_row: 0,
        };
        let actions = Batch::new(agent.action_layout(), agent.n_envs());
        Ok(Self {
            transport,
            settings,
            layouts: [agent.observation_layout().clone(), agent.action_layout().clone()],
            workers: (0..settings.count).map(worker).collect(),
            replaced: 0,
            acted: Acted { actions, samples: Vec::new(), log_probs: Vec::new() },
        })
    }

    /// Does what acting and stepping the environments would: tells the agent of the next actions,
    /// and fills `step` with their outcome. Returns false instead after waiting a while in vain.
    pub fn step(&mut self, agent: &mut Agent, restarts: bool, step: &mut VecStep) -> Result<bool> {
        if restarts {
            for worker in &mut self.workers {
                worker.abandon();
                (worker.queue, worker.taken, worker.snapshot) = Default::default();
                worker.losses_in_a_row = 0;
            }
        }
        let steps = agent.steps();
        if !self.gather(agent).map_err(|cause| Error::during(steps, cause))? {
            return Ok(false);
        }
        self.start_episodes(agent, &mut step.obs)?;

        step.filler.fill(true);
        step.paused.fill(true);
        step.endings.fill(None);
        step.rewards.fill(0.0);
        step.infos.iter_mut().for_each(|info| info.clear());
        self.acted.samples.clear();
        self.acted.log_probs.clear();
        for worker in &mut self.workers {
            let Some(segment) = worker.queue.front() else { continue };
            segment.replay(worker.taken, worker.envs.start, &mut self.acted, step);
            worker.taken += 1;
            if worker.taken == segment.steps() {
                (_, worker.taken) = (worker.queue.pop_front(), 0);
            }
        }
        if self.replaced > 0 {
            agent.metrics_mut().record("workers/replaced", self.replaced);
        }
        agent.adopt(&self.acted).map(|()| true)
    }

    /// Keeps the workers busy until there is a step to hand on: from all of them on-policy, and
    /// from any off-policy. Returns false if the transport stops waiting first.
    fn gather(&mut self, agent: &mut Agent) -> Result<bool> {
        let rollout_steps = agent.rollout_steps_left()?;
        loop {
            self.send_orders(agent, rollout_steps)?;
            let waiting = self.workers.iter().filter(|worker| worker.queue.is_empty()).count();
            if waiting == 0 {
                return Ok(true);
            }
            let must_wait = rollout_steps.is_some() || waiting == self.workers.len();
            let events = self.transport.receive(must_wait).map_err(Error::Worker)?;
            let is_quiet = events.is_empty();
            events.into_iter().try_for_each(|event| self.take(event))?;
            if !must_wait || is_quiet {
                return Ok(!must_wait);
            }
        }
    }

    fn send_orders(&mut self, agent: &mut Agent, rollout_steps: Option<usize>) -> Result<()> {
        let depth = if rollout_steps.is_some() { 1 } else { self.settings.queue };
        let mut plan = None;
        for (index, worker) in self.workers.iter_mut().enumerate() {
            while worker.queue.len() + worker.open_orders < depth {
                let (exploration, epsilon) = match &plan {
                    Some(plan) => plan,
                    None => plan.insert(publish(agent, &mut *self.transport)?),
                };
                let mut exploration = exploration.clone();
                let greed = self.settings.greed_of(index);
                exploration.noise.iter_mut().for_each(|noise| noise.scale(2.0 - greed));
                let order = Order {
                    ticket: worker.ticket,
                    envs: worker.envs.clone(),
                    begin: (!worker.is_running).then(|| match &worker.snapshot[..] {
                        [] => Begin::Anew(restart_seed(agent, self.replaced)),
                        snapshot => Begin::At(snapshot.to_vec().into()),
                    }),
                    steps: rollout_steps.unwrap_or(self.settings.segment_steps),
                    is_on_policy: rollout_steps.is_some(),
                    exploration,
                    epsilon: epsilon.powf(greed as f32),
                };
                self.transport
                    .send(index, order.envs.clone(), &order.to_bytes()?)
                    .map_err(Error::Worker)?;
                (worker.is_running, worker.open_orders) = (true, worker.open_orders + 1);
            }
        }
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<()> {
        let (Event::Reply(index, _) | Event::Lost(index, _)) = event;
        let unknown = || Error::Setting(format!("there is no worker {index}"));
        let worker = self.workers.get_mut(index).ok_or_else(unknown)?;
        match event {
            Event::Reply(_, bytes) => {
                let mut segment =
                    Segment::from_bytes(&bytes, self.layouts.each_ref(), worker.envs.len())?;
                if segment.ticket == worker.ticket && worker.open_orders > 0 {
                    worker.snapshot = std::mem::take(&mut segment.snapshot);
                    (worker.open_orders, worker.losses_in_a_row) = (worker.open_orders - 1, 0);
                    // A checkpoint must not depend on how often the workers were restarted.
                    segment.ticket = 0;
                    worker.queue.push_back(segment);
                }
            }
            Event::Lost(_, reason) => {
                worker.abandon();
                (worker.losses_in_a_row, self.replaced) =
                    (worker.losses_in_a_row + 1, self.replaced + 1);
                if worker.losses_in_a_row >= MOST_LOSSES_IN_A_ROW {
                    let message = format!(
                        "worker {index} died {MOST_LOSSES_IN_A_ROW} times in a row: {reason}"
                    );
                    return Err(Error::Worker(message.into()));
                }
            }
        }
        Ok(())
    }

    /// Tells the agent of the environments whose next step is the first after a restart.
    fn start_episodes(&self, agent: &mut Agent, obs: &mut Batch) -> Result<()> {
        let mut envs = Vec::new();
        for worker in self.workers.iter().filter(|worker| worker.taken == 0) {
            if let Some(segment) = worker.queue.front().filter(|next| next.first_obs.rows() > 0) {
                obs.copy_rows(worker.envs.start, &segment.first_obs, 0..worker.envs.len());
                envs.extend(worker.envs.clone());
            }
        }
        if envs.is_empty() { Ok(()) } else { agent.start_some(obs, &envs) }
    }

    /// Whether any worker must start new episodes once its queue is used up.
    pub fn will_restart(&self) -> bool {
        self.workers.iter().any(|worker| !worker.is_running && worker.snapshot.is_empty())
    }

    pub fn save_state(&self) -> Result<Vec<u8>> {
        let save = |worker: &Worker| -> Result<_> {
            let queue = worker.queue.iter().map(|segment| Ok(segment.to_bytes()?.into()));
            let taken = worker.taken;
            let snapshot = worker.snapshot.clone().into();
            Ok(SavedWorker { queue: queue.collect::<Result<_>>()?, taken, snapshot })
        };
        let workers = self.workers.iter().map(save).collect::<Result<_>>()?;
        Ok(tolman_store::encode_value(&Saved { workers, replaced: self.replaced })?)
    }

    /// Returns whether the state was that of as many workers, and so could be taken.
    pub fn load_state(&mut self, state: &[u8]) -> Result<bool> {
        let Saved { workers, replaced } = tolman_store::decode_value(state)?;
        if workers.len() != self.workers.len() {
            return Ok(false);
        }
        self.replaced = replaced.min(1 << 62);
        for (worker, SavedWorker { queue, taken, snapshot }) in self.workers.iter_mut().zip(workers)
        {
            let read = |bytes: &ByteBuf| {
                Segment::from_bytes(bytes, self.layouts.each_ref(), worker.envs.len())
            };
            worker.queue = queue.iter().map(read).collect::<Result<_>>()?;
            if taken >= worker.queue.front().map_or(1, Segment::steps) {
                return Err(Error::Setting(
                    "the checkpoint's workers have taken steps that they lack".into(),
                ));
            }
            (worker.taken, worker.snapshot) = (taken, snapshot.into_vec());
        }
        Ok(true)
    }
}

/// Broadcasts the agent's policy, and returns how to explore with it and its ε.
fn publish(agent: &mut Agent, transport: &mut dyn Transport) -> Result<(Exploration, f32)> {
    let (policy, exploration) = agent.plan()?;
    let bytes = tolman_store::save_to_bytes(POLICY_FORMAT, |file| policy.write(file))?;
    transport.publish(&bytes).map_err(Error::Worker)?;
    Ok((exploration, policy.network().spec().head.epsilon()))
}

/// A replacement must not repeat its predecessor's episodes, even if no step was counted meanwhile.
fn restart_seed(agent: &Agent, replaced: u64) -> u64 {
    match replaced {
        0 => agent.restart_seed(),
        _ => Rng::stream(agent.restart_seed(), Stream::Restarts, replaced).next_u64(),
    }
}
