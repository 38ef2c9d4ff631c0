//! Compiles exported headers, and runs them beside the runtime. It needs `cc` and `c++`.
#![cfg(unix)]

mod agreement;
mod failures;
mod files;
mod policies;
mod program;
