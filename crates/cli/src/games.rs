//! Matches and evaluations in games of several agents.

use std::path::Path;

use serde_json::json;
use tolman::prelude::*;
use tolman::train::games::{Contest, GameScores, GroupScore};
use tolman::{Lineup, player_named, policy_path};

use crate::args::{EvalArgs, MatchArgs};
use crate::eval::{env_for, print_scores};
use crate::output::{Failure, Outcome, note, print, print_fields};

/// Whether a policy is to play the game that it learned among others, whose name may also be that
/// of a task for one.
pub(crate) fn is_from_game(policy: &Policy, other_env: Option<&str>) -> bool {
    other_env.is_none()
        && matches!(RunConfig::of_policy(policy), Ok(Some(config)) if config.is_game())
}

/// The game of this name, or else that of the first of the `players` that is a policy, with the
/// groups that its run had.
pub(crate) fn game_for(
    players: &[&str],
    name: Option<&str>,
    options: &RunOptions,
) -> Result<(EnvConfig, Casting), Failure> {
    let mut casting = Casting::default();
    let Some(path) = players.iter().find(|player| Path::new(player).exists()) else {
        let lack =
            format!("there is no file {:?}; for a script, give its game with --env", players[0]);
        return Ok((EnvConfig::new(name.ok_or(Failure::refused(lack))?), casting));
    };
    let policy = Policy::load(policy_path(path)).map_err(Failure::refused)?;
    let env = env_for(&policy, name, options)?;
    let config = RunConfig::of_policy(&policy).ok().flatten().filter(|config| config.env == env);
    casting.groups = config.and_then(|config| config.agents).unwrap_or_default().groups;
    Ok((env, casting))
}

pub(crate) fn play_match(args: &MatchArgs, options: &RunOptions) -> Outcome {
    let (env, mut casting) = game_for(&[&args.a, &args.b], args.env.as_deref(), options)?;
    let mut contest = Contest::new(args.games as usize);
    (contest.seed, contest.opening) = (args.seed, args.opening);
    contest.max_steps = args.max_steps.unwrap_or(contest.max_steps);
    let mut games =
        options.games_for(&env, &Evaluation::new(contest.games)).map_err(Failure::refused)?;
    let player = |name| player_named(name, &games, args.deterministic).map_err(Failure::refused);
    let players = [player(&args.a)?, player(&args.b)?];
    casting.is_separate = true;
    let sides = casting.groups_of(games.agents()).map_err(Failure::refused)?;
    let played = tolman::train::games::play_match(&mut games, &players, &sides, &contest);
    let result = played.map_err(|error| match error.is_of_environment() {
        true => Failure::failed(error),
        false => Failure::refused(error),
    })?;

    if result.sides == 1 {
        note("The spaces of the sides differ, so the seats were not swapped.");
    }
    if args.deterministic && args.opening == 0 {
        note(
            "Unless chance has a part in the game, these were the same games over and over: see --opening.",
        );
    }
    if result.cut > 0 {
        note(format_args!(
            "{} of the games had not ended after {} steps, and were judged there (see --max-steps).",
            result.cut, contest.max_steps
        ));
    }
    let [low, high] = result.interval();
    if args.json {
        let fields = [
            ("env", env.name().into()),
            ("games", result.games().into()),
            ("wins", result.wins.into()),
            ("draws", result.draws.into()),
            ("losses", result.losses.into()),
            ("cut_games", result.cut.into()),
            ("win_rate", result.win_rate().into()),
            ("low", low.into()),
            ("high", high.into()),
            ("mean_return", result.mean_return.into()),
        ];
        return print_fields(&fields, true);
    }
    print(format_args!(
        "{:?} won {}, drew {} and lost {} of {} games against {:?}.\n\
         Its win rate is {:.1}% (95% interval: {:.1}% to {:.1}%), and its mean return {:.3}.",
        args.a,
        result.wins,
        result.draws,
        result.losses,
        result.games(),
        args.b,
        100.0 * result.win_rate(),
        100.0 * low,
        100.0 * high,
        result.mean_return,
    ))
}

pub(crate) fn eval(
    args: &EvalArgs,
    env: &EnvConfig,
    evaluation: &Evaluation,
    options: &RunOptions,
) -> Outcome {
    if args.save_episodes.is_some() {
        return Err(Failure::refused("--save-episodes needs an environment of one agent"));
    }
    let mut games = options.games_for(env, evaluation).map_err(Failure::refused)?;
    let lineup = Lineup::load(&args.playing.path, &games).map_err(Failure::refused)?;
    let GameScores { scores, groups, .. } =
        lineup.evaluate(&mut games, evaluation).map_err(Failure::failed)?;
    if args.json {
        let entry = |GroupScore { name, mean_return, win_rate, draw_rate, .. }| json!({"name": name, "mean_return": mean_return, "win_rate": win_rate, "draw_rate": draw_rate});
        return print_scores(
            &scores,
            env,
            vec![("groups", groups.into_iter().map(entry).collect())],
            true,
        );
    }
    print_scores(&scores, env, Vec::new(), false)?;
    print(format_args!("By group{}: {}.", against(&lineup), by_group(&groups)))
}

fn against(lineup: &Lineup) -> &'static str {
    if lineup.roles().is_self_play() { ", against random play" } else { "" }
}

fn by_group(groups: &[GroupScore]) -> String {
    let describe = |group: &GroupScore| {
        let rates = group.win_rate.zip(group.draw_rate);
        let rates = rates.map(|(wins, draws)| {
            format!(" ({:.0}% won, {:.0}% drawn)", 100.0 * wins, 100.0 * draws)
        });
        format!("{:?} {:.2}{}", group.name, group.mean_return, rates.unwrap_or_default())
    };
    groups.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// A sentence on who learns what.
pub(crate) fn describe(roles: &Roles) -> String {
    let played_by = |learner| {
        let groups = roles.groups().iter().enumerate();
        let own = groups.filter(|(index, _)| roles.learner_of(*index) == learner);
        own.map(|(_, group)| format!("{:?}", group.name)).collect::<Vec<_>>().join(" and ")
    };
    let learners = (0..roles.learners().count()).map(|learner| played_by(Some(learner)));
    let learners = learners.collect::<Vec<_>>().join(", and another for ");
    let how = if roles.is_self_play() { " by self-play" } else { "" };
    match played_by(None) {
        fixed if fixed.is_empty() => format!("One policy learns{how} for {learners}."),
        fixed => format!("One policy learns{how} for {learners}. The play of {fixed} is fixed."),
    }
}

/// A sentence on how the policy in a run's file plays.
pub(crate) fn conclusion(
    path: &Path,
    config: &RunConfig,
    options: &RunOptions,
) -> tolman::Result<String> {
    let mut evaluation = Evaluation::new(if config.self_play.is_some() { 100 } else { 10 });
    evaluation.max_steps = config.eval.and_then(|eval| eval.max_steps);
    let mut games = options.games_for(&config.env, &evaluation)?;
    let lineup = Lineup::load(path, &games)?;
    let groups = lineup.evaluate(&mut games, &evaluation)?.groups;
    Ok(format!(
        "Mean returns over {} games{}: {} for {}",
        evaluation.episodes,
        against(&lineup),
        by_group(&groups),
        path.display()
    ))
}
