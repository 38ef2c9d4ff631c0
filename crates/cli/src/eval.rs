use tolman::prelude::*;
use tolman::train::Error;
use tolman::{EnvConfig, policy_path};

use crate::args::EvalArgs;
use crate::output::{Failure, Outcome, print_fields};

pub(crate) fn eval(args: &EvalArgs) -> Outcome {
    let policy = Policy::load(policy_path(&args.path)).map_err(Failure::refused)?;
    let trained_in =
        RunConfig::of_policy(&policy).map_err(Failure::refused)?.map(|config| config.env);
    let env = match (&args.env, trained_in) {
        (None, Some(env)) => env,
        (Some(name), Some(env)) if name == env.name() => env,
        (Some(name), _) => EnvConfig::new(name),
        (None, None) => {
            return Err(Failure::refused(
                "the policy does not name its environment; give one with --env",
            ));
        }
    };
    let mut evaluation = Evaluation::new(args.episodes as usize);
    (evaluation.seed, evaluation.deterministic) = (args.seed, !args.stochastic);

    let mut envs = env.vector_for(&evaluation).map_err(Failure::refused)?;
    let scores = evaluate(&policy, &mut envs, &evaluation).map_err(|error| match error {
        Error::Setting(_) => Failure::refused(error),
        _ => Failure::failed(error),
    })?;
    let fields = [
        ("env", env.name().into()),
        ("episodes", scores.episodes().len().into()),
        ("mean_return", scores.mean_return().into()),
        ("std_return", scores.std_return().into()),
        ("mean_length", scores.mean_length().into()),
        ("success_rate", scores.success_rate().into()),
    ];
    print_fields(&fields, args.json)
}
