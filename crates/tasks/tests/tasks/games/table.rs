use tolman_env::spaces::ACTION_MASK;
use tolman_env::{Actions, Batch, Ending, EnvResult, Layout, MultiAgentEnv, Outcomes, Rng, Script};
use tolman_tasks::make_game;

/// A game with all that playing it needs.
pub struct Table {
    pub game: Box<dyn MultiAgentEnv>,
    obs_layout: Layout,
    actions: Actions,
    rng: Rng,
}

impl Table {
    pub fn new(name: &str) -> Self {
        let game = make_game(name, &[]).unwrap();
        let spec = game.agents().remove(0);
        let obs_layout = Layout::new(&spec.observation_space).unwrap();
        let actions = Actions::new([&Layout::new(&spec.action_space).unwrap(); 2]);
        Self { game, obs_layout, actions, rng: Rng::new(0) }
    }

    pub fn reset(&mut self) {
        self.game.reset(&mut self.rng).unwrap();
    }

    /// Plays these moves in a new game, and returns the last one's rewards.
    pub fn replay(&mut self, moves: &[i64]) -> [f64; 2] {
        self.reset();
        moves.iter().fold([0.0; 2], |_, &choice| self.play(choice))
    }

    pub fn mover(&self) -> Option<usize> {
        (0..2).find(|&agent| self.game.acts(agent))
    }

    pub fn obs(&self, agent: usize) -> Batch {
        let mut obs = Batch::new(&self.obs_layout, 1);
        self.game.observe(agent, obs.row_mut(0)).unwrap();
        obs
    }

    /// An observation as digits. In the board games, the mask comes first.
    pub fn seen(&self, agent: usize) -> String {
        self.obs(agent).row(0).flatten().unwrap().iter().map(f32::to_string).collect()
    }

    pub fn text(&self, agent: usize) -> String {
        self.game.text(agent).unwrap().unwrap()
    }

    pub fn state(&self) -> Vec<u8> {
        self.game.save_state().unwrap().unwrap()
    }

    pub fn load(&mut self, state: &[u8]) {
        self.game.load_state(state).unwrap();
    }

    pub fn legal_moves(&self) -> Vec<i64> {
        let Some(obs) = self.mover().map(|agent| self.obs(agent)) else { return vec![] };
        let mask =
            obs.row(0).field(ACTION_MASK).map_or(&[1, 1][..], |mask| mask.get::<u8>().unwrap());
        (0..).zip(mask).filter(|&(_, &open)| open == 1).map(|(choice, _)| choice).collect()
    }

    pub fn try_play(&mut self, choice: i64) -> EnvResult<[f64; 2]> {
        self.actions.of_mut(self.mover().unwrap_or(0))?.set_discrete(choice)?;
        let mut outcomes = Outcomes::new(2);
        self.game.step(&self.actions, &mut self.rng, &mut outcomes)?;
        assert_eq!(outcomes.endings(), [self.mover().is_none().then_some(Ending::Terminated); 2]);
        Ok(outcomes.rewards().try_into()?)
    }

    pub fn play(&mut self, choice: i64) -> [f64; 2] {
        self.try_play(choice).unwrap()
    }

    pub fn ask(&mut self, script: &dyn Script, obs: &Batch) -> EnvResult<i64> {
        script.act(obs.row(0), &mut self.rng, self.actions.of_mut(0)?)?;
        Ok(self.actions.of(0)?.discrete()?)
    }

    /// A script's move, or else a random legal one.
    pub fn choose(&mut self, script: Option<&str>) -> i64 {
        let Some(name) = script else {
            let moves = self.legal_moves();
            return moves[self.rng.below(moves.len())];
        };
        self.ask(&*self.game.script(name).unwrap(), &self.obs(self.mover().unwrap())).unwrap()
    }

    /// The different moves that a script makes here, in order.
    pub fn choices(&mut self, script: &str, tries: usize) -> Vec<i64> {
        let mut choices: Vec<_> = (0..tries).map(|_| self.choose(Some(script))).collect();
        choices.sort_unstable();
        choices.dedup();
        choices
    }

    /// Plays to the end, and returns the first player's return.
    pub fn finish(&mut self, scripts: [Option<&str>; 2]) -> f64 {
        let mut total = 0.0;
        while let Some(agent) = self.mover() {
            let choice = self.choose(scripts[agent]);
            total += self.play(choice)[0];
        }
        total
    }

    /// The same for a new game.
    pub fn play_out(&mut self, scripts: [Option<&str>; 2]) -> f64 {
        self.reset();
        self.finish(scripts)
    }
}
