use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

/// The exit status of a command that ran, or why it did not.
pub(crate) type Outcome = Result<u8, Failure>;

pub(crate) struct Failure {
    pub status: u8,
    pub message: String,
}

impl Failure {
    /// Bad usage, settings or input, found before any work began.
    pub fn refused(error: impl Display) -> Self {
        Self { status: 2, message: error.to_string() }
    }

    /// A failure while running.
    pub fn failed(error: impl Display) -> Self {
        Self { status: 1, message: error.to_string() }
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Writes a command's result to standard output.
pub(crate) fn print(text: impl Display) -> Outcome {
    match writeln!(io::stdout(), "{text}") {
        // A reader such as `head` may stop early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot print the result: {error}")))
        }
        _ => Ok(0),
    }
}

/// Prints named results as one JSON object, or as a line each.
pub(crate) fn print_fields(fields: &[(&str, Value)], json: bool) -> Outcome {
    if json {
        return print(fields.iter().cloned().collect::<Value>());
    }
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let line = |(name, value): &(&str, Value)| match value {
        Value::Null => None,
        // Text from a file must not steer the terminal.
        Value::String(text) if !text.contains(char::is_control) => {
            Some(format!("{name:width$}  {text}"))
        }
        Value::Number(number) if number.is_f64() => {
            Some(format!("{name:width$}  {:.2}", number.as_f64()?))
        }
        _ => Some(format!("{name:width$}  {value}")),
    };
    print(fields.iter().filter_map(line).collect::<Vec<_>>().join("\n"))
}

/// Other programs take `-` for the standard output, so nobody means a file of that name.
pub(crate) fn refuse_dash(output: &Path) -> Result<(), Failure> {
    match output == Path::new("-") {
        true => Err(Failure::refused("cannot write to the standard output (-); give a name")),
        false => Ok(()),
    }
}

/// Refuses, before any work, to write where no file can be, or over something precious. A Tolman
/// file may be replaced only by one of its own `kind`. Returns the path in its one true spelling.
pub(crate) fn check_output(path: &Path, kind: Option<&str>) -> Result<PathBuf, Failure> {
    refuse_dash(path)?;
    let refuse =
        |reason: &str| Err(Failure::refused(format!("cannot write {}: {reason}", path.display())));
    let in_folder = || Some(path.with_file_name(".").canonicalize().ok()?.join(path.file_name()?));
    let Some(real) = path.canonicalize().ok().or_else(in_folder) else {
        return refuse("its folder does not exist");
    };
    if real.exists() && !real.is_file() {
        return refuse("it is not a regular file");
    }
    if tolman::is_run_file(&real) {
        return refuse("it belongs to a run");
    }
    tolman::store::expect_replaceable(path, kind).map_err(Failure::refused)?;
    Ok(real)
}
