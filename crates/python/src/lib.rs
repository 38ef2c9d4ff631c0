//! The native half of the Python package, `tolman._native`. Nothing here is public in Python: the
//! classes that people use are in `python/tolman`.

mod assessment;
mod buffer;
mod builtin;
mod checker;
mod codec;
mod command;
mod dataset;
mod envs;
mod error;
mod files;
mod games;
mod log;
mod model;
mod numerics;
mod pictures;
mod policy;
mod remote;
mod sb3;
mod settings;
mod sweep;

use pyo3::prelude::*;

/// The system's allocator returns each update's gradients to the system, and faults them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<assessment::Assessment>()?;
    module.add_class::<buffer::Buffer>()?;
    module.add_class::<builtin::BuiltinEnvs>()?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<games::Seating>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<model::Rollout>()?;
    module.add_class::<policy::Policy>()?;
    module.add_class::<policy::Predictor>()?;
    module.add_class::<remote::Collector>()?;
    module.add_class::<sweep::Trial>()?;
    module.add_function(wrap_pyfunction!(checker::survey_env, module)?)?;
    module.add_function(wrap_pyfunction!(command::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(files::file_kind, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_sheet, module)?)?;
    module.add_function(wrap_pyfunction!(files::write_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(games::is_game, module)?)?;
    module.add_function(wrap_pyfunction!(model::cores, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::cut_after, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::draw_noise, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::mask_width, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::stack_axis, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::standardize, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::unstandardize, module)?)?;
    module.add_function(wrap_pyfunction!(numerics::update_moments, module)?)?;
    module.add_function(wrap_pyfunction!(settings::check_device, module)?)?;
    module.add_function(wrap_pyfunction!(settings::checkpoint_settings, module)?)?;
    module.add_function(wrap_pyfunction!(settings::default_settings, module)?)?;
    module.add_function(wrap_pyfunction!(settings::is_clone, module)?)?;
    module.add_function(wrap_pyfunction!(settings::shaped_for, module)?)?;
    module.add_function(wrap_pyfunction!(settings::is_optional, module)?)?;
    module.add_function(wrap_pyfunction!(settings::is_schedule, module)?)?;
    module.add_function(wrap_pyfunction!(sweep::plan_sweep, module)?)?;
    sb3::register(module)?;
    log::register(module)
}
