//! Reading a policy file, with far less code than `Policy::from_bytes` would bring.
//!
//! This goes through a [`Tree`], skips any critic, and leaves out the conversion from format 1.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tolman_policy::store::Reader;
use tolman_policy::{CHECKPOINT_FORMAT, Network, NetworkSpec, Origin, POLICY_FORMAT, Policy};
use tolman_spaces::Layout;
use tolman_spaces::transform::Preparer;

use crate::runtime::Result;
use crate::tree::Tree;

const _: () = assert!(POLICY_FORMAT.version == 2, "teach `read` the new format");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    origin: Origin,
    observations: Preparer,
    actions: Layout,
    network: NetworkSpec,
    #[serde(rename = "critic")]
    _critic: Option<IgnoredAny>,
}

pub fn read(bytes: &[u8]) -> Result<Policy> {
    let mut file = Reader::from_bytes(bytes)?;
    file.check_format(&[POLICY_FORMAT, CHECKPOINT_FORMAT])?;
    if file.version() == 1 {
        return Err("the data has format version 1: load and save it in Rust or Python".into());
    }
    let description = file.value("policy")?;
    let weights = file.array("weights")?;
    let policy = assemble(&description, &weights).map_err(|error| file.damaged(error))?;
    file.finish()?;
    Ok(policy)
}

fn assemble(description: &Tree, weights: &[f32]) -> Result<Policy> {
    let Description { origin, observations, actions, network, .. } =
        Description::deserialize(description)?;
    let network = Network::new(network, &actions, weights)?;
    Ok(Policy::new(origin, observations, Arc::new(network))?)
}
