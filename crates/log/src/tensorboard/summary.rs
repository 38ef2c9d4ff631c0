//! Metrics, images and hyper-parameters in the form that TensorBoard's plugins read.

use prost::Message;

use super::EncodedImage;
use super::proto::{self, HParamsPluginData, ProtobufValue, Summary, SummaryValue};
use crate::clock::unix_time;
use crate::{Metric, Metrics};

pub(super) fn metrics(metrics: &Metrics) -> Summary {
    let values = metrics.iter().map(|(key, value)| match value {
        Metric::Text(content) => text(key, content),
        number => SummaryValue {
            tag: key.to_owned(),
            simple_value: number.as_f64().map(|real| real as f32),
            ..Default::default()
        },
    });
    Summary { value: values.collect() }
}

fn text(key: &str, content: &str) -> SummaryValue {
    // TensorBoard renders text as Markdown or HTML; both leave an escaped `<pre>` block alone.
    let escaped = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    SummaryValue {
        tensor: Some(proto::TensorProto {
            dtype: proto::DT_STRING,
            string_val: vec![format!("<pre>{escaped}</pre>")],
        }),
        // A tag belongs to one plugin, so the suffix leaves the key free for numbers.
        ..for_plugin("text", &format!("{key}/text_summary"), Vec::new())
    }
}

pub(super) fn image(key: &str, image: EncodedImage) -> Summary {
    let EncodedImage { width, height, bytes } = image;
    let image = Some(proto::Image { height, width, encoded_image_string: bytes });
    Summary { value: vec![SummaryValue { tag: key.to_owned(), image, ..Default::default() }] }
}

pub(super) fn hparams(hparams: &Metrics, metric_keys: &[&str]) -> Summary {
    let mut experiment = proto::Experiment::default();
    let mut session = proto::SessionStartInfo {
        start_time_secs: unix_time().as_secs_f64(),
        ..Default::default()
    };
    for (key, value) in hparams.iter() {
        let (r#type, value) = hparam(value);
        let name = key.to_owned();
        session.hparams.insert(name.clone(), value);
        experiment.hparam_infos.push(proto::HParamInfo { name, r#type });
    }
    for &key in metric_keys {
        let name = Some(proto::MetricName { tag: key.into() });
        experiment.metric_infos.push(proto::MetricInfo { name });
    }

    let mut value = Vec::new();
    // With no experiment, TensorBoard offers every scalar as a metric instead of none.
    if !metric_keys.is_empty() {
        let data = HParamsPluginData { experiment: Some(experiment), session_start_info: None };
        value.push(for_hparams("_hparams_/experiment", &data));
    }
    let data = HParamsPluginData { experiment: None, session_start_info: Some(session) };
    value.push(for_hparams("_hparams_/session_start_info", &data));
    Summary { value }
}

/// The type and the value of a hyper-parameter.
fn hparam(value: &Metric) -> (i32, ProtobufValue) {
    let mut encoded = ProtobufValue::default();
    let r#type = match value {
        Metric::Text(text) => {
            encoded.string_value = Some(text.clone());
            proto::DATA_TYPE_STRING
        }
        Metric::Bool(flag) => {
            encoded.bool_value = Some(*flag);
            proto::DATA_TYPE_BOOL
        }
        // The tab is served as JSON, and one such number would make the whole request fail.
        Metric::Real(real) if !real.is_finite() => return hparam(&real.to_string().into()),
        number => {
            encoded.number_value = number.as_f64();
            proto::DATA_TYPE_FLOAT64
        }
    };
    (r#type, encoded)
}

fn for_hparams(tag: &str, data: &HParamsPluginData) -> SummaryValue {
    for_plugin("hparams", tag, data.encode_to_vec())
}

fn for_plugin(plugin: &str, tag: &str, content: Vec<u8>) -> SummaryValue {
    let plugin_data = Some(proto::PluginData { plugin_name: plugin.to_owned(), content });
    SummaryValue {
        tag: tag.to_owned(),
        metadata: Some(proto::SummaryMetadata { plugin_data }),
        ..Default::default()
    }
}
