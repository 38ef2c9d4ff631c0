"""Records checkpoints of format 1, each with what release 0.1.0 made of it a little later.

Usage: python3 scripts/record_continued.py TOLMAN_0_1_0 crates/tolman/tests/golden/1/continued

Between them, the runs have every order of a model's sections that the format knows.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# With a large `eps`, rounding does not decide the step where a gradient is 0.
COMMON = (
    "params.learning_rate=0.01 policy.optimizer_kwargs.eps=0.01 env_kwargs.max_episode_steps=9 "
    "n_envs=1 seed=0 steps=1000 eval.episodes=1 stop.score=-1e9 policy.net_arch=[4,3]"
)
ON_POLICY = "params.n_steps=8 params.batch_size=8 params.n_epochs=2"
OFF_POLICY = (
    "params.learning_starts=12 params.buffer_size=30 params.train_freq=1 "
    "params.gradient_steps=1 params.batch_size=8"
)
IMAGES = "policy.features_dim=2"
MEMORY = "policy.memory.size=3"
NOISE = "policy.n_atoms=3 params.target_update_interval=5"
RUNS = {
    "shared": f"ppo Pendulum-v1 {ON_POLICY} params.use_sde=true policy.net_arch.shared=[5]",
    "memory": f"ppo Pendulum-v1 {ON_POLICY} {MEMORY} policy.memory.layers=2",
    "shared-memory": f"ppo Pendulum-v1 {ON_POLICY} {MEMORY} policy.memory.critic=shared",
    "encoders": f"ppo MiniBreakout-v0 {ON_POLICY} {IMAGES} {MEMORY} policy.share_features_extractor=false",
    "tasks": f"te-ppo PointGoals-v0 {ON_POLICY} params.task_embedding.inference_net_arch=[3]",
    "noise": f"rainbow MiniBreakout-v0 {OFF_POLICY} {NOISE} {IMAGES} {MEMORY} policy.layer_norm=true",
    "noise-and-batch-norm": f"rainbow CartPole-v1 {OFF_POLICY} {NOISE} policy.batch_norm=true",
    "td3": f"td3 Pendulum-v1 {OFF_POLICY} policy.batch_norm=true",
    "sac": f"sac Pendulum-v1 {OFF_POLICY} params.use_sde=true policy.n_critics=3",
    "tqc": f"tqc Pendulum-v1 {OFF_POLICY} policy.n_quantiles=3 policy.batch_norm=true params.use_sde=true",
}


def main(tolman: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, line in RUNS.items():
        algo, env, *settings = line.split()
        for moment, steps in [("before", 28), ("after", 36)]:
            changes = [
                f"--set={one}" for one in [*COMMON.split(), *settings, f"eval.every={steps}"]
            ]
            with tempfile.TemporaryDirectory() as out:
                subprocess.run(
                    [tolman, "train", algo, env, *changes, "--out", out, "--quiet"], check=True
                )
                shutil.copy(f"{out}/checkpoint.tolman", folder / f"{name}.{moment}.tolman")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
