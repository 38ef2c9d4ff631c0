//! The updates that are timed and counted. `devices.py` has their twins in PyTorch.

use tolman::prelude::*;

use crate::{Result, has_word};

const NAMES: [&str; 6] = ["narrow", "wide", "nature", "impala", "lstm", "sac"];

/// Those that the arguments name, or else all.
pub fn chosen() -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().filter(|name| has_word(name) || !NAMES.into_iter().any(has_word))
}

/// An agent that is fed noise.
pub struct Case {
    pub agent: Agent,
    step: tolman::env::VecStep,
    rng: Rng,
}

impl Case {
    /// If it is `small`, a minibatch has a sixteenth of its rows, which suits a software driver.
    pub fn new(name: &str, device: DeviceKind, small: bool) -> Result<Self> {
        let mut settings = Settings::new(u64::MAX).with_seed(0);
        settings.device = device;
        let numbers = |size| Space::uniform_box(&[size], -1.0, 1.0);
        let frames = Space::bytes(&[4, 84, 84]);
        let (observations, widths, n_steps, n_envs) = match name {
            // These are HalfCheetah's sizes.
            "sac" => {
                let [observations, actions] = [17, 6].map(|size| Layout::new(&numbers(size)));
                return Self::of(Agent::new(
                    &Sac::default(),
                    &observations?,
                    &actions?,
                    1,
                    &settings,
                )?);
            }
            "narrow" => (numbers(64), &[256, 256][..], 4, 64),
            "wide" => (numbers(256), &[1024, 1024][..], 16, 64),
            "lstm" => (numbers(64), &[64][..], 32, 32),
            _ => (frames, &[][..], 4, 64),
        };
        let n_envs = if small { n_envs / 16 } else { n_envs };
        let mut ppo = if name == "lstm" { Ppo::recurrent() } else { Ppo::default() };
        (ppo.n_steps, ppo.batch_size, ppo.n_epochs) = (n_steps, n_steps * n_envs, 10);
        ppo.policy.net_arch = NetArch::separate(widths);
        if name == "impala" {
            ppo.policy.encoder = EncoderKind::Impala;
        }
        let [observations, actions] =
            [observations, Space::discrete(6)].map(|own| Layout::new(&own));
        Self::of(Agent::new(&ppo, &observations?, &actions?, n_envs, &settings)?)
    }

    fn of(mut agent: Agent) -> Result<Self> {
        let step = agent.new_step();
        agent.start(&step.obs)?;
        Ok(Self { agent, step, rng: Rng::new(0) })
    }

    /// Steps until a round of updates is through. Returns what `measure` made of that round, and
    /// its minibatches. A round includes valuing the rollout and bringing the new weights back.
    pub fn round<T>(&mut self, measure: impl Fn(&mut dyn FnMut()) -> T) -> Result<(T, u64)> {
        let Self { agent, step, rng } = self;
        let before = agent.clock().updates;
        loop {
            agent.act()?;
            (0..step.rewards.len()).for_each(|env| step.obs.row_mut(env).sample(rng));
            step.rewards.fill_with(|| rng.unit());
            let mut outcome = Ok(());
            let measured = measure(&mut || outcome = agent.observe(step));
            outcome?;
            if let minibatches @ 1.. = agent.clock().updates - before {
                return Ok((measured, minibatches));
            }
        }
    }
}
