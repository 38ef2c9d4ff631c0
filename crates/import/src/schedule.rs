//! Pickled schedules. Their code is never run, so only those that are known by name can be read.

use serde_json::{Value, json};

use crate::numpy::number;
use crate::pickle::Object;

/// SB3 wraps a schedule at most this many times.
const MAX_WRAPPERS: usize = 8;

/// A straight line over the share `end_fraction` of the run.
#[derive(Clone, Copy)]
pub struct Line {
    start: f64,
    end: f64,
    end_fraction: f64,
}

impl Line {
    pub fn read(mut object: Object<'_>) -> Option<Self> {
        for _ in 0..MAX_WRAPPERS {
            if let Ok(value) = number(object) {
                return Some(Self { start: value, end: value, end_fraction: 1.0 });
            }
            let class = object.call().ok()?.0.name();
            let attributes = |names: &[&str]| {
                names.iter().map(|name| object.attribute(name).ok()).collect::<Option<_>>()
            };
            // A closure's values are in the order of their names.
            let (kind, values): (_, Vec<_>) = match class.as_str() {
                "stable_baselines3.common.utils.FloatSchedule" => {
                    ("wrapper", attributes(&["value_schedule"])?)
                }
                "stable_baselines3.common.utils.ConstantSchedule" => {
                    ("wrapper", attributes(&["val"])?)
                }
                "stable_baselines3.common.utils.LinearSchedule" => {
                    ("line", attributes(&["end", "end_fraction", "start"])?)
                }
                "rl_zoo3.utils.SimpleLinearSchedule" => {
                    ("to zero", attributes(&["initial_value"])?)
                }
                _ => match object.function()? {
                    ("constant_fn.<locals>.func" | "get_schedule_fn.<locals>.<lambda>", values) => {
                        ("wrapper", values)
                    }
                    ("get_linear_fn.<locals>.func", values) => ("line", values),
                    // That of the RL Zoo, and of SB3's documentation.
                    ("linear_schedule.<locals>.func", values) => ("to zero", values),
                    _ => return None,
                },
            };
            let numbers = Vec::from_iter(values.iter().map(|&value| number(value).ok()));
            match (kind, &numbers[..]) {
                ("wrapper", [_]) => object = values[0],
                ("line", &[Some(end), Some(end_fraction), Some(start)]) => {
                    return Some(Self { start, end, end_fraction });
                }
                ("to zero", &[Some(start)]) => {
                    return Some(Self { start, end: 0.0, end_fraction: 1.0 });
                }
                _ => return None,
            }
        }
        None
    }

    /// Whether it could have given `value` at about the time when the share `remaining` was left. A
    /// script's function may have a known name and other code.
    pub fn gives(self, value: f64, remaining: f64) -> bool {
        let done = ((1.0 - remaining) / self.end_fraction).min(1.0);
        let span = self.end - self.start;
        span == 0.0 || (self.start + done * span - value).abs() <= 0.05 * span.abs()
    }

    /// As a run file has it.
    pub fn to_value(self) -> Value {
        let Self { start, end, end_fraction } = self;
        if start == end {
            json!(start)
        } else {
            json!({ "start": start, "end": end, "end_fraction": end_fraction })
        }
    }
}
