use serde_json::Value;
use tolman::buffers::{BUFFER_FORMAT, ReplayBuffer};
use tolman::policy::{CHECKPOINT_FORMAT, CnnKind, Graph, MemorySpec, Op, Policy, Step, fields};
use tolman::store::Reader;
use tolman::train::{CheckpointHead, Dataset};
use tolman::{EnvConfig, RunConfig, policy_path};

use crate::args::InspectArgs;
use crate::data;
use crate::output::{Failure, Outcome, print_fields};

pub(crate) fn inspect(args: &InspectArgs) -> Outcome {
    print_fields(&describe(args).map_err(Failure::refused)?, args.json)
}

type Fields = Vec<(&'static str, Value)>;

fn describe(args: &InspectArgs) -> tolman::Result<Fields> {
    if let Some(data) = data::open(&args.path, &args.set)? {
        return Ok(describe_data(&data));
    }
    let path = policy_path(&args.path);
    let header = Reader::open(&path)?;
    let content = match header.kind() == BUFFER_FORMAT.kind {
        true => describe_buffer(ReplayBuffer::load(&path)?),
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

fn describe_data(data: &Dataset) -> Fields {
    let fields = vec![
        ("kind", "data".into()),
        ("steps", data.steps().into()),
        ("episodes", data.episode_count().into()),
        ("observation_space", data.observation_layout().space().to_string().into()),
        ("action_space", data.action_layout().space().to_string().into()),
    ];
    [fields, data::summary(data)].concat()
}

fn describe_buffer(buffer: ReplayBuffer) -> Fields {
    let mut fields = vec![
        ("algo", Value::Null),
        ("steps", buffer.len().into()),
        ("replay", buffer.config().kind.to_string().into()),
        ("capacity", buffer.config().capacity.into()),
        ("episodes", buffer.episodes().count().into()),
        ("observation_space", buffer.observation_layout().space().to_string().into()),
        ("action_space", buffer.action_layout().space().to_string().into()),
        ("weights_hash", Value::Null),
    ];
    // An empty buffer is no data set.
    fields.extend(Dataset::from_buffer(buffer).iter().flat_map(data::summary));
    fields
}

fn describe_policy(policy: &Policy) -> tolman::Result<Fields> {
    let config = RunConfig::of_policy(policy).ok().flatten();
    let network = policy.network();
    // The whole run file is out of reach if its algorithm is not registered here.
    let env = EnvConfig::of_policy(policy)?;
    let graph = &network.spec().graph;
    let memory = MemorySpec::of(graph)
        .map(|memory| format!("{} × {} {}", memory.layers, memory.kind.name(), memory.size));
    Ok(vec![
        ("algo", policy.origin().algo.as_str().into()),
        ("env", env.as_ref().map(EnvConfig::name).into()),
        ("seed", config.as_ref().and_then(|config| config.seed).into()),
        ("steps", policy.origin().steps.into()),
        ("observation_space", policy.observation_layout().space().to_string().into()),
        ("action_space", policy.action_layout().space().to_string().into()),
        ("normalized", policy.preparer().normalizer().is_some().into()),
        ("frame_stack", policy.preparer().frame_stack().into()),
        ("encoder", describe_encoder(policy).into()),
        ("memory", memory.into()),
        ("layers", layer_sizes(graph).into()),
        ("weights", network.weights().len().into()),
        ("weights_hash", policy.weights_hash().into()),
    ])
}

/// The width of the input to the dense layers after the encoder, and then each one's.
fn layer_sizes(graph: &Graph) -> Vec<usize> {
    let is_layer =
        |step: &&Step| matches!(step.op, Op::Dense { .. }) && !step.name.contains("encoder.");
    let layers = graph.steps().iter().filter(is_layer);
    let inputs = layers.clone().take(1).map(|first| first.reads.width());
    inputs.chain(layers.map(|layer| layer.shape.width())).collect()
}

fn describe_encoder(policy: &Policy) -> Option<String> {
    let graph = &policy.network().spec().graph;
    if let Some(custom) = graph.custom() {
        return Some(format!("custom {:?} {}", custom.name, custom.outputs));
    }
    let is_own = |step: &Step| step.name.contains("encoder.") && !step.name.contains("encoder.cnn");
    if graph.steps().iter().any(is_own) {
        let learned = graph
            .steps()
            .iter()
            .filter(|step| step.name.contains("encoder.") && step.tied.is_none());
        return Some(learned.map(describe_layer).collect::<Vec<_>>().join(", "));
    }
    let field = |field| {
        let is_read = |step: &&Step| matches!(step.op, Op::Field { index, .. } if index == field);
        let mut steps = graph.steps().iter().skip_while(|step| !is_read(step));
        let Some(read) = steps.next() else { return "unread".into() };
        let Some(&Step { op: Op::Conv(filters), .. }) = steps.next() else {
            return format!("flat {}", read.shape.width());
        };
        let features = steps.find(|step| matches!(step.op, Op::Dense { .. }));
        let design = CnnKind::beginning_with(filters).map_or("convolutions", CnnKind::name);
        format!("{design} {}", features.map_or(0, |layer| layer.shape.width()))
    };
    let all = (0..fields(policy.preparer().layout()).count()).map(field);
    graph.has(|op| matches!(op, Op::Field { .. })).then(|| all.collect::<Vec<_>>().join(", "))
}

fn describe_layer(step: &Step) -> String {
    let kind = match step.op {
        Op::Conv(_) => "conv",
        Op::Dense { .. } => "dense",
        Op::Embedding(_) => "embedding",
        Op::Norm(_) | Op::BatchNorm => "norm",
        _ => "weights",
    };
    format!("{kind} {}", step.channels())
}
