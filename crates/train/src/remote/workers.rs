//! The learner's side: who has been asked for what, and which steps are still to be handed on.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tolman_env::VecStep;
use tolman_policy::POLICY_FORMAT;
use tolman_spaces::{Batch, Layout, Rng, Stream};

use super::messages::{Begin, Order, Segment};
use super::{Acted, Event, Pace, Transport, WorkerSettings};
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
    /// The version of the weights: how often every report that was begun has been used up.
    version: u64,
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
    /// The version of the weights in each of the queue's reports, and then in each open order.
    versions: VecDeque<u64>,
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
    /// How many versions each report is behind.
    #[serde(default, skip_serializing_if = "is_all_zero")]
    lags: Vec<u64>,
}

fn is_all_zero(lags: &[u64]) -> bool {
    lags.iter().all(|&lag| lag == 0)
}

impl Worker {
    /// Gives up on the open orders. The next says where to begin.
    fn abandon(&mut self) {
        (self.is_running, self.ticket) = (false, self.ticket + 1);
        self.versions.truncate(self.queue.len());
    }

    /// How far its furthest report would be behind, if it took part in each rollout from this one on.
    fn greatest_lag(&self, version: u64) -> u64 {
        let lags = (version..).zip(&self.versions).map(|(used, sent)| used - sent);
        lags.max().unwrap_or(0)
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
        agent.pace()?;
        let worker = |index| Worker {
            envs: settings.envs_of(index, agent.n_envs()),
            queue: VecDeque::new(),
            taken: 0,
            snapshot: Vec::new(),
            is_running: false,
            versions: VecDeque::new(),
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
            version: 0,
            acted: Acted { actions, samples: Vec::new(), log_probs: Vec::new() },
        })
    }

    /// Does what acting and stepping the environments would: tells the agent of the next actions,
    /// and fills `step` with their outcome. Returns false instead after waiting a while in vain.
    pub fn step(&mut self, agent: &mut Agent, restarts: bool, step: &mut VecStep) -> Result<bool> {
        if restarts {
            for worker in &mut self.workers {
                (worker.queue, worker.taken, worker.snapshot) = Default::default();
                worker.abandon();
                worker.losses_in_a_row = 0;
            }
        }
        let steps = agent.steps();
        let pace = agent.pace()?;
        // A report that comes in the middle of a lagging rollout waits for the next.
        let is_closed = matches!(pace, Pace::Lagging { .. }) && self.is_in_mid_report();
        if !is_closed {
            if !self.gather(agent, pace).map_err(|cause| Error::during(steps, cause))? {
                return Ok(false);
            }
            self.start_episodes(agent, &mut step.obs)?;
            if let Pace::Lagging { .. } = pace {
                self.log_lags(agent);
            }
        }

        step.filler.fill(true);
        step.paused.fill(true);
        step.endings.fill(None);
        step.rewards.fill(0.0);
        step.infos.iter_mut().for_each(|info| info.clear());
        self.acted.samples.clear();
        self.acted.log_probs.clear();
        for worker in self.workers.iter_mut().filter(|worker| !is_closed || worker.taken > 0) {
            let Some(segment) = worker.queue.front() else { continue };
            segment.replay(worker.taken, worker.envs.start, &mut self.acted, step);
            worker.taken += 1;
            if worker.taken == segment.steps() {
                (_, _, worker.taken) = (worker.queue.pop_front(), worker.versions.pop_front(), 0);
            }
        }
        self.version += u64::from(!self.is_in_mid_report());
        if self.replaced > 0 {
            agent.metrics_mut().record("workers/replaced", self.replaced);
        }
        agent.adopt(&self.acted).map(|()| true)
    }

    fn is_in_mid_report(&self) -> bool {
        self.workers.iter().any(|worker| worker.taken > 0)
    }

    fn log_lags(&self, agent: &mut Agent) {
        let reported = self.workers.iter().filter(|worker| !worker.queue.is_empty());
        let lags = Vec::from_iter(reported.map(|worker| self.version - worker.versions[0]));
        let row = agent.metrics_mut();
        row.record("workers/reported", lags.len() as u64);
        row.record("workers/mean_lag", lags.iter().sum::<u64>() as f64 / lags.len() as f64);
        row.record("workers/max_lag", lags.into_iter().max().unwrap_or(0));
    }

    /// Keeps the workers busy until there is a step to hand on. Returns false if the transport stops
    /// waiting first.
    fn gather(&mut self, agent: &mut Agent, pace: Pace) -> Result<bool> {
        loop {
            self.send_orders(agent, pace)?;
            if self.workers.iter().all(|worker| !worker.queue.is_empty()) {
                return Ok(true);
            }
            let must_wait = !self.can_go_ahead(pace);
            let events = self.transport.receive(must_wait).map_err(Error::Worker)?;
            let is_quiet = events.is_empty();
            events.into_iter().try_for_each(|event| self.take(event))?;
            if !must_wait || is_quiet {
                return Ok(!must_wait);
            }
        }
    }

    /// Whether a step may be handed on although some workers have not reported.
    fn can_go_ahead(&self, pace: Pace) -> bool {
        let mut workers = self.workers.iter();
        match pace {
            Pace::Lockstep { .. } => false,
            Pace::Free => workers.any(|worker| !worker.queue.is_empty()),
            // A fuller rollout is worth waiting for until somebody is on their last order.
            Pace::Lagging { .. } => {
                let is_missed = |worker: &Worker| {
                    worker.queue.is_empty()
                        && worker.greatest_lag(self.version) >= self.settings.max_lag
                };
                let most_waiting = (self.depth(pace) - 1).max(1);
                workers.clone().any(|worker| worker.queue.len() >= most_waiting)
                    && !workers.any(is_missed)
            }
        }
    }

    /// How many reports and open orders each worker has together.
    fn depth(&self, pace: Pace) -> usize {
        match pace {
            Pace::Lockstep { .. } => 1,
            Pace::Lagging { .. } => {
                self.settings.max_lag.min(self.settings.queue as u64) as usize + 1
            }
            Pace::Free => self.settings.queue,
        }
    }

    fn send_orders(&mut self, agent: &mut Agent, pace: Pace) -> Result<()> {
        let depth = self.depth(pace);
        let mut plan = None;
        for (index, worker) in self.workers.iter_mut().enumerate() {
            while worker.versions.len() < depth {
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
                    steps: match pace {
                        Pace::Lockstep { steps } | Pace::Lagging { steps } => steps,
                        Pace::Free => self.settings.segment_steps,
                    },
                    is_on_policy: pace != Pace::Free,
                    exploration,
                    epsilon: epsilon.powf(greed as f32),
                };
                self.transport
                    .send(index, order.envs.clone(), &order.to_bytes()?)
                    .map_err(Error::Worker)?;
                worker.is_running = true;
                worker.versions.push_back(self.version);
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
                if segment.ticket == worker.ticket && worker.versions.len() > worker.queue.len() {
                    worker.snapshot = std::mem::take(&mut segment.snapshot);
                    worker.losses_in_a_row = 0;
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
            let versions = worker.versions.iter().take(worker.queue.len());
            let lags = versions.map(|sent| self.version - sent).collect();
            Ok(SavedWorker { queue: queue.collect::<Result<_>>()?, taken, snapshot, lags })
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
        self.version = workers.iter().flat_map(|own| &own.lags).fold(0, |most, &lag| lag.max(most));
        self.version = self.version.min(1 << 62);
        for (worker, saved) in self.workers.iter_mut().zip(workers) {
            let SavedWorker { queue, taken, snapshot, mut lags } = saved;
            lags.resize(queue.len(), 0);
            worker.versions = lags.iter().map(|&lag| self.version.saturating_sub(lag)).collect();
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
