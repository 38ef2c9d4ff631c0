//! The `tolman` command.

fn main() -> std::process::ExitCode {
    tolman_cli::run(std::env::args_os()).into()
}
