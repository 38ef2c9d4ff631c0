//! The pipeline against a naive model of SB3's `VecNormalize`, which keeps every sample.

use tolman_env::{Batch, Ending, Normalize, Pipeline, Rng, Space, VecStep};

use crate::support::{assert_close, layout};

const N_ENVS: usize = 3;
const WIDTH: usize = 2;
const GAMMA: f64 = 0.9;
const CLIP_OBS: f64 = 1.5;
const CLIP_REWARD: f64 = 1.0;
const EPSILON: f64 = 0.01;

/// The mean and spread of samples, pooled with a standard normal of weight 1e-4.
fn mean_and_spread(samples: &[f64]) -> (f64, f64) {
    let count = samples.len() as f64 + 1e-4;
    let mean = samples.iter().sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|x| (x - mean).powi(2)).sum();
    (mean, ((squares + 1e-4 * (1.0 + mean * mean)) / count + EPSILON).sqrt())
}

#[derive(Default)]
struct Model {
    columns: [Vec<f64>; WIDTH],
    returns: [f64; N_ENVS],
    all_returns: Vec<f64>,
}

impl Model {
    fn see(&mut self, obs: &Batch) {
        for (index, &x) in obs.planes().floats.iter().enumerate() {
            self.columns[index % WIDTH].push(x.into());
        }
    }

    fn normalize(&self, rows: &[f32]) -> Vec<f64> {
        let normalize = |(&x, samples): (&f32, &Vec<f64>)| {
            let (mean, spread) = mean_and_spread(samples);
            ((f64::from(x) - mean) / spread).clamp(-CLIP_OBS, CLIP_OBS)
        };
        rows.iter().zip(self.columns.iter().cycle()).map(normalize).collect()
    }

    /// Returns the scaled rewards. Final observations do not count towards the statistics.
    fn step(&mut self, step: &VecStep) -> Vec<f64> {
        self.see(&step.obs);
        for (env, running) in self.returns.iter_mut().enumerate() {
            let total = GAMMA * *running + step.rewards[env];
            self.all_returns.push(total);
            *running = if step.endings[env].is_some() { 0.0 } else { total };
        }
        let (_, spread) = mean_and_spread(&self.all_returns);
        step.rewards.iter().map(|x| (x / spread).clamp(-CLIP_REWARD, CLIP_REWARD)).collect()
    }
}

fn draw(batch: &mut Batch, rng: &mut Rng) {
    for row in batch.planes_mut().floats.chunks_mut(WIDTH) {
        row.copy_from_slice(&[50.0 + 20.0 * rng.normal() as f32, 0.1 * rng.normal() as f32]);
    }
}

#[test]
fn the_pipeline_matches_the_model() {
    let mut normalize = Normalize::new(true, true);
    (normalize.gamma, normalize.epsilon) = (Some(GAMMA), EPSILON);
    (normalize.clip_obs, normalize.clip_reward) = (CLIP_OBS, CLIP_REWARD);
    let raw = layout(Space::unbounded(&[WIDTH]));
    let mut pipeline = Pipeline::new(&raw, N_ENVS, &normalize, 1).unwrap();
    let (mut model, mut step, mut rng) =
        (Model::default(), VecStep::new(&raw, N_ENVS), Rng::new(0));

    draw(&mut step.obs, &mut rng);
    pipeline.start(&step.obs).unwrap();
    model.see(&step.obs);
    assert_close(pipeline.obs().planes().floats, &model.normalize(step.obs.planes().floats));

    for _ in 0..200 {
        draw(&mut step.obs, &mut rng);
        draw(&mut step.final_obs, &mut rng);
        step.rewards.fill_with(|| 1.0 + 5.0 * rng.normal());
        step.endings.fill_with(|| Ending::from_flags(rng.below(8) == 0, rng.below(8) == 0));
        pipeline.advance(&step).unwrap();

        assert_close(pipeline.rewards(), &model.step(&step));
        assert_close(pipeline.obs().planes().floats, &model.normalize(step.obs.planes().floats));
        for env in (0..N_ENVS).filter(|&env| step.endings[env].is_some()) {
            let expected = model.normalize(step.final_obs.row(env).planes().floats);
            assert_close(pipeline.final_obs().row(env).planes().floats, &expected);
        }
    }
}
