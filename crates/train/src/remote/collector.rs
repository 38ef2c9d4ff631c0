use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tolman_env::{Normalize, Pipeline, PipelineState, VecEnv, VecStep};
use tolman_policy::{Actor, ActorState, Head, Policy};
use tolman_spaces::{Batch, check_memory};

use super::Acted;
use super::messages::{Begin, Order, Segment};
use crate::learner::remember;
use crate::off_policy::Explorer;
use crate::trainer::expect_spaces;
use crate::{Error, Result};

/// A worker's side: it steps its environments with the policy that it is sent.
pub struct Collector {
    envs: Box<dyn VecEnv>,
    /// None before the first order, and after a failure.
    acting: Option<Acting>,
}

struct Acting {
    pipeline: Pipeline,
    actor: Actor,
    explorer: Explorer,
}

/// What a replacement needs to go on where a collector was.
#[derive(Serialize, Deserialize)]
struct Snapshot {
    envs: ByteBuf,
    pipeline: PipelineState,
    actor: ActorState,
    explorer: Explorer,
}

impl Collector {
    /// A collector for one worker's share of the environments. They must implement
    /// [`number_from`](VecEnv::number_from).
    pub fn new(envs: impl VecEnv + 'static) -> Self {
        Self { envs: Box::new(envs), acting: None }
    }

    /// Carries out an order of the learner's, and returns the reply to it.
    pub fn collect(&mut self, policy: &[u8], order: &[u8]) -> Result<Vec<u8>> {
        let policy = Policy::from_bytes(policy)?;
        let order = Order::from_bytes(order)?;
        self.expect_fit(&policy, &order)?;
        let layouts = [self.envs.observation_layout(), self.envs.action_layout()];
        let mut segment = Segment::new(order.ticket, layouts, order.envs.len());
        let mut acting = match (&order.begin, self.acting.take()) {
            (Some(begin), _) => self.begin(begin, &policy, &order, &mut segment.first_obs)?,
            (None, Some(acting)) => acting,
            (None, None) => {
                return Err(Error::Setting("this worker has no episodes to go on with".into()));
            }
        };
        acting.pipeline.set_preparer(policy.preparer())?;
        acting.actor.set_network(policy.network().clone())?;
        acting.actor.set_epsilon(order.epsilon);
        self.play(&mut acting, &order, &mut segment)?;

        if let Some(envs) = self.envs.save_state()? {
            segment.snapshot = tolman_store::encode_value(&Snapshot {
                envs: envs.into(),
                pipeline: acting.pipeline.state().clone(),
                actor: acting.actor.state().clone(),
                explorer: acting.explorer.clone(),
            })?;
        }
        self.acting = Some(acting);
        segment.to_bytes()
    }

    fn expect_fit(&self, policy: &Policy, order: &Order) -> Result<()> {
        let observations = policy.observation_layout();
        let actions = policy.action_layout();
        expect_spaces(observations, actions, &*self.envs)?;
        let own = self.envs.n_envs();
        let asked = order.envs.len();
        if own != asked {
            return Err(Error::Setting(format!("this worker has {own} environments, not {asked}")));
        }
        let row_bytes = observations.widths().size_in_bytes() + actions.widths().size_in_bytes();
        let bytes = order.steps as u128 * own as u128 * (row_bytes as u128 + 8);
        Ok(check_memory(bytes, &format!("a report of {} steps", order.steps))?)
    }

    fn begin(
        &mut self,
        begin: &Begin,
        policy: &Policy,
        order: &Order,
        first_obs: &mut Batch,
    ) -> Result<Acting> {
        let n_envs = order.envs.len();
        let frame_stack = policy.preparer().frame_stack();
        let mut pipeline = Pipeline::new(
            self.envs.observation_layout(),
            n_envs,
            &Normalize::default(),
            frame_stack,
        )?;
        // The learner sees every raw observation, and so keeps the statistics for all.
        pipeline.set_frozen(true);
        pipeline.set_preparer(policy.preparer())?;
        let mut actor = Actor::new(policy.network().clone(), n_envs, 0);
        self.envs.number_from(order.envs.start)?;

        let explorer = match begin {
            Begin::Anew(seed) => {
                first_obs.resize(n_envs);
                self.envs.reset(*seed, first_obs)?;
                pipeline.start(first_obs)?;
                actor.reseed_from(*seed, order.envs.start);
                Explorer::new(order.envs.clone(), *seed)
            }
            Begin::At(snapshot) => {
                let saved: Snapshot = tolman_store::decode_value(snapshot)?;
                if saved.explorer.n_envs() != n_envs {
                    return Err(Error::Setting("the saved state is another worker's".into()));
                }
                self.envs.load_state(&saved.envs)?;
                pipeline.restore(saved.pipeline)?;
                actor.set_state(saved.actor)?;
                saved.explorer
            }
        };
        Ok(Acting { pipeline, actor, explorer })
    }

    fn play(&mut self, acting: &mut Acting, order: &Order, segment: &mut Segment) -> Result<()> {
        let Acting { pipeline, actor, explorer } = acting;
        let n_envs = order.envs.len();
        let is_warming_up = order.exploration.is_warming_up;
        let noise = order.exploration.noise.as_ref();
        let actions = Batch::new(self.envs.action_layout(), n_envs);
        let mut acted = Acted { actions, samples: Vec::new(), log_probs: Vec::new() };
        let mut step = VecStep::new(self.envs.observation_layout(), n_envs);
        for _ in 0..order.steps {
            explorer.act(actor, pipeline, is_warming_up, noise, &mut acted.actions)?;
            if order.is_on_policy {
                actor.samples().clone_into(&mut acted.samples);
                acted.log_probs.splice(.., actor.log_probs());
            } else if order.exploration.reports_probabilities {
                acted.samples.splice(.., actor.probabilities());
            }
            self.envs.step(&acted.actions, &mut step)?;
            pipeline.advance(&step)?;
            remember(actor, &step);
            explorer.follow(&step);
            segment.push(&acted, &step);
        }
        if order.is_on_policy
            || matches!(actor.network().spec().head, Head::Sde { period: None, .. })
        {
            (0..n_envs).for_each(|env| actor.expire_noise(env));
        }
        Ok(())
    }
}
