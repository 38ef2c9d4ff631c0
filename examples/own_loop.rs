//! Learns inside a game that owns its loop: no `Env`, only `act` and `observe`.
//!
//! A ball falls down one of five lanes, and a paddle must be under it when it lands.

use tolman::prelude::*;

struct Game {
    lane: f32,
    height: f32,
    paddle: f32,
}

impl Game {
    fn new(rng: &mut Rng) -> Self {
        Self { lane: rng.integer(-2, 2) as f32, height: 4.0, paddle: 0.0 }
    }

    fn view(&self) -> [f32; 3] {
        [self.lane, self.height, self.paddle]
    }
}

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(20_000)?;
    let observations = Layout::new(&Space::unbounded(&[3]))?;
    let actions = Layout::new(&Space::discrete_from(-1, 3))?;
    let mut ppo = Ppo::default();
    ppo.n_steps = 512;
    let mut agent =
        Agent::new(&ppo, &observations, &actions, 1, &Settings::new(steps).with_seed(0))?;

    let mut rng = Rng::new(0);
    let (mut game, mut step) = (Game::new(&mut rng), agent.new_step());
    step.obs.row_mut(0).set(&game.view())?;
    agent.start(&step.obs)?;

    while !agent.is_finished() {
        game.paddle += agent.act()?.row(0).discrete()? as f32;
        game.height -= 1.0;

        let landed = game.height == 0.0;
        step.rewards[0] = f64::from(landed && game.paddle == game.lane);
        step.endings[0] = landed.then_some(Ending::Terminated);
        if landed {
            step.final_obs.row_mut(0).set(&game.view())?;
            game = Game::new(&mut rng);
        }
        step.obs.row_mut(0).set(&game.view())?;
        agent.observe(&step)?;

        if agent.passed_multiple_of(4_000) {
            let caught = 100.0 * agent.recent_return().unwrap_or(0.0);
            println!("after {:>5} frames it catches {caught:.0}%", agent.steps());
        }
    }
    Ok(())
}
