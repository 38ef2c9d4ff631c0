//! The environments that a trainer sees: Python's, built-in ones, or none.

mod absent;
mod goal;
mod outcome;
mod vector;

pub(crate) use absent::NoEnvs;
pub(crate) use outcome::infos_of;
pub(crate) use vector::PythonEnvs;
