//! Images, memory and keys for the critic alone, apart and together with masks and mixed actions.

use tolman_algos::{CriticMemory, Dqn, EncoderKind, Memory, Ppo};
use tolman_env::spaces::ACTION_MASK;
use tolman_env::{
    Batch, Env, EnvResult, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};
use tolman_policy::{CellKind, Policy};
use tolman_tasks::CueRecall;
use tolman_train::{Algorithm, Evaluation, ReplayKind, Settings, Trainer, evaluate};

use crate::resuming::assert_resumes_exactly;
use crate::{Rows, a2c, cart_poles, copies, dqn, learn, ppo, rainbow, sac, start, td3, unit_box};

/// A picture that is bright in its upper or lower half, or else dark.
fn paint(bright: Option<usize>, mut picture: ValueMut<'_>) -> EnvResult {
    let pixels = picture.get_mut::<u8>()?;
    for (half, pixels) in pixels.chunks_mut(pixels.len() / 2).enumerate() {
        pixels.fill(if bright == Some(half) { 255 } else { 0 });
    }
    Ok(())
}

/// Three steps. Only the first picture shows which of the choices 0 and 1 pays 1 on the last. Any
/// continuous action should match `number`. A choice that the mask forbids is an error.
#[derive(Clone, Default)]
pub struct Riddle {
    pub is_mixed: bool,
    /// The step, the cue, the forbidden choice and the number.
    state: (u8, usize, usize, f32),
}

impl Riddle {
    pub fn new(is_mixed: bool) -> Self {
        Self { is_mixed, ..Self::default() }
    }

    fn observe(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        let (step, cue, ..) = self.state;
        let forbidden = if step == 2 { 2 + rng.below(2) } else { rng.below(4) };
        self.state = (step, cue, forbidden, rng.uniform(-0.8, 0.8) as f32);
        paint((step == 0).then_some(cue), obs.field("picture")?)?;
        obs.field("number")?.set(&[self.state.3])?;
        Ok(obs
            .field(ACTION_MASK)?
            .set(&[0, 1, 2, 3].map(|choice| u8::from(choice != forbidden)))?)
    }
}

impl Env for Riddle {
    fn observation_space(&self) -> Space {
        let mask = (ACTION_MASK, Space::multi_binary(&[4]));
        Space::dict([mask, ("number", unit_box()), ("picture", Space::bytes(&[8, 9, 3]))])
    }

    fn action_space(&self) -> Space {
        let choice = Space::discrete(4);
        if self.is_mixed { Space::tuple([choice, unit_box()]) } else { choice }
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        (self.state.0, self.state.1) = (0, rng.below(2));
        self.observe(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let ((step, cue, forbidden, number), taken) = (self.state, action.planes());
        if taken.ints[0] == forbidden as i64 {
            return Err(format!("choice {forbidden} is forbidden").into());
        }
        let miss = taken.floats.first().map_or(0.0, |x| (x - number).powi(2));
        self.state.0 += 1;
        self.observe(rng, obs)?;
        let recalled = step == 2 && taken.ints[0] == cue as i64;
        Ok(Step::new(f64::from(recalled) - f64::from(miss)).terminated_if(step == 2))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.state)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.state = decode_state(state)?;
        Ok(())
    }
}

pub fn recurrent_ppo(kind: CellKind) -> Ppo {
    let mut ppo = ppo();
    (ppo.gamma, ppo.policy.memory, ppo.policy.features_dim) =
        (0.9, Some(Memory::new(kind, 24)), Some(8));
    ppo
}

pub fn recurrent(mut dqn: Dqn, kind: CellKind) -> Dqn {
    (dqn.gamma, dqn.batch_size, dqn.replay.sequence_length) = (0.9, 8, 4);
    (dqn.policy.memory, dqn.policy.features_dim) = (Some(Memory::new(kind, 24)), Some(8));
    dqn
}

/// The mean return of the policy after a trip through its file.
fn score(algorithm: &impl Algorithm, env: impl Env + Clone + 'static, steps: u64) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    learn(start(algorithm, copies(env.clone(), 4), steps)).policy().save(file.path()).unwrap();
    let policy = Policy::load(file.path()).unwrap();
    evaluate(&policy, &mut copies(env, 3), &Evaluation::new(300)).unwrap().mean_return()
}

#[test]
fn a_mask_memory_mixed_actions_and_an_image_learn_together() {
    // Without memory 0.5 is the most, and ignoring the number costs 0.64.
    for kind in [CellKind::Lstm, CellKind::Gru] {
        let score = score(&recurrent_ppo(kind), Riddle::new(true), 20_000);
        assert!(score > 0.85, "{kind:?} scored {score}");
    }
}

#[test]
fn a2c_and_dqn_remember_a_picture_under_a_mask() {
    let mut a2c = a2c();
    (a2c.gamma, a2c.policy) = (0.9, recurrent_ppo(CellKind::Gru).policy);
    let scores = [
        score(&a2c, Riddle::new(false), 20_000),
        score(&recurrent(dqn(), CellKind::Lstm), Riddle::new(false), 4000),
        score(&recurrent(rainbow(), CellKind::Gru), Riddle::new(false), 4000),
    ];
    assert!(scores.iter().all(|&score| score > 0.95), "{scores:?}");
}

#[test]
fn only_a_dqn_with_memory_recalls_a_cue() {
    let task = || CueRecall::new(2, 2);
    assert_eq!(score(&recurrent(dqn(), CellKind::Gru), task(), 6000), 1.0);
    assert!(score(&dqn(), task(), 6000) < 0.6);
}

#[test]
fn networks_with_images_and_memory_resume_exactly() {
    let (mixed, choices) = (|| copies(Riddle::new(true), 3), || copies(Riddle::new(false), 3));
    for critic in [CriticMemory::Own, CriticMemory::Shared, CriticMemory::None] {
        let mut ppo = recurrent_ppo(CellKind::Lstm);
        let memory = ppo.policy.memory.as_mut().unwrap();
        (memory.critic, memory.layers) = (critic, 2);
        ppo.policy.share_features_extractor = critic == CriticMemory::Shared;
        assert_resumes_exactly(&ppo, mixed, true);
    }
    let mut rainbow = recurrent(rainbow(), CellKind::Gru);
    (rainbow.policy.encoder, rainbow.replay.sequence_length) = (EncoderKind::Impala, 1);
    assert_resumes_exactly(&rainbow, choices, true);
    assert_resumes_exactly(&sac(), || copies(Aim::default(), 3), true);
    assert_resumes_exactly(&td3(), || copies(Aim::default(), 3), true);
}

#[test]
fn learning_sees_what_acting_saw() {
    // With no step taken, every ratio is 1 only if both ran the same networks from the same memory.
    for (encoder, kind) in
        [(EncoderKind::Impala, CellKind::Lstm), (EncoderKind::Flatten, CellKind::Gru)]
    {
        let mut ppo = recurrent_ppo(kind);
        (ppo.learning_rate, ppo.batch_size, ppo.policy.ortho_init) = (0.0.into(), 7, false);
        (ppo.policy.encoder, ppo.policy.memory.as_mut().unwrap().layers) = (encoder, 2);
        let rows = Rows::of(start(&ppo, copies(Riddle::new(true), 3), 300));
        assert!(rows.column("train/approx_kl").iter().all(|&kl| kl < 1e-12));
    }
}

/// One step. The picture shows whether to aim at 0.5 or −0.5, and `secret` is added to the reward.
#[derive(Clone, Default)]
pub struct Aim(usize, f32);

impl Env for Aim {
    fn observation_space(&self) -> Space {
        Space::dict([("picture", Space::bytes(&[1, 8, 8])), ("secret", unit_box())])
    }

    fn action_space(&self) -> Space {
        unit_box()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        *self = Self(rng.below(2), rng.uniform(-1.0, 1.0) as f32);
        paint(Some(self.0), obs.field("picture")?)?;
        Ok(obs.field("secret")?.set(&[self.1])?)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let reward = self.1 - (action.floats()?[0] - (self.0 as f32 - 0.5)).powi(2);
        self.reset(rng, obs).map(|()| Step::new(reward.into()).terminated_if(true))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.0, self.1))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.0, self.1) = decode_state(state)?;
        Ok(())
    }
}

fn assert_only_the_critic_reads_the_secret(algorithm: &impl Algorithm) {
    let trainer = learn(start(algorithm, copies(Aim::default(), 4), 12_000));
    let mut obs = Batch::new(trainer.agent().observation_layout(), 1);
    for half in [0, 1] {
        paint(Some(half), obs.row_mut(0).field("picture").unwrap()).unwrap();
        let [low, high] = [-0.5, 0.5].map(|secret| {
            obs.row_mut(0).field("secret").unwrap().set(&[secret]).unwrap();
            let action =
                trainer.policy().predictor().predict(obs.row(0)).unwrap().floats().unwrap()[0];
            (action, trainer.agent().predict_values(&obs).unwrap()[0])
        });
        assert_eq!(low.0, high.0);
        assert!(
            (low.0 - (half as f32 - 0.5)).abs() < 0.15,
            "{} aims at {}",
            algorithm.name(),
            low.0
        );
        assert!((high.1 - low.1 - 1.0).abs() < 0.15, "{}: {low:?} and {high:?}", algorithm.name());
    }
}

#[test]
fn a_critic_reads_keys_that_its_actor_does_not() {
    let (mut ppo, mut sac, mut td3) = (ppo(), sac(), td3());
    for (keys, features) in [
        (&mut ppo.policy.critic_only_keys, &mut ppo.policy.features_dim),
        (&mut sac.policy.critic_only_keys, &mut sac.policy.features_dim),
        (&mut td3.policy.critic_only_keys, &mut td3.policy.features_dim),
    ] {
        (*keys, *features) = (vec!["secret".into()], Some(32));
    }
    // An actor that outruns its critic saturates `tanh`, from where TD3's does not return.
    (td3.critic_learning_rate, td3.learning_rate) = (Some(td3.learning_rate), 2e-4.into());
    assert_only_the_critic_reads_the_secret(&ppo);
    assert_only_the_critic_reads_the_secret(&sac);
    assert_only_the_critic_reads_the_secret(&td3);
}

#[test]
fn networks_that_cannot_be_built_are_refused_by_name() {
    let refusal = |change: fn(&mut Ppo)| {
        let mut ppo = recurrent_ppo(CellKind::Lstm);
        change(&mut ppo);
        Trainer::new(&ppo, copies(Aim::default(), 1), &Settings::new(1)).unwrap_err().to_string()
    };
    type Case = (fn(&mut Ppo), &'static str);
    let cases: [Case; 9] = [
        (|ppo| ppo.policy.encoder = EncoderKind::Nature, "at least 36×36, but this one is 8×8"),
        (|ppo| ppo.policy.features_dim = Some(0), "features_dim is 0"),
        (|ppo| ppo.policy.features_dim = Some(usize::MAX), "features_dim is 1844"),
        (|ppo| ppo.policy.memory = Some(Memory::new(CellKind::Gru, 0)), "memory has size 0"),
        (
            |ppo| ppo.policy.memory = Some(Memory::new(CellKind::Gru, usize::MAX)),
            "memory has size 1844",
        ),
        (|ppo| ppo.policy.memory.as_mut().unwrap().layers = usize::MAX, "at most 64 layers"),
        (|ppo| ppo.policy.critic_only_keys = vec!["secre".into()], r#"has ["picture", "secret"]"#),
        (
            |ppo| ppo.policy.critic_only_keys = vec!["secret".into(), "picture".into()],
            "nothing to act on",
        ),
        (
            |ppo| {
                ppo.policy.critic_only_keys = vec!["secret".into()];
                ppo.policy.memory.as_mut().unwrap().critic = CriticMemory::Shared;
            },
            "memory.critic",
        ),
    ];
    for (change, words) in cases {
        assert!(refusal(change).contains(words), "{}", refusal(change));
    }

    let refusal = |change: fn(&mut Dqn)| {
        let mut dqn = recurrent(dqn(), CellKind::Lstm);
        change(&mut dqn);
        Trainer::new(&dqn, cart_poles(1), &Settings::new(1)).unwrap_err().to_string()
    };
    assert!(refusal(|dqn| dqn.policy.encoder = EncoderKind::Impala).contains("needs an image"));
    assert!(refusal(|dqn| dqn.replay.kind = ReplayKind::Hindsight).contains("with memory"));
    assert!(refusal(|dqn| dqn.replay.sequence_length = 0).contains("sequence_length is 0"));
    assert!(refusal(|dqn| dqn.replay.burn_in = usize::MAX).contains("burn_in"));

    // Also where they would have no effect.
    assert!(refusal(|dqn| dqn.policy.features_dim = Some(0)).contains("features_dim is 0"));
    let forgetful = refusal(|dqn| (dqn.policy.memory, dqn.replay.sequence_length) = (None, 0));
    assert!(forgetful.contains("sequence_length is 0"));
}

#[test]
fn a_learner_that_waits_for_an_episode_to_end_says_so() {
    let dqn = recurrent(dqn(), CellKind::Gru);
    let endless = || copies(Endless, 2);
    let mut trainer = start(&dqn, endless(), 1_000_000);
    (0..1999).for_each(|_| _ = trainer.step().unwrap());
    assert_eq!(trainer.agent().stall(), None);
    trainer.step().unwrap();
    assert!(trainer.agent().stall().unwrap().contains("none has ended in 2000 steps"));
    assert!(learn(start(&dqn, endless(), 100)).agent().stall().is_some());
    assert_eq!(learn(start(&dqn, cart_poles(1), 100)).agent().stall(), None);
}

/// Always shows 1 and pays 1, and never ends.
#[derive(Clone)]
struct Endless;

impl Env for Endless {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[1])
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set(&[1.0])?)
    }

    fn step(&mut self, _: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.reset(rng, obs).map(|()| Step::new(1.0))
    }
}

#[test]
fn memory_outlasts_a_change_of_n_steps() {
    let with_length = |n_steps| {
        let mut ppo = recurrent_ppo(CellKind::Lstm);
        (ppo.n_steps, ppo.learning_rate) = (n_steps, 0.0.into());
        ppo
    };
    // Both learn from steps 3 to 5: one after a change in mid-rollout, and one as its second round.
    let mut changed = start(&with_length(16), copies(Endless, 2), 12);
    (0..3).for_each(|_| _ = changed.step().unwrap());
    changed.agent_mut().reconfigure(&with_length(3), Default::default()).unwrap();
    let (changed, steady) =
        (Rows::of(changed), Rows::of(start(&with_length(3), copies(Endless, 2), 12)));
    for key in ["train/value_loss", "train/entropy_loss"] {
        let (own, right) = (changed.column(key)[0], steady.column(key)[1]);
        assert!((own - right).abs() < 1e-6, "{key} is {own}, not {right}");
    }
    assert!(changed.column("train/approx_kl")[0] < 1e-12);
}
