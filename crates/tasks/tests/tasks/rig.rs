use tolman_env::{Batch, Env, EnvResult, Info, Layout, Rng, Step};

/// An environment with all that stepping it needs.
pub struct Rig<E> {
    pub env: E,
    pub obs: Batch,
    pub action: Batch,
    rng: Rng,
}

impl<E: Env> Rig<E> {
    pub fn new(env: E) -> Self {
        let row = |space| Batch::new(&Layout::new(&space).unwrap(), 1);
        let (obs, action) = (row(env.observation_space()), row(env.action_space()));
        let mut rig = Self { env, obs, action, rng: Rng::new(0) };
        rig.reset();
        rig
    }

    pub fn reset(&mut self) {
        self.env.reset(&mut self.rng, self.obs.row_mut(0)).unwrap();
    }

    /// Takes the action that is in `self.action`.
    pub fn step(&mut self) -> EnvResult<Step> {
        self.env.step(self.action.row(0), &mut self.rng, self.obs.row_mut(0))
    }

    /// Takes an action of one number, discrete or real.
    pub fn act(&mut self, action: f64) -> EnvResult<Step> {
        let mut row = self.action.row_mut(0);
        row.set_element(&row.layout().leaves()[0], 0, action);
        self.step()
    }

    /// What `info` reports under this name.
    pub fn number(&self, name: &str) -> f64 {
        let mut info = Info::default();
        self.env.info(&mut info);
        info.iter().find(|&(known, _)| known == name).expect(name).1
    }

    pub fn floats(&self) -> &[f32] {
        self.obs.planes().floats
    }
}
