use tolman::prelude::*;
use tolman::train::{Scores, evaluate_and_store, fit_policy};
use tolman::{EnvConfig, policy_path};

use crate::adapt::{adapter_of, note_if_unadapted};
use crate::args::EvalArgs;
use crate::games::{self, is_from_game};
use crate::output::{Failure, Outcome, check_output, note, print_fields};

pub(crate) fn eval(args: &EvalArgs, options: &RunOptions) -> Outcome {
    let policy = Policy::load(policy_path(&args.playing.path)).map_err(Failure::refused)?;
    let env = env_for(&policy, args.playing.env.as_deref(), options)?;
    let mut evaluation = Evaluation::new(args.episodes as usize);
    (evaluation.seed, evaluation.deterministic) = (args.playing.seed, !args.playing.stochastic);
    evaluation.max_steps = args.max_steps;
    if env.is_game() || is_from_game(&policy, args.playing.env.as_deref()) {
        return games::eval(args, &env, &evaluation, options);
    }

    let mut envs = options.envs_for(&env, &evaluation).map_err(Failure::refused)?;
    match adapter_of(&policy, &args.playing.path).map_err(Failure::refused)? {
        Some(agent) if args.save_episodes.is_none() => {
            let scores = agent.evaluate(&mut envs, &evaluation).map_err(Failure::failed)?;
            return print_scores(&scores, &env, Vec::new(), args.json);
        }
        _ => note_if_unadapted(&policy),
    }
    let policy = fit_policy(&policy, &envs).map_err(Failure::refused)?;
    let scores = match &args.save_episodes {
        None => evaluate(&policy, &mut envs, &evaluation).map_err(Failure::failed)?,
        Some(path) => {
            check_output(path, Some(tolman::buffers::BUFFER_FORMAT.kind))?;
            let played = evaluate_and_store(&policy, &mut envs, &evaluation);
            let (scores, episodes) = played.map_err(Failure::failed)?;
            episodes.save_as_episodes(path).map_err(Failure::failed)?;
            scores
        }
    };
    print_scores(&scores, &env, Vec::new(), args.json)
}

/// Prints an evaluation, and `more` after it.
pub(crate) fn print_scores(
    scores: &Scores,
    env: &EnvConfig,
    more: Vec<(&str, serde_json::Value)>,
    json: bool,
) -> Outcome {
    let fields = [
        ("env", env.name().into()),
        ("episodes", scores.episodes().len().into()),
        ("cut_episodes", Some(scores.cut_episodes()).filter(|&cut| json || cut > 0).into()),
        ("mean_return", scores.mean_return().into()),
        ("std_return", scores.std_return().into()),
        ("mean_length", scores.mean_length().into()),
        ("success_rate", scores.success_rate().into()),
    ];
    note_on_cuts(scores, "--max-steps").into_iter().for_each(note);
    let phases = Vec::from_iter(scores.adaptation().map(|(name, mean)| (name, mean.into())));
    print_fields(&[&fields[..], &phases, &more].concat(), json)
}

/// A sentence on any episodes that were cut, which names the `option` that sets the limit.
pub(crate) fn note_on_cuts(scores: &Scores, option: &str) -> Option<String> {
    let cut = scores.cut_episodes();
    let steps = scores.episodes().iter().map(|one| one.length).max()?;
    (cut > 0).then(|| {
        format!("{cut} of the episodes had not ended after {steps} steps, and were cut there (see {option}).")
    })
}

/// The environment of this name, or else the one that the policy was trained in.
pub(crate) fn env_for(
    policy: &Policy,
    name: Option<&str>,
    options: &RunOptions,
) -> Result<EnvConfig, Failure> {
    match (name, EnvConfig::of_policy(policy).map_err(Failure::refused)?) {
        // Importing runs code, which no file may ask for.
        (None, Some(env)) if imports_a_module(env.bare_name()) => Err(Failure::refused(format!(
            "the policy was trained in {name:?}, which imports a module; if you trust it, pass --env {name:?}",
            name = env.name()
        ))),
        (None, Some(env)) => {
            Ok(env.built_in_twin().filter(|_| options.env_source.is_none()).unwrap_or(env))
        }
        (Some(name), Some(env)) if name == env.name() => Ok(env),
        (Some(name), _) => Ok(EnvConfig::new(name)),
        (None, None) => {
            Err(Failure::refused("the policy does not name its environment; give one with --env"))
        }
    }
}

/// Whether a name is `module:Id`, or a stranger's game. The Python package answers for these itself.
fn imports_a_module(name: &str) -> bool {
    let known = ["ale:", "envpool:", "pettingzoo:pettingzoo.", "pettingzoo:mpe2."];
    // It reads these as short for `pettingzoo:pettingzoo.classic.` and so on.
    let short = ["atari", "butterfly", "classic", "sisl"].map(|own| format!("pettingzoo:{own}."));
    let mut prefixes = known.into_iter().chain(short.iter().map(String::as_str));
    name.contains(':') && !prefixes.any(|prefix| name.starts_with(prefix))
}
