//! Joins the stages into a header.

use std::path::Path;

use tolman_policy::Policy;

use crate::code::{Code, Span};
use crate::observations::Observation;
use crate::ports::Argument;
use crate::tables::Type;
use crate::text::{comment, prefix};
use crate::{Error, actions, helpers, network, recording, self_test};

/// The text of a C99 header that takes the policy's most likely action for a raw observation.
///
/// Its names begin with `name`, which is first made an identifier: `2-legs` gives
/// `policy_2_legs_act`. A policy with a custom encoder gives [`Error::Unsupported`].
pub fn to_c(policy: &Policy, name: &str) -> Result<String, Error> {
    let observation = Observation::new(policy);
    let action = Argument::action(policy.action_layout());
    let mut code = Code::default();
    let output = act(&mut code, policy, &observation, &action)?;
    let act = code.finish(1);

    let mut arrays = Vec::from_iter(code.carried.clone());
    arrays.push(("scratch".into(), (Type::Float, code.scratch.needed())));
    let (mut members, mut ram) = (String::new(), 0);
    for (name, (of, len)) in arrays {
        members += &format!("    {of} {name}[{len}];\n");
        ram = len.saturating_mul(of.bytes()).saturating_add(ram);
        code.fill(&Span::of(format!("state->{name}"), len), 0);
    }
    if ram > i32::MAX as usize {
        return Err(Error::TooLarge { bytes: ram });
    }
    let reset = code.finish(1);

    let records = recording::record(policy)?;
    let self_test = self_test::functions(&mut code, &records, &observation.argument, &action);
    let header = format!(
        include_str!("header.h.in"),
        about = about(policy),
        flash = code.tables.bytes(),
        ram = ram,
        weights = policy.network().spec().graph.parameters(),
        observation_type = observation.argument.definition(),
        action_type = action.definition(),
        outputs = output.len,
        members = members,
        observation = observation.argument.parameter(),
        action = action.parameter(),
        tables = code.tables,
        helpers = helpers::needed_by(&act),
        reset = reset,
        act = act,
        output_start = output.start,
        self_test = self_test,
    );
    let header = header.replace("$#", &fingerprint(&header));
    let prefix = prefix(name);
    Ok(header.replace("$$", &prefix.to_uppercase()).replace('$', &prefix))
}

/// Writes the header of [`to_c`] to a file, atomically. Its names begin with the file's stem.
///
/// It replaces only what [`expect_replaceable`] allows.
pub fn save_c(policy: &Policy, path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    expect_replaceable(path)?;
    let header = to_c(policy, &path.file_stem().unwrap_or_default().to_string_lossy())?;
    Ok(tolman_store::write_bytes(path, header.as_bytes())?)
}

/// Checks that any file at `path` is empty or an exported header, so that a program can refuse
/// before any work what [`save_c`] would.
pub fn expect_replaceable(path: impl AsRef<Path>) -> Result<(), Error> {
    let start = b"/* A trained policy, from raw observation to action,";
    Ok(tolman_policy::expect_replaceable_by_export(path.as_ref(), "a C header", start)?)
}

/// Writes the body of `$_act`, and returns where it leaves the network's output.
fn act(
    code: &mut Code,
    policy: &Policy,
    observation: &Observation<'_>,
    action: &Argument<'_>,
) -> Result<Span, Error> {
    let network = policy.network();
    let (output, memory) = network::forward(code, network, observation)?;
    let head = actions::head(code, network, &output)?;
    if let Some(mask) = observation.mask() {
        actions::apply_mask(code, mask, action, &head);
    }
    code.line("/* Nothing fails from here on, so the action and the episode may change. */");
    actions::put_out(code, action, &head, network.distribution().is_squashed())?;
    observation.remember(code);
    if let Some(memory) = memory {
        code.copy(&memory.after, &memory.before);
    }
    Ok(output)
}

/// The FNV-1a hash that ends the include guard. With it, two headers of one prefix clash unless they
/// are the same, where a guard of the name alone would silently skip the second.
fn fingerprint(header: &str) -> String {
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", header.bytes().fold(0x811c_9dc5, mix))
}

/// The lines of the first comment that say which policy this is.
fn about(policy: &Policy) -> String {
    let origin = policy.origin();
    let facts = [
        ("Exported by", format!("tolman-c {}", env!("CARGO_PKG_VERSION"))),
        ("Algorithm", origin.algo.clone()),
        ("Steps of training", origin.steps.to_string()),
        ("Observations", policy.observation_layout().space().to_string()),
        ("Actions", policy.action_layout().space().to_string()),
        ("Frame stack", policy.preparer().frame_stack().to_string()),
        ("SHA-256 of the weights", policy.weights_hash()),
    ];
    // Our own labels are whole files of settings.
    let labels = origin.labels.iter().filter(|(key, _)| !key.starts_with("tolman."));
    let lines = facts.into_iter().chain(labels.map(|(key, value)| (&**key, value.clone())));
    lines.map(|(key, value)| format!(" * {}: {}\n", comment(key), comment(&value))).collect()
}
