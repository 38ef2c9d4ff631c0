//! Workers in the tests' own process, which report in an order and die at times that a test sets.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use tolman::prelude::*;
use tolman::train::remote::{Collector, Event, Transport, WorkerSettings};

/// What a test can see of a cluster, and do to it.
#[derive(Default)]
pub struct Controls {
    /// These workers die in place of their next reply.
    pub doomed: Vec<usize>,
    /// The most orders that one worker has had open.
    pub most_open: usize,
    /// How many workers have been started.
    pub started: usize,
    /// How often the workers have had time for an order.
    pub ticks: usize,
}

struct Worker {
    collector: Collector,
    orders: VecDeque<(Vec<u8>, Vec<u8>)>,
}

pub struct Cluster {
    make: Box<dyn Fn(usize) -> Box<dyn VecEnv> + Send>,
    policy: Vec<u8>,
    workers: BTreeMap<usize, Worker>,
    /// Decides who has finished, if not everyone has.
    pace: Option<Rng>,
    /// How many calls of `receive` each of the first worker's orders takes.
    slowness: usize,
    controls: Arc<Mutex<Controls>>,
}

impl Cluster {
    /// `make` makes so many environments.
    pub fn new<V: VecEnv + 'static>(make: impl Fn(usize) -> V + Send + 'static) -> Self {
        Self {
            make: Box::new(move |n_envs| Box::new(make(n_envs))),
            policy: Vec::new(),
            workers: BTreeMap::new(),
            pace: None,
            slowness: 1,
            controls: Arc::default(),
        }
    }

    /// Workers are slow, and the later ones more so.
    pub fn uneven(self) -> Self {
        Self { pace: Some(Rng::new(7)), ..self }
    }

    /// The first worker takes so many times as long as the others.
    pub fn with_straggler(self, slowness: usize) -> Self {
        Self { slowness, ..self }
    }

    pub fn serve(self, trainer: &mut Trainer, settings: WorkerSettings) -> Arc<Mutex<Controls>> {
        let controls = self.controls.clone();
        trainer.collect_on(Box::new(self), settings).unwrap();
        controls
    }
}

impl Transport for Cluster {
    fn publish(&mut self, policy: &[u8]) -> EnvResult {
        self.policy = policy.to_vec();
        Ok(())
    }

    fn send(&mut self, worker: usize, envs: Range<usize>, order: &[u8]) -> EnvResult {
        let mut controls = self.controls.lock().unwrap();
        let worker = self.workers.entry(worker).or_insert_with(|| {
            controls.started += 1;
            Worker { collector: Collector::new((self.make)(envs.len())), orders: VecDeque::new() }
        });
        worker.orders.push_back((self.policy.clone(), order.to_vec()));
        controls.most_open = controls.most_open.max(worker.orders.len());
        Ok(())
    }

    fn receive(&mut self, wait: bool) -> EnvResult<Vec<Event>> {
        let (mut events, mut controls) = (Vec::new(), self.controls.lock().unwrap());
        // Beside a straggler, time passes only while the learner waits.
        if self.slowness > 1 && !wait {
            return Ok(events);
        }
        controls.ticks += 1;
        for (&index, worker) in &mut self.workers {
            if index == 0 && !controls.ticks.is_multiple_of(self.slowness) {
                continue;
            }
            if self.pace.as_mut().is_some_and(|pace| pace.below(4 + 8 * index) > 0) {
                continue;
            }
            let Some((policy, order)) = worker.orders.pop_front() else { continue };
            let reply = worker.collector.collect(&policy, &order)?;
            events.push(match controls.doomed.iter().position(|&doomed| doomed == index) {
                Some(position) => Event::Lost(controls.doomed.remove(position), "killed".into()),
                None => Event::Reply(index, reply),
            });
        }
        for event in &events {
            if let Event::Lost(index, _) = event {
                self.workers.remove(index);
            }
        }
        Ok(events)
    }
}
