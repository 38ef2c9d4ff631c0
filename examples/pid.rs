//! Goes from a PID controller's CSV log to a better policy: clones the log, then fine-tunes the clone
//! on the machine without a dip. Its arguments are the steps of fine-tuning, and a seed.

use std::fmt::Write;

use tolman::prelude::*;
use tolman::{Pretrained, RunFile};

const SECONDS: f64 = 0.05;
const EPISODE_STEPS: usize = 100;

/// What both runs say of the log, and of the networks.
const COMMON: &str = r#"
policy.net_arch = [64, 64]
[data]
path = "pid.csv"
observations = ["error", "speed", "integral"]
actions = ["force"]
reward = "reward"
episode = "trial"
"#;

/// A carriage with friction and an unknown load, which a weak motor must bring to a target.
#[derive(Default)]
struct Carriage {
    error: f64,
    speed: f64,
    integral: f64,
    load: f64,
}

impl Carriage {
    fn start(rng: &mut Rng) -> Self {
        Self { error: rng.uniform(-1.0, 1.0), load: rng.uniform(-0.2, 0.2), ..Self::default() }
    }

    /// Returns the reward.
    fn push(&mut self, force: f64, rng: &mut Rng) -> f64 {
        let friction = 0.5 * self.speed + 0.2 * (self.speed / 0.05).tanh();
        self.speed += SECONDS * (3.0 * (force + self.load) - friction + 0.2 * rng.normal());
        self.error -= SECONDS * self.speed;
        self.integral = (self.integral + SECONDS * self.error).clamp(-0.5, 0.5);
        -self.error.abs() - 0.01 * force * force
    }

    /// What the controller reads, and so all that a clone needs.
    fn readings(&self) -> [f32; 3] {
        [self.error, self.speed, self.integral].map(|x| x as f32)
    }
}

fn pid([error, speed, integral]: [f32; 3]) -> f32 {
    (3.0 * error + 1.0 * integral - 1.2 * speed).clamp(-1.0, 1.0)
}

impl Env for Carriage {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[3])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut) -> EnvResult {
        *self = Self::start(rng);
        Ok(obs.set(&self.readings())?)
    }

    fn step(&mut self, action: Value, rng: &mut Rng, mut obs: ValueMut) -> EnvResult<Step> {
        let reward = self.push(action.floats()?[0].into(), rng);
        obs.set(&self.readings())?;
        Ok(Step::new(reward))
    }
}

/// The mean return of a controller over 50 trials, and their log. A seed gives the same trials to all.
fn trials(seed: u64, mut control: impl FnMut([f32; 3]) -> f32) -> (f64, String) {
    let (rng, mut total) = (&mut Rng::new(seed), 0.0);
    let mut log = String::from("trial,error,speed,integral,force,reward\n");
    for trial in 0..50 {
        let mut carriage = Carriage::start(rng);
        for _ in 0..EPISODE_STEPS {
            let readings @ [error, speed, integral] = carriage.readings();
            let force = control(readings);
            let reward = carriage.push(force.into(), rng);
            total += reward;
            _ = writeln!(log, "{trial},{error},{speed},{integral},{force},{reward}");
        }
    }
    (total / 50.0, log)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let steps = tolman_examples::steps(30_000)?;
    let seed: u64 = std::env::args().nth(2).map_or(Ok(0), |text| text.parse())?;
    let machine =
        || SerialVecEnv::new(1, |_| TimeLimit::new(Carriage::default(), EPISODE_STEPS as u64));
    let score = |policy: Policy| {
        let mut predictor = policy.predictor();
        let mut act =
            |obs: [f32; 3]| predictor.predict_floats(&obs).ok()?.floats().ok().map(|all| all[0]);
        trials(!seed, |obs| act(obs).expect("the policy has the carriage's spaces")).0
    };

    std::fs::write("pid.csv", trials(seed, pid).1)?;
    println!("the controller scores {:.2}", trials(!seed, pid).0);

    // As `tolman train bc --data pid.csv` does. The machine only gives its spaces.
    let file = RunFile::parse(&format!("algo = 'bc'\nseed = {seed}\nsteps = 5000{COMMON}"))?;
    let mut cloning = file.resolve()?.trainer_in(machine()?)?;
    cloning.learn(&mut [])?;
    cloning.policy().save("clone.tolman")?;
    println!("its clone scores {:.2}", score(cloning.policy()));

    // As `tolman train sac ENV --init clone.tolman --data pid.csv` does.
    let clone = Pretrained::open("clone.tolman", None)?;
    let mut file =
        RunFile::parse(&format!("algo = 'sac'\nseed = {seed}\nsteps = {steps}{COMMON}"))?;
    clone.shape(&mut file)?;
    let mut tuning = file.resolve()?.trainer_in(machine()?)?;
    clone.give_to(tuning.agent_mut())?;
    let mut report = |trainer: &mut Trainer| {
        if trainer.agent().passed_multiple_of(1000) {
            println!("step {:>6}: {:.2}", trainer.agent().steps(), score(trainer.policy()));
        }
        Ok(Control::Continue)
    };
    tuning.learn(&mut [&mut report])?;
    Ok(tuning.policy().save("better.tolman")?)
}
