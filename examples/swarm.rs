//! One policy for creatures that hatch and starve, in a game that owns its loop.
//!
//! Each creature walks along a line toward its own food, and decides only every few frames, at its
//! own pace. `Streams` turns their overlapping lives into the steps of one learner.

use tolman::prelude::*;

/// The most creatures alive at once. Each has a row.
const NESTS: usize = 16;
const STOMACH: u32 = 30;
const OLD_AGE: u32 = 200;

#[derive(Default)]
struct Creature {
    /// How far to the right its food lies.
    food: f32,
    speed: f32,
    hunger: u32,
    age: u32,
    /// The frames between its decisions.
    pace: u32,
}

impl Creature {
    fn hatch(rng: &mut Rng) -> Self {
        Self { food: new_food(rng), pace: 1 + rng.below(3) as u32, ..Self::default() }
    }

    fn decides(&self) -> bool {
        self.age.is_multiple_of(self.pace)
    }

    fn view(&self) -> [f32; 2] {
        [self.food, self.hunger as f32 / STOMACH as f32]
    }
}

fn new_food(rng: &mut Rng) -> f32 {
    rng.uniform(1.0, 2.0) as f32 * [-1.0, 1.0][rng.below(2)]
}

fn main() -> tolman::Result<()> {
    let settings = Settings::new(tolman_examples::steps(30_000)?).with_seed(0);
    let observations = Layout::new(&Space::unbounded(&[2]))?;
    let actions = Layout::new(&Space::discrete_from(-1, 3))?;
    let mut ppo = Ppo::default();
    ppo.n_steps = 128;
    let mut agent = Agent::new(&ppo, &observations, &actions, NESTS, &settings)?;
    let mut streams = Streams::new(&observations, NESTS);

    let mut rng = Rng::new(0);
    let mut nests: [Option<Creature>; NESTS] = Default::default();
    let mut lifetimes = Vec::new();
    while !agent.is_finished() {
        for (row, nest) in nests.iter_mut().enumerate() {
            if nest.is_none() && rng.unit() < 0.1 {
                *nest = Some(Creature::hatch(&mut rng));
            }
            if let Some(creature) = nest.as_ref().filter(|creature| creature.decides()) {
                streams.observation(row).set(&creature.view())?;
            }
        }
        let actions = streams.act(&mut agent)?;

        for (row, nest) in nests.iter_mut().enumerate() {
            let Some(creature) = nest else { continue };
            if creature.decides() {
                creature.speed = 0.15 * actions.row(row).discrete()? as f32;
            }
            creature.food -= creature.speed;
            (creature.hunger, creature.age) = (creature.hunger + 1, creature.age + 1);
            if creature.food.abs() < 0.2 {
                streams.reward(row, 1.0);
                (creature.food, creature.hunger) = (new_food(&mut rng), 0);
            }
            // Starving is the end of the task. Old age only cuts it off.
            let ending = Ending::from_flags(creature.hunger == STOMACH, creature.age == OLD_AGE);
            if let Some(ending) = ending {
                if let Some(mut last) = streams.end(row, ending) {
                    last.set(&creature.view())?;
                }
                lifetimes.push(creature.age);
                *nest = None;
            }
        }
    }

    let count = lifetimes.len().min(30);
    for (which, some) in
        [("first", &lifetimes[..count]), ("last", &lifetimes[lifetimes.len() - count..])]
    {
        let mean = some.iter().sum::<u32>() as f64 / count as f64;
        println!("the {which} {count} creatures lived for {mean:.0} frames");
    }
    Ok(())
}
