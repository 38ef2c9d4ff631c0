//! Cargo heeds the features of build-dependencies, which macros share, only if this file exists.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
