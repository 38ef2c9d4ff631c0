//! Tasks by name. To add one, add a row to `TASKS`.

use tolman_env::{Env, Rl2, TaskFamily, TimeLimit, Trials};

use crate::bandits::ARMS;
use crate::options::TaskOption;
use crate::point_navigation::ANGLE;
use crate::{
    Acrobot, Bandits, BitFlipping, CartPole, ConnectFour, CueRecall, Error, MiniBreakout,
    MountainCar, MountainCarContinuous, NoVelocity, Pendulum, PointNavigation, PointReach,
    SparseMaze, point_goals,
};

const MAX_EPISODE_STEPS: TaskOption = TaskOption::count("max_episode_steps");
const SUTTON_BARTO_REWARD: TaskOption = TaskOption::flag("sutton_barto_reward");
const GRAVITY: TaskOption = TaskOption::real("g");
const GOAL_VELOCITY: TaskOption = TaskOption::real("goal_velocity");
const N_BITS: TaskOption = TaskOption {
    name: "n_bits",
    allowed: "a whole number from 1 to 1024",
    allows: |x| (1.0..=1024.0).contains(&x) && x.fract() == 0.0,
};
const OPPONENT_SKILL: TaskOption = TaskOption::chance("opponent_skill");
const STICKY_ACTION_PROB: TaskOption = TaskOption::chance("sticky_action_prob");
const CUES: TaskOption = TaskOption {
    name: "cues",
    allowed: "a whole number from 2 to 1024",
    allows: |x| (2.0..=1024.0).contains(&x) && x.fract() == 0.0,
};
const DELAY: TaskOption = TaskOption {
    name: "delay",
    allowed: "a whole number from 0 to 1000000",
    allows: |x| (0.0..=1e6).contains(&x) && x.fract() == 0.0,
};
const TASK: TaskOption = TaskOption {
    name: "task",
    allowed: "a whole number from 0 to 3",
    allows: |x| (0.0..=3.0).contains(&x) && x.fract() == 0.0,
};
const EPISODES: TaskOption = TaskOption {
    name: "episodes",
    allowed: "a whole number from 1 to 1000000",
    allows: |x| (1.0..=1e6).contains(&x) && x.fract() == 0.0,
};
const RL2: TaskOption = TaskOption::flag("rl2");

const CHECKED: &str = "the option was checked";

type Maker<T> = fn(&[(&str, f64)]) -> Box<T>;

/// Makes a task from options that have been checked.
enum Build {
    Single(Maker<dyn Env>),
    /// Played in trials, of this many episodes by default. Its options include `EPISODES` and `RL2`.
    Family(usize, Maker<dyn TaskFamily>),
}

struct Task {
    name: &'static str,
    time_limit: fn(&[(&str, f64)]) -> u64,
    /// Besides `MAX_EPISODE_STEPS`, which every task takes.
    options: &'static [TaskOption],
    build: Build,
}

const TASKS: &[Task] = &[
    Task {
        name: "CartPole-v1",
        time_limit: |_| 500,
        options: &[SUTTON_BARTO_REWARD],
        build: Build::Single(|given| Box::new(cart_pole(given))),
    },
    Task {
        name: "Pendulum-v1",
        time_limit: |_| 200,
        options: &[GRAVITY],
        build: Build::Single(|given| Box::new(pendulum(given))),
    },
    Task {
        name: "Acrobot-v1",
        time_limit: |_| 500,
        options: &[],
        build: Build::Single(|_| Box::new(Acrobot::default())),
    },
    Task {
        name: "MountainCar-v0",
        time_limit: |_| 200,
        options: &[GOAL_VELOCITY],
        build: Build::Single(|given| {
            Box::new(GOAL_VELOCITY.find(given).map(MountainCar::new).unwrap_or_default())
        }),
    },
    Task {
        name: "MountainCarContinuous-v0",
        time_limit: |_| 999,
        options: &[GOAL_VELOCITY],
        build: Build::Single(|given| {
            Box::new(GOAL_VELOCITY.find(given).map(MountainCarContinuous::new).unwrap_or_default())
        }),
    },
    Task {
        name: "BitFlipping-v0",
        time_limit: |given| n_bits(given) as u64,
        options: &[N_BITS],
        build: Build::Single(|given| Box::new(BitFlipping::new(n_bits(given)))),
    },
    Task {
        name: "PointReach-v0",
        time_limit: |_| 50,
        options: &[],
        build: Build::Single(|_| Box::new(PointReach::default())),
    },
    Task {
        name: "ConnectFour-v0",
        time_limit: |_| 21,
        options: &[OPPONENT_SKILL],
        build: Build::Single(|given| {
            Box::new(ConnectFour::new(OPPONENT_SKILL.find(given).unwrap_or(0.0)))
        }),
    },
    Task {
        name: "MiniBreakout-v0",
        time_limit: |_| 1000,
        options: &[STICKY_ACTION_PROB],
        build: Build::Single(|given| {
            Box::new(MiniBreakout::new(STICKY_ACTION_PROB.find(given).unwrap_or(0.1)))
        }),
    },
    Task {
        name: "CartPoleNoVel-v1",
        time_limit: |_| 500,
        options: &[SUTTON_BARTO_REWARD],
        build: Build::Single(|given| Box::new(NoVelocity::from(cart_pole(given)))),
    },
    Task {
        name: "PendulumNoVel-v1",
        time_limit: |_| 200,
        options: &[GRAVITY],
        build: Build::Single(|given| Box::new(NoVelocity::from(pendulum(given)))),
    },
    Task {
        name: "CueRecall-v0",
        time_limit: |given| u64::from(delay(given)) + 2,
        options: &[CUES, DELAY],
        build: Build::Single(|given| {
            Box::new(CueRecall::new(CUES.find(given).map_or(4, |cues| cues as usize), delay(given)))
        }),
    },
    Task {
        name: "PointGoals-v0",
        time_limit: |_| 30,
        options: &[TASK],
        build: Build::Single(|given| {
            Box::new(match TASK.find(given) {
                Some(task) => point_goals().only(task as usize).expect(CHECKED),
                None => point_goals(),
            })
        }),
    },
    Task {
        name: "Bandits-v0",
        time_limit: |_| 1,
        options: &[ARMS, EPISODES, RL2],
        build: Build::Family(100, |given| {
            Box::new(Bandits::new(ARMS.find(given).map_or(5, |arms| arms as usize)).expect(CHECKED))
        }),
    },
    Task {
        name: "PointNavigation-v0",
        time_limit: |_| 20,
        options: &[ANGLE, EPISODES, RL2],
        build: Build::Family(3, |given| {
            let pinned = ANGLE.find(given).map(PointNavigation::pinned);
            Box::new(pinned.transpose().expect(CHECKED).unwrap_or_default())
        }),
    },
    Task {
        name: "SparseMaze-v0",
        time_limit: |_| 100,
        options: &[],
        build: Build::Single(|_| Box::new(SparseMaze::default())),
    },
];

fn cart_pole(given: &[(&str, f64)]) -> CartPole {
    CartPole::new(SUTTON_BARTO_REWARD.find(given) == Some(1.0))
}

fn pendulum(given: &[(&str, f64)]) -> Pendulum {
    GRAVITY.find(given).map(Pendulum::new).unwrap_or_default()
}

fn delay(given: &[(&str, f64)]) -> u32 {
    DELAY.find(given).map_or(8, |steps| steps as u32)
}

fn n_bits(given: &[(&str, f64)]) -> usize {
    N_BITS.find(given).map_or(15, |bits| bits as usize)
}

/// The names that [`make`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    TASKS.iter().map(|task| task.name)
}

/// Makes a task by its name, with its time limit. A family's limit is on each episode of a trial.
///
/// The options are named as Gymnasium's keyword arguments, with booleans as 0 and 1; the [crate's
/// docs](crate) list them. Of two with one name, the later counts.
pub fn make(name: &str, options: &[(&str, f64)]) -> Result<Box<dyn Env>, Error> {
    let task = (TASKS.iter().find(|task| task.name == name))
        .ok_or_else(|| Error::UnknownTask { name: name.into(), known: names().collect() })?;
    options.iter().try_for_each(|&(name, value)| task.check_option(name, value))?;
    let limit =
        MAX_EPISODE_STEPS.find(options).map_or((task.time_limit)(options), |steps| steps as u64);
    Ok(match task.build {
        Build::Single(build) => Box::new(TimeLimit::new(build(options), limit)),
        Build::Family(episodes, build) => {
            let episodes = EPISODES.find(options).map_or(episodes, |count| count as usize);
            let trials =
                Trials::new(TimeLimit::new(build(options), limit), episodes).expect(CHECKED);
            if RL2.find(options) == Some(1.0) {
                Box::new(Rl2::new(trials).expect("no family observes the keys that it adds"))
            } else {
                Box::new(trials)
            }
        }
    })
}

impl Task {
    fn check_option(&self, name: &str, value: f64) -> Result<(), Error> {
        let task = self.name;
        let known = [&MAX_EPISODE_STEPS].into_iter().chain(self.options);
        match known.clone().find(|option| option.name == name) {
            Some(option) => option.check(task, value),
            None => {
                let known = known.map(|option| option.name).collect();
                Err(Error::UnknownOption { task, name: name.into(), known })
            }
        }
    }
}
