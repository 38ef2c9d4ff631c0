use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use tolman::train::DeviceKind;
use tolman_onnx::Output;

/// Deep reinforcement learning: fast on a CPU, and exact when resumed.
#[derive(Parser)]
#[command(name = "tolman", version)]
pub(crate) enum Command {
    /// Train a policy from a preset, the defaults or a run file
    Train(Box<TrainArgs>),
    /// Continue a run, or all the seeds in a folder, exactly where it stopped
    Resume(ResumeArgs),
    /// Search a run file's `tune.space` for the best settings, on Ray Tune
    Tune(TuneArgs),
    /// Score a policy
    Eval(EvalArgs),
    /// Fit a run of maml or pearl to one task in a few episodes, and save that policy
    Adapt(AdaptArgs),
    /// Play two policies or scripts against each other, with their seats swapped
    Match(MatchArgs),
    /// Play a game against a policy, in the terminal
    Play(PlayArgs),
    /// Describe a policy, a checkpoint, a replay buffer or a data set
    Inspect(InspectArgs),
    /// Draw learning curves; runs that differ only in seed form one band
    Plot(PlotArgs),
    /// Compare the scores of runs, with intervals over their seeds
    Compare(CompareArgs),
    /// Record an episode as a GIF
    Record(RecordArgs),
    /// Write a policy as ONNX or C, a checkpoint's stored episodes, or a data set for Minari
    Export(ExportArgs),
    /// Convert a model of Stable-Baselines3 to a policy file
    Import(ImportArgs),
    /// Show the algorithms, environments, presets and devices
    List,
}

#[derive(Args)]
pub(crate) struct TrainArgs {
    /// The algorithm, such as ppo, or auto for a recipe that suits the environment
    #[arg(required_unless_present = "config")]
    pub algo: Option<String>,
    /// The environment, such as CartPole-v1; an offline algorithm only evaluates there
    #[arg(required_unless_present_any = ["config", "data"])]
    pub env: Option<String>,
    /// Take the settings from a run file, or from ENV's entry in a YAML file of the RL Zoo
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Recorded episodes: a CSV log, a file of episodes or a Minari data set. An offline algorithm
    /// learns from them alone, and an off-policy one keeps them in its minibatches
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Start from the networks and weights of a policy, a checkpoint or a Stable-Baselines3 zip
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,
    /// The statistics of the VecNormalize that such a zip was trained with
    #[arg(long, value_name = "FILE.pkl", requires = "init")]
    pub vecnormalize: Option<PathBuf>,
    /// The source of all randomness [default: a fresh one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Train this many seeds side by side, from --seed or 0 up, each in DIR/seed_K
    #[arg(long, value_name = "N", value_parser = count)]
    pub seeds: Option<u64>,
    /// How many environments step together
    #[arg(long, value_name = "N")]
    pub n_envs: Option<usize>,
    /// Change a key of the run file, as in params.gamma=0.9; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub set: Vec<(String, String)>,
    /// The run's folder [default: the next free runs/ALGO-ENV_N]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub running: RunningArgs,
}

#[derive(Args)]
pub(crate) struct ResumeArgs {
    /// The run's folder, or one that `train --seeds` made
    pub dir: PathBuf,
    /// Report to the process that trains several seeds, and stop when that does
    #[arg(long, hide = true)]
    pub supervised: bool,
    #[command(flatten)]
    pub running: RunningArgs,
}

#[derive(Args)]
pub(crate) struct RunningArgs {
    /// The whole run's length, in steps of all environments together, or offline in updates
    #[arg(long, value_name = "N", value_parser = count)]
    pub steps: Option<u64>,
    /// Where the networks learn: cpu, wgpu, cuda, or auto for a GPU if they are large
    #[arg(long, default_value = "auto")]
    pub device: DeviceKind,
    /// The most threads to use [default: as many as help]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Collect on this many Ray workers, which share the environments; 0 for none
    #[arg(long, value_name = "N")]
    pub workers: Option<usize>,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub(crate) struct TuneArgs {
    /// A run file with a search space
    pub file: PathBuf,
    /// The sweep's folder; if it holds this sweep, that goes on [default: the next free runs/tune_N]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub(crate) struct CommonArgs {
    /// The Ray cluster to use, as HOST:PORT or auto [default: start one on this machine]
    #[arg(long, value_name = "ADDRESS")]
    pub ray_address: Option<String>,
    /// Print nothing but errors, and the result of --json
    #[arg(long)]
    pub quiet: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct PlayingArgs {
    /// A run folder, a policy file or a checkpoint
    pub path: PathBuf,
    /// The environment [default: the one it was trained in]
    #[arg(long)]
    pub env: Option<String>,
    /// The source of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Draw actions at random, as in training
    #[arg(long)]
    pub stochastic: bool,
}

#[derive(Args)]
pub(crate) struct EvalArgs {
    #[command(flatten)]
    pub playing: PlayingArgs,
    /// How many episodes to run, or for maml and pearl how many trials
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = count)]
    pub episodes: u64,
    /// Where to cut an episode that has not ended [default: the time limit, or without one 10000]
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_steps: Option<u64>,
    /// Also write the episodes to a file that any replay buffer loads
    #[arg(long, value_name = "FILE")]
    pub save_episodes: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct AdaptArgs {
    /// A run folder or a checkpoint
    pub path: PathBuf,
    /// The task, or a family to draw one from [default: the one it was trained in]
    #[arg(long)]
    pub env: Option<String>,
    /// Change an option of that environment, as in env_kwargs.angle=1.5; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub set: Vec<(String, String)>,
    /// The policy file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The source of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct MatchArgs {
    /// A run folder, a policy file, `random`, or a script of the game such as search:4
    pub a: String,
    /// Its opponent, likewise
    pub b: String,
    /// The game [default: the one that A, or else B, was trained in]
    #[arg(long)]
    pub env: Option<String>,
    /// How many games to play
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count)]
    pub games: u64,
    /// Begin each game with this many random moves
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub opening: u64,
    /// Take the policies' most likely actions, and not random ones as in training
    #[arg(long)]
    pub deterministic: bool,
    /// The source of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Where to cut a game that has not ended [default: 10000]
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_steps: Option<u64>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct PlayArgs {
    /// A run folder, a policy file, or with --env `random` or a script of the game
    pub path: String,
    /// The game [default: the one it was trained in]
    #[arg(long)]
    pub env: Option<String>,
    /// The agent that you play, by its name or its number from 1 [default: the first]
    #[arg(long, value_name = "AGENT")]
    pub seat: Option<String>,
    /// The source of all randomness [default: a fresh one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Let the policy draw its actions at random, as bluffing needs
    #[arg(long)]
    pub stochastic: bool,
}

#[derive(Args)]
pub(crate) struct RecordArgs {
    #[command(flatten)]
    pub playing: PlayingArgs,
    /// The GIF to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Where to cut an episode that has not ended [default: 5000]
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_steps: Option<u64>,
}

#[derive(Args)]
pub(crate) struct PlotArgs {
    /// Run folders, or folders of them
    #[arg(required = true, value_name = "DIR")]
    pub dirs: Vec<PathBuf>,
    /// The SVG or PNG to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// A column of progress.csv, such as eval/mean_reward [default: the training return]
    #[arg(long)]
    pub key: Option<String>,
    /// A line above the plot
    #[arg(long)]
    pub title: Option<String>,
    /// What the horizontal axis measures
    #[arg(short, long, value_enum, default_value_t = Axis::Steps)]
    pub x: Axis,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Axis {
    Steps,
    Time,
}

#[derive(Args)]
pub(crate) struct CompareArgs {
    /// Run folders, or folders of them
    #[arg(required = true, value_name = "DIR")]
    pub dirs: Vec<PathBuf>,
    /// Also find the steps and the time to this score
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    pub score: Option<f64>,
    /// A column of progress.csv [default: eval/mean_reward if all have it, else the training return]
    #[arg(long)]
    pub key: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Print the result as a Markdown table
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

#[derive(Args)]
#[command(group(
    clap::ArgGroup::new("formats").args(["onnx", "c", "episodes", "minari"]).required(true).multiple(true)
))]
pub(crate) struct ExportArgs {
    /// A run folder, a policy file or a checkpoint; for --minari also a data set
    pub path: PathBuf,
    /// Write the deterministic policy, from raw observation to action
    #[arg(long, value_name = "FILE")]
    pub onnx: Option<PathBuf>,
    /// Further outputs of that model: probabilities, mean, std, log_prob, entropy, value, q_values
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "onnx")]
    pub outputs: Vec<Output>,
    /// Write the same policy as one C header, whose names begin with the file's stem
    #[arg(long, value_name = "FILE.h")]
    pub c: Option<PathBuf>,
    /// Write the episodes that the checkpoint stores to a file that any replay buffer loads
    #[arg(long, value_name = "FILE")]
    pub episodes: Option<PathBuf>,
    /// Write those episodes, or the data set's, to a new folder that Minari loads, such as NAME-v0
    #[arg(long, value_name = "DIR", conflicts_with_all = ["onnx", "c", "episodes"])]
    pub minari: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ImportArgs {
    /// The model's zip
    pub model: PathBuf,
    /// The statistics of the VecNormalize that it was trained with
    #[arg(long, value_name = "FILE.pkl")]
    pub vecnormalize: Option<PathBuf>,
    /// The policy file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Args)]
pub(crate) struct InspectArgs {
    /// A run folder, one of Tolman's files, a Minari data set, a CSV log, or a run file with `[data]`
    pub path: PathBuf,
    /// Say what a CSV log's columns mean, as in data.episode=trial; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub set: Vec<(String, String)>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, as in params.gamma=0.9")?;
    Ok((key.into(), value.into()))
}

/// Takes `100000`, `100_000` and `1e5`, as a run file does.
fn count(text: &str) -> Result<u64, &'static str> {
    let digits = text.replace('_', "");
    let exact = |x: &f64| x.fract() == 0.0 && (0.0..9e15).contains(x);
    let number =
        digits.parse().ok().or_else(|| digits.parse().ok().filter(exact).map(|x: f64| x as u64));
    number.filter(|&number| number > 0).ok_or("it must be a whole number, at least 1")
}
