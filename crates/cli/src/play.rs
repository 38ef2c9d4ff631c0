//! A person against a policy, in the terminal.

use std::io::{self, BufRead};

use tolman::prelude::*;
use tolman::spaces::Leaf;
use tolman::train::fresh_seed;
use tolman::train::games::Seat;
use tolman::{Lineup, player_named};

use crate::args::PlayArgs;
use crate::games::game_for;
use crate::output::{Failure, Outcome, print};

pub(crate) fn play(args: &PlayArgs, options: &RunOptions) -> Outcome {
    let (env, _) = game_for(&[&args.path], args.env.as_deref(), options)?;
    let mut games = options.games_for(&env, &Evaluation::new(1)).map_err(Failure::refused)?;
    let person = seat_of(games.agents(), args.seat.as_deref())?;
    let (players, mut seats) = opponents(args, &games, person).map_err(Failure::refused)?;
    seats[person] = Seat::Caller;
    let Space::Discrete { n, start } = games.agents()[person].action_space else {
        return Err(Failure::refused("a person can play only where a move is one of some choices"));
    };

    games.seed(args.seed.map_or_else(fresh_seed, Ok).map_err(Failure::failed)?);
    games.begin(0, &seats, 0).map_err(Failure::failed)?;
    let layout = games.observation_layout(person, false).map_err(Failure::failed)?;
    let mut obs = Batch::new(&layout, 1);
    let mut show = |games: &mut Games| -> Result<Vec<i64>, Failure> {
        games.observe(0, person, obs.row_mut(0)).map_err(Failure::failed)?;
        let text = games.env(0).text(person).map_err(Failure::failed)?;
        print(format_args!("\n{}", printable(&text.unwrap_or_else(|| describe(obs.row(0))))))?;
        let mask = layout.action_mask().map_err(Failure::failed)?;
        let is_allowed = |&index: &usize| {
            mask.is_none_or(|mask| {
                index < mask.range.len() && obs.row(0).element(mask, index) != 0.0
            })
        };
        Ok((0..n).filter(is_allowed).map(|index| start + index as i64).collect())
    };
    while !games.is_over(0) {
        if games.awaits(0, person) {
            let allowed = show(&mut games)?;
            let Some(choice) = ask(games.env(0), &allowed)? else {
                return print("The game was left unfinished.");
            };
            games.action_mut(0, person).set_discrete(choice).map_err(Failure::failed)?;
        }
        games.step(&[0], &players).map_err(Failure::failed)?;
    }
    show(&mut games)?;

    let of = |agent: usize| games.returns(0)[agent].unwrap_or(0.0);
    let best_other = (0..seats.len()).filter(|&agent| agent != person).map(of).reduce(f64::max);
    let verdict = match best_other {
        Some(best) if of(person) > best => "You won",
        Some(best) if of(person) < best => "You lost",
        _ => "It is a draw",
    };
    print(format_args!("{verdict}, with a return of {}.", of(person)))
}

fn seat_of(agents: &[AgentSpec], typed: Option<&str>) -> Result<usize, Failure> {
    let Some(typed) = typed else { return Ok(0) };
    let by_number =
        || typed.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < agents.len());
    agents.iter().position(|agent| agent.name == typed).or_else(by_number).ok_or_else(|| {
        let known = Vec::from_iter(agents.iter().map(|agent| &agent.name));
        Failure::refused(format!("there is no seat {typed:?}: the agents are {known:?}"))
    })
}

/// The one player for every other seat, or if its run had several learners, each of those.
fn opponents(
    args: &PlayArgs,
    games: &Games,
    person: usize,
) -> tolman::Result<(Vec<Player>, Vec<Seat>)> {
    let player = player_named(&args.path, games, !args.stochastic)?;
    if player.as_policy().is_some() {
        let lineup = Lineup::load(&args.path, games);
        if let Some(lineup) = lineup.ok().filter(|own| own.roles().learners().count() > 1) {
            return lineup.seated(games, !args.stochastic);
        }
    }
    let mut others = (0..games.agents().len()).filter(|&agent| agent != person);
    others.try_for_each(|agent| games.check_player(&player, agent))?;
    Ok((vec![player], vec![Seat::Player(0); games.agents().len()]))
}

/// Asks until the answer is one of the `allowed` moves. `None` is the end of the input, or `quit`.
fn ask(env: &dyn MultiAgentEnv, allowed: &[i64]) -> Result<Option<i64>, Failure> {
    let names = Vec::from_iter(allowed.iter().map(|&choice| printable(&env.action_name(choice))));
    loop {
        print(format_args!("Your move ({}, or quit):", names.join(", ")))?;
        let mut line = Vec::new();
        io::stdin().lock().read_until(b'\n', &mut line).map_err(Failure::failed)?;
        let typed = String::from_utf8_lossy(&line);
        match names.iter().position(|name| name.eq_ignore_ascii_case(typed.trim())) {
            Some(index) => return Ok(Some(allowed[index])),
            None if line.is_empty() || typed.trim().eq_ignore_ascii_case("quit") => {
                return Ok(None);
            }
            None => print(format_args!("{:?} is not a move that you can make.", typed.trim()))?,
        };
    }
}

/// An environment's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', " ")
}

/// An observation, for a game that has no text of its own.
fn describe(obs: Value<'_>) -> String {
    let field = |leaf: &Leaf| {
        let at = |index| obs.element(leaf, index);
        match leaf.shape[..] {
            // PettingZoo's boards have a plane of one's own pieces and one of the other's, last.
            [rows, columns, 2] => {
                let cell = |index: usize| match (at(2 * index), at(2 * index + 1)) {
                    (0.0, 0.0) => " .",
                    (_, 0.0) => " X",
                    _ => " O",
                };
                let line = |row| {
                    String::from_iter((0..columns).map(|column| cell(row * columns + column)))
                };
                Vec::from_iter((0..rows).map(line)).join("\n") + "\nYou are X."
            }
            _ => format!("{} {:?}", leaf.path, Vec::from_iter((0..leaf.range.len()).map(at))),
        }
    };
    let fields = obs.layout().leaves().iter().filter(|leaf| !leaf.is_action_mask());
    Vec::from_iter(fields.map(field)).join("\n")
}
