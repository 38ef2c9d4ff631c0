use serde_json::{Map, Value};
use tolman::{Error, RunFile};

use crate::args::{CommonArgs, TuneArgs};
use crate::host::{Host, needed};
use crate::output::{Failure, Outcome, print_fields};

pub(crate) fn tune(args: TuneArgs, host: Option<&dyn Host>) -> Outcome {
    let CommonArgs { ray_address, quiet, json } = args.common;
    let mut file = RunFile::read(&args.file).map_err(Failure::refused)?;
    file.follow_recipe(host.map(Host::env_source).as_deref()).map_err(Failure::refused)?;
    let sweep = file.sweep().map_err(Failure::refused)?;
    let host = needed(host)?;
    host.connect(ray_address.as_deref(), sweep.settings.cpus as f64).map_err(Failure::refused)?;
    let result = host.tune(sweep, args.out.as_deref(), !quiet).map_err(|error| match error {
        Error::Folder(_) => Failure::refused(error),
        _ => Failure::failed(error),
    })?;
    let Some(result) = result else { return Ok(130) };
    if quiet && !json {
        return Ok(0);
    }
    let fields: Map<String, Value> = serde_json::from_str(&result).map_err(Failure::failed)?;
    print_fields(&Vec::from_iter(fields.iter().map(|(name, value)| (&**name, value.clone()))), json)
}
