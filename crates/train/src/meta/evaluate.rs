//! Trials in which an agent adapts and learns nothing.

use tolman_buffers::View;
use tolman_env::{AFTER, BEFORE, Normalize, Pipeline, VecEnv, VecStep};
use tolman_policy::Policy;
use tolman_spaces::{Batch, Rng, Stream};

use super::Adapt;
use super::players::Players;
use crate::agent::SUCCESS;
use crate::trainer::expect_spaces;
use crate::{Agent, Error, Evaluation, Result, Scores, check};

/// What a [`Learner`](crate::Learner) that adapts lends for an evaluation.
#[derive(Clone, Copy)]
pub struct Adapter<'a> {
    pub(super) model: &'a dyn Adapt,
    /// That of training.
    pub(super) trial_length: Option<usize>,
}

impl Adapter<'_> {
    /// Plays as many trials as the evaluation has episodes, unless it `gives_up`. Returns the scores
    /// of their last episodes, and the policy that played the last of those.
    pub(crate) fn play(
        self,
        agent: &Agent,
        envs: &mut dyn VecEnv,
        evaluation: &Evaluation,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Option<(Scores, Policy)>> {
        let (n_envs, limit) = (envs.n_envs(), evaluation.step_limit(envs.has_time_limit()));
        check::count("episodes", evaluation.episodes as u64)?;
        let mut policy = agent.policy();
        let preparer = agent.pipeline().preparer();
        let layouts = [preparer.raw_layout(), preparer.layout(), agent.action_layout()];
        expect_spaces(layouts[0], layouts[2], envs)?;
        let reward = |reward: f32| agent.pipeline().normalize_reward(reward.into());
        let view = View::new(preparer, &reward);

        let seed = Rng::stream(evaluation.seed, Stream::Evaluation, 0).next_u64();
        let mut players = Players::new(policy.network(), layouts, n_envs, seed);
        (players.ends_greedily, players.trial_length) =
            (evaluation.deterministic, self.trial_length);
        let frames = preparer.frame_stack();
        let mut pipeline = Pipeline::new(layouts[0], n_envs, &Normalize::default(), frames)?;
        pipeline.set_frozen(true);
        pipeline.set_preparer(preparer)?;
        let (mut step, mut actions) =
            (VecStep::new(layouts[0], n_envs), Batch::new(layouts[2], n_envs));
        envs.reset(seed, &mut step.obs)?;
        pipeline.start(&step.obs)?;
        players.start(&step.obs)?;

        let mut wanted = evaluation.shares(n_envs);
        let mut is_first = vec![true; n_envs];
        let mut scores = Scores::empty();
        while scores.episodes.len() < evaluation.episodes {
            if gives_up() {
                return Ok(None);
            }
            players.act(self.model, view, pipeline.obs(), &mut actions)?;
            envs.step(&actions, &mut step)?;
            pipeline.advance(&step)?;
            if (0..n_envs).any(|env| pipeline.open_episode(env).length >= limit) {
                return Err(Error::Setting(format!(
                    "adapting needs whole episodes, and one has not ended in {limit} steps"
                )));
            }
            let ended = players.observe(self.model, &actions, &step)?;
            for episode in pipeline.finished_episodes() {
                let env = episode.env;
                let is_last = ended.iter().any(|(own, _)| *own == env);
                let phase = match std::mem::replace(&mut is_first[env], is_last) {
                    _ if wanted[env] == 0 => continue,
                    true => BEFORE,
                    false if is_last => AFTER,
                    false => continue,
                };
                let success = step.infos[env].iter().find(|(name, _)| *name == SUCCESS);
                let success = success.map(|(_, value)| value);
                scores.count(format!("{phase}reward"), episode.total_reward);
                success.iter().for_each(|&own| scores.count(format!("{phase}success_rate"), own));
                if is_last {
                    wanted[env] -= 1;
                    scores.episodes.push(*episode);
                    scores.successes.extend(success);
                    let network = players.network(env).clone();
                    policy = Policy::new(policy.origin().clone(), preparer.clone(), network)?;
                }
            }
        }
        Ok(Some((scores, policy)))
    }
}
