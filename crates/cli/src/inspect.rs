use serde_json::Value;
use tolman::buffers::{BUFFER_FORMAT, ReplayBuffer};
use tolman::policy::{CHECKPOINT_FORMAT, EncoderSpec, FieldSpec, Policy};
use tolman::store::Reader;
use tolman::train::CheckpointHead;
use tolman::{RunConfig, policy_path};

use crate::args::InspectArgs;
use crate::output::{Failure, Outcome, print_fields};

pub(crate) fn inspect(args: &InspectArgs) -> Outcome {
    print_fields(&describe(args).map_err(Failure::refused)?, args.json)
}

type Fields = Vec<(&'static str, Value)>;

fn describe(args: &InspectArgs) -> tolman::Result<Fields> {
    let path = policy_path(&args.path);
    let header = Reader::open(&path)?;
    let content = match header.kind() == BUFFER_FORMAT.kind {
        true => describe_buffer(&ReplayBuffer::load(&path)?),
        false => describe_policy(&Policy::load(&path)?)?,
    };
    let mut fields = [
        vec![("kind", header.kind().into()), ("format_version", header.version().into())],
        content,
    ]
    .concat();
    if header.kind() == CHECKPOINT_FORMAT.kind {
        let episodes = CheckpointHead::read(&path)?.into_episodes()?;
        fields.push(("stored_episodes", episodes.episodes().count().into()));
    }
    Ok(fields)
}

fn describe_buffer(buffer: &ReplayBuffer) -> Fields {
    vec![
        ("algo", Value::Null),
        ("steps", buffer.len().into()),
        ("replay", buffer.config().kind.to_string().into()),
        ("capacity", buffer.config().capacity.into()),
        ("episodes", buffer.episodes().count().into()),
        ("observation_space", buffer.observation_layout().space().to_string().into()),
        ("action_space", buffer.action_layout().space().to_string().into()),
        ("weights_hash", Value::Null),
    ]
}

fn describe_policy(policy: &Policy) -> tolman::Result<Fields> {
    let (config, network) = (RunConfig::of_policy(policy)?, policy.network());
    Ok(vec![
        ("algo", policy.origin().algo.as_str().into()),
        ("env", config.as_ref().map(|config| config.env.name()).into()),
        ("seed", config.as_ref().and_then(|config| config.seed).into()),
        ("steps", policy.origin().steps.into()),
        ("observation_space", policy.observation_layout().space().to_string().into()),
        ("action_space", policy.action_layout().space().to_string().into()),
        ("normalized", policy.preparer().normalizer().is_some().into()),
        ("frame_stack", policy.preparer().frame_stack().into()),
        ("encoder", network.spec().encoder.as_ref().map(describe_encoder).into()),
        (
            "memory",
            network
                .spec()
                .memory
                .map(|memory| format!("{} × {} {}", memory.layers, memory.kind.name(), memory.size))
                .into(),
        ),
        ("layers", network.spec().mlp.sizes.as_slice().into()),
        ("weights", network.weights().len().into()),
        ("weights_hash", policy.weights_hash().into()),
    ])
}

fn describe_encoder(encoder: &EncoderSpec) -> String {
    let field = |field: &FieldSpec| match field {
        FieldSpec::Flat(width) => format!("flat {width}"),
        FieldSpec::Cnn(cnn) => format!("{} {}", cnn.kind.name(), cnn.outputs),
        FieldSpec::Unread => "unread".into(),
        other => format!("{other:?}"),
    };
    match encoder {
        EncoderSpec::Fields(fields) => fields.iter().map(field).collect::<Vec<_>>().join(", "),
        EncoderSpec::Custom(custom) => format!("custom {:?} {}", custom.name, custom.outputs),
        other => format!("{other:?}"),
    }
}
