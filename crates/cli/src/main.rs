//! The `tolman` command.

/// burn's graph makes many small allocations, which the system's allocator is slower at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tolman_cli::run(std::env::args_os()).into()
}
