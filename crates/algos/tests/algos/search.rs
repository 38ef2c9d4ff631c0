//! CEM, CMA-ES and ARS on plain functions, and the loop that scores their candidates.

use tolman_algos::{Ars, Cem, CmaEs, Memory, SearchPolicy};
use tolman_env::{
    Env, EnvResult, Normalize, Rng, SerialVecEnv, Space, Step, ThreadedVecEnv, Value, ValueMut,
};
use tolman_log::Metrics;
use tolman_policy::CellKind;
use tolman_train::{Algorithm, Search, Settings, Trainer};

use crate::networks::Riddle;
use crate::resuming::assert_resumes_exactly;
use crate::{Rows, ars, cart_poles, cem, cma_es, copies, learn, pendulums, start, unit_box};

/// One generation toward the least `cost`. Returns its candidates and the lowest of their costs.
fn descend(
    search: &mut dyn Search,
    rng: &mut Rng,
    cost: impl Fn(&[f64]) -> f64,
) -> (Vec<Vec<f64>>, f64) {
    search.ask(0.0, rng);
    let candidates: Vec<_> =
        (0..search.population_size()).map(|index| search.candidate(index)).collect();
    let fitness: Vec<_> = candidates.iter().map(|point| -cost(point)).collect();
    search.tell(&fitness, &mut Metrics::default()).unwrap();
    (candidates, -fitness.into_iter().fold(f64::MIN, f64::max))
}

fn sphere(x: &[f64]) -> f64 {
    x.iter().map(|x| x * x).sum()
}

/// The median over 21 seeds of the evaluations until a cost of 1e-10, from 0 with a spread of 0.5.
fn evaluations(cma_es: &CmaEs, cost: fn(&[f64]) -> f64) -> usize {
    let run = |seed| {
        let (mut search, rng) = (cma_es.search(vec![0.0; 10]).unwrap(), &mut Rng::new(seed));
        let unsolved = (0..2000).take_while(|_| descend(&mut *search, rng, cost).1 > 1e-10);
        (unsolved.count() + 1) * search.population_size()
    };
    let mut counts: Vec<_> = (0..21).map(run).collect();
    counts.sort_unstable();
    counts[10]
}

#[test]
fn cma_es_needs_about_as_many_evaluations_as_pycma() {
    // The medians that scripts/record_cma.py prints.
    const PYCMA: [usize; 2] = [5540, 2420];
    let rosenbrock = |x: &[f64]| {
        x.windows(2).map(|x| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2)).sum()
    };
    let ellipsoid =
        |x: &[f64]| (0..10).map(|i| 1e6f64.powf(i as f64 / 9.0) * (x[i] - 1.0).powi(2)).sum();
    let mut diagonal = CmaEs::default();
    diagonal.diagonal = true;
    let ours = [evaluations(&CmaEs::default(), rosenbrock), evaluations(&diagonal, ellipsoid)];
    println!("{ours:?} evaluations, where pycma takes {PYCMA:?}");
    assert!(ours.iter().zip(PYCMA).all(|(ours, theirs)| 2 * ours <= 3 * theirs), "{ours:?}");
}

#[test]
fn cma_es_stays_finite_far_past_convergence() {
    let costs: [fn(&[f64]) -> f64; 4] =
        [sphere, |x| sphere(&[x[0] - 3.0, x[1]]), |_| 0.0, |x| x[0]];
    for (population, diagonal) in [(1000, false), (1000, true), (2, false), (3, true)] {
        for (index, cost) in costs.into_iter().enumerate() {
            let mut cma_es = CmaEs::default();
            (cma_es.population_size, cma_es.diagonal) = (Some(population), diagonal);
            let (mut search, rng) = (cma_es.search(vec![1.0; 2]).unwrap(), &mut Rng::new(0));
            (0..1500).for_each(|_| _ = descend(&mut *search, rng, cost));
            assert!(search.mean().iter().all(|&x| (x as f32).is_finite()));
            assert!(index > 1 || population < 1000 || cost(search.mean()) < 1e-20);
        }
    }
}

#[test]
fn cem_fits_the_mean_and_the_spread_of_its_elites() {
    let mut cem = Cem::default();
    (cem.population_size, cem.elite_fraction, cem.extra_std) = (100, 0.29, 0.3.into());
    let mut search = cem.search(vec![2.0]).unwrap();
    let (candidates, _) = descend(&mut *search, &mut Rng::new(0), sphere);
    let mut elites = candidates.concat();
    elites.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let mean = elites[..29].iter().sum::<f64>() / 29.0;
    let variance = elites[..29].iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 29.0;
    assert!((search.mean()[0] - mean).abs() < 1e-12);

    search.ask(0.0, &mut Rng::new(1));
    let expected = mean + (variance + 0.09).sqrt() * Rng::new(1).normal();
    assert!((search.candidate(0)[0] - expected).abs() < 1e-12);
}

#[test]
fn ars_takes_the_step_of_the_paper() {
    let mut ars = Ars::default();
    (ars.n_delta, ars.n_top, ars.learning_rate, ars.delta_std) =
        (3, Some(2), 0.1.into(), 0.5.into());
    let mut search = ars.search(vec![1.0]).unwrap();
    search.ask(0.0, &mut Rng::new(0));
    let deltas = [0, 1, 2].map(|index| (search.candidate(index)[0] - 1.0) / 0.5);
    assert!((search.candidate(4)[0] - (1.0 - 0.5 * deltas[1])).abs() < 1e-12);

    // The best directions are the first and the last. Their returns 7, 1, 3, 5 have variance 20/3.
    search.tell(&[7.0, 4.0, 3.0, 1.0, 0.0, 5.0], &mut Metrics::default()).unwrap();
    let step = 0.1 / (2.0 * (20f64 / 3.0).sqrt()) * (6.0 * deltas[0] - 2.0 * deltas[2]);
    assert!((search.mean()[0] - (1.0 + step)).abs() < 1e-6);
}

#[test]
fn a_fitness_that_is_not_finite_is_an_error_and_changes_nothing() {
    let start = || vec![1.0; 3];
    for search in [cem().search(start()), cma_es().search(start()), ars().search(start())] {
        let (mut search, metrics) = (search.unwrap(), &mut Metrics::default());
        search.ask(0.0, &mut Rng::new(0));
        for bad in [f64::NAN, f64::NEG_INFINITY] {
            let mut fitness = vec![1.0; search.population_size()];
            fitness[1] = bad;
            assert!(
                search.tell(&fitness, metrics).unwrap_err().to_string().contains("candidate 1")
            );
        }
        assert!(search.tell(&[1.0], metrics).is_err());
        assert_eq!(search.mean(), start());
    }
}

fn refusal<A: Algorithm>(mut algorithm: A, change: fn(&mut A)) -> String {
    change(&mut algorithm);
    Trainer::new(&algorithm, cart_poles(1), &Settings::new(1)).unwrap_err().to_string()
}

#[test]
fn searches_that_cannot_work_are_refused_by_name() {
    for (refusal, words) in [
        (refusal(cem(), |cem| cem.elite_fraction = 0.01), "one elite among"),
        (refusal(cem(), |cem| cem.population_size = usize::MAX), "population_size 1844"),
        (refusal(cem(), |cem| cem.n_eval_episodes = usize::MAX), "scores of a generation"),
        (refusal(cma_es(), |cma| cma.policy.net_arch = vec![64, 64]), "4610; set diagonal = true"),
        (refusal(cma_es(), |cma| cma.population_size = Some(1)), "at least 2"),
        (refusal(cma_es(), |cma| cma.init_std = f64::NAN), "init_std is NaN"),
        (refusal(ars(), |ars| ars.n_top = Some(99)), "n_top is 99"),
        (refusal(ars(), |ars| ars.n_delta = 0), "n_delta is 0"),
        (refusal(ars(), |ars| ars.n_eval_episodes = 0), "n_eval_episodes is 0"),
    ] {
        assert!(refusal.contains(words), "{refusal}");
    }
    let trainer = start(&ars(), cart_poles(1), 1);
    let values = trainer.agent().predict_values(&trainer.latest_step().obs);
    assert_eq!(values.unwrap_err().to_string(), "ars has no values to give");
}

/// Episodes of a fixed length, which pay 1 for each step and their first action at their end.
struct Lever {
    length: u32,
    state: (u32, f32),
}

impl Env for Lever {
    fn observation_space(&self) -> Space {
        unit_box()
    }

    fn action_space(&self) -> Space {
        Space::unbounded(&[1])
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.state.0 = 0;
        Ok(obs.set(&[1.0])?)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        let (steps, first) = &mut self.state;
        if *steps == 0 {
            *first = action.floats()?[0];
        }
        *steps += 1;
        obs.set(&[1.0])?;
        let is_last = *steps == self.length;
        Ok(Step::new(1.0 + f64::from(is_last) * f64::from(*first)).terminated_if(is_last))
    }
}

#[test]
fn each_candidate_is_scored_by_its_own_whole_episodes_however_they_are_shared_out() {
    let mut ars = ars();
    (ars.policy, ars.n_eval_episodes, ars.alive_bonus_offset) = (SearchPolicy::linear(), 2, -1.0);
    let after_five_generations = |lengths: &[u32], restarts: bool| {
        let levers =
            SerialVecEnv::new(lengths.len(), |env| Lever { length: lengths[env], state: (0, 0.0) });
        let (mut trainer, rows) = (start(&ars, levers.unwrap(), u64::MAX), Rows::default());
        trainer.agent_mut().log_to(rows.clone());
        while trainer.agent().clock().updates < 5 {
            trainer.step().unwrap();
            if restarts && trainer.agent().steps() % 11 == 0 {
                trainer.restart_episodes();
            }
        }
        // Opposite steps cancel, so the mean fitness is that of the mean: at first 0.
        assert!(rows.column("train/mean_fitness")[0].abs() < 1e-12);
        trainer.policy().network().weights().to_vec()
    };
    let alone = after_five_generations(&[1], false);
    assert!(alone[0] > 0.0 && alone[1] == 0.0, "{alone:?}");
    assert_eq!(after_five_generations(&[2, 7, 3], false), alone);
    assert_eq!(after_five_generations(&[2, 7, 3], true), alone);
    assert_eq!(after_five_generations(&[5; 40], false), alone);
}

#[test]
fn episodes_that_never_end_get_a_warning_and_let_the_run_end() {
    let mut ars = ars();
    ars.policy = SearchPolicy::linear();
    let run = |length, steps| {
        let levers = SerialVecEnv::new(2, |_| Lever { length, state: (0, 0.0) });
        learn(start(&ars, levers.unwrap(), steps))
    };
    for (asked, taken) in [(100, 4000), (5000, 5000)] {
        let endless = run(u32::MAX, asked);
        assert_eq!((endless.agent().steps(), endless.agent().clock().updates), (taken, 0));
        assert!(endless.agent().stall().unwrap().contains("add a time limit"));
    }
    // Episodes that are only long still finish their generation.
    let long = run(3000, 10_000);
    assert_eq!((long.agent().clock().updates, long.agent().stall()), (1, None));
}

#[test]
fn threads_that_share_the_candidates_change_nothing() {
    let mut ars = ars();
    (ars.policy.net_arch, ars.zero_policy) = (vec![256, 256], false);
    let [one, two, three] = [1, 2, 3].map(|threads| {
        let mut trainer = start(&ars, ThreadedVecEnv::new(pendulums(7), threads).unwrap(), 500);
        trainer.agent_mut().set_threads(threads).unwrap();
        learn(trainer).policy()
    });
    assert!(one == two && one == three);
}

#[test]
fn a_search_takes_a_mask_memory_mixed_actions_and_an_image() {
    let mut cem = cem();
    (cem.policy.memory, cem.policy.features_dim) = (Some(Memory::new(CellKind::Lstm, 3)), Some(2));
    assert_resumes_exactly(&cem, || copies(Riddle::new(true), 3), true);
}

#[test]
fn another_population_size_in_mid_generation_starts_a_new_one() {
    let (mut trainer, mut larger) = (start(&ars(), pendulums(1), 1), ars());
    (0..15).for_each(|_| _ = trainer.step().unwrap());
    larger.n_delta = 5;
    trainer.agent_mut().reconfigure(&larger, Normalize::default()).unwrap();
    trainer.step().unwrap();
    // The second episode of 11 steps runs out, and ten more follow.
    assert_eq!(learn(trainer).agent().steps(), 12 * 11);
}
