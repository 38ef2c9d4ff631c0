//! `tolman compare`, as a table, Markdown or JSON.

use serde_json::{Value, json};
use tolman_plot::{Comparison, Group};

use crate::args::CompareArgs;
use crate::output::{Outcome, note, print};
use crate::pictures::blame;

/// Fewer runs than this give no interval worth showing.
const FEWEST_SEEDS: usize = 3;
/// A table has a column of chances for no more groups than this.
const MOST_RIVALS: usize = 8;

pub(crate) fn compare(args: &CompareArgs) -> Outcome {
    let found = tolman_plot::compare(&args.dirs, args.key.as_deref(), args.score).map_err(blame)?;
    for folder in &found.empty {
        note(format_args!("warning: {folder:?} has no score yet, and is left out"));
    }
    if args.json {
        return print(to_json(&found, args.score));
    }
    print(to_text(&found, args.score, args.markdown))
}

fn to_json(found: &Comparison, score: Option<f64>) -> Value {
    let group = |group: &Group| {
        let arrivals = group.arrivals.as_ref();
        let [low, high] =
            group.interval.map(|end| (group.scores.len() >= FEWEST_SEEDS).then_some(end));
        json!({
            "name": group.name,
            "seeds": group.scores.len(),
            "iqm": group.iqm,
            "low": low,
            "high": high,
            "scores": group.scores,
            "steps": group.steps,
            "beats": Vec::from_iter(chances(group, &found.groups)),
            "reached": arrivals.map(|own| own.count),
            "steps_to_score": arrivals.and_then(|own| own.steps),
            "seconds_to_score": arrivals.and_then(|own| own.seconds),
        })
    };
    json!({ "key": found.key, "score": score, "groups": Vec::from_iter(found.groups.iter().map(group)) })
}

fn chances<'a>(group: &'a Group, all: &'a [Group]) -> impl Iterator<Item = Option<f64>> + 'a {
    all.iter()
        .map(move |other| group.chance_of_beating(other).filter(|_| !std::ptr::eq(group, other)))
}

pub(crate) fn to_text(found: &Comparison, score: Option<f64>, is_markdown: bool) -> String {
    let groups = &found.groups;
    let is_rival = |group| chances(group, groups).any(|chance| chance.is_some());
    let rivals =
        Vec::from_iter((0..groups.len()).filter(|&i| is_rival(&groups[i])).take(MOST_RIVALS));
    let mut header =
        ["#", "Group", "Seeds", "Steps", "Score", "95% interval"].map(String::from).to_vec();
    if let Some(score) = score {
        header.extend([format!("Reached {score}"), "Median step".into(), "Median seconds".into()]);
    }
    header.extend(rivals.iter().map(|index| format!("Beats {}", index + 1)));

    let mut rows = vec![header];
    for (index, group) in groups.iter().enumerate() {
        let mut row = vec![(index + 1).to_string(), escape(&group.name, is_markdown)];
        row.extend(cells(group));
        let chances = Vec::from_iter(chances(group, groups));
        row.extend(
            rivals.iter().map(|&rival| or_dash(chances[rival], |x| format!("{:.0}%", 100.0 * x))),
        );
        rows.push(row);
    }
    let quantity = match &found.key {
        Some(key) => escape(key, is_markdown),
        None => "mean return in training".into(),
    };
    let table = if is_markdown { markdown(&rows) } else { aligned(&rows) };
    format!("{table}\n\nA score is the interquartile mean of each run's last {quantity}.")
}

fn cells(group: &Group) -> Vec<String> {
    let seeds = group.scores.len();
    let steps = || group.steps.iter().copied();
    let (least, most) = (steps().fold(f64::MAX, f64::min), steps().fold(0.0, f64::max));
    let [low, high] = group.interval;
    // Four digits tell most scores apart.
    let size = low.abs().max(high.abs()).max(1e-6);
    let decimals = (3.0 - size.log10().floor()).max(0.0) as usize;
    let decimals = if low == 0.0 && high == 0.0 { 0 } else { decimals };
    let interval = (seeds >= FEWEST_SEEDS).then_some(());
    let mut cells = vec![
        seeds.to_string(),
        // Runs of one length still log their last rows at slightly different steps.
        if least < 0.95 * most { format!("{least} to {most}") } else { most.to_string() },
        format!("{:.decimals$}", group.iqm),
        or_dash(interval, |()| format!("{low:.decimals$} to {high:.decimals$}")),
    ];
    if let Some(arrivals) = &group.arrivals {
        cells.push(format!("{} of {seeds}", arrivals.count));
        cells.push(or_dash(arrivals.steps, |steps| format!("{steps:.0}")));
        cells.push(or_dash(arrivals.seconds, |seconds| format!("{seconds:.1}")));
    }
    cells
}

fn or_dash<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or("-".into(), show)
}

/// A name from a file must steer neither the terminal nor Markdown.
fn escape(text: &str, is_markdown: bool) -> String {
    let letter = |letter: char| match letter {
        _ if letter.is_control() => letter.escape_debug().to_string(),
        _ if is_markdown && r"\`*_[]<>|&~$".contains(letter) => format!(r"\{letter}"),
        _ => letter.into(),
    };
    text.chars().map(letter).collect()
}

/// The column of names, which alone is set to the left.
const NAMES: usize = 1;

fn markdown(rows: &[Vec<String>]) -> String {
    let rule = (0..rows[0].len()).map(|column| if column == NAMES { "---" } else { "--:" });
    let mut lines = Vec::from_iter(rows.iter().map(|row| row.join(" | ")));
    lines.insert(1, Vec::from_iter(rule).join(" | "));
    format!("| {} |", lines.join(" |\n| "))
}

fn aligned(rows: &[Vec<String>]) -> String {
    let cell = |(column, text): (usize, &String)| {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        // Formatting panics on a greater width.
        let width = width.min(u16::MAX.into());
        if column == NAMES { format!("{text:<width$}") } else { format!("{text:>width$}") }
    };
    let line = |row: &Vec<String>| Vec::from_iter(row.iter().enumerate().map(cell)).join("  ");
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
