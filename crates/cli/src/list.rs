use tolman::nn::built_devices;
use tolman::train::DeviceKind;
use tolman::{Algo, EnvConfig, presets};

use crate::output::{Outcome, print};

pub(crate) fn list() -> Outcome {
    let mut lines = vec![
        format!(
            "Algorithms:   {}",
            [tolman::AUTO].into_iter().chain(Algo::names()).collect::<Vec<_>>().join(", ")
        ),
        format!("Environments: {}", EnvConfig::names().collect::<Vec<_>>().join(", ")),
        format!(
            "Devices:      {}",
            built_devices().map(DeviceKind::name).collect::<Vec<_>>().join(", ")
        ),
        format!("Instructions: {}", tolman_kernels::instructions()),
        "Presets:".into(),
    ];
    for algo in Algo::names() {
        let envs: Vec<_> =
            presets().filter(|(name, _)| *name == algo).map(|(_, env)| env).collect();
        if !envs.is_empty() {
            lines.push(format!("  {algo:<11} {}", envs.join(", ")));
        }
    }
    print(lines.join("\n"))
}
