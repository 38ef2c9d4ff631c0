"""Writes the golden files of a format version, and the actions that their policies must give.

Usage: scripts/loopback-only scripts/python scripts/record_golden.py FOLDER

The Python package must be installed. Runs that the folder already holds stay as they are. A new version gets a new folder.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from tolman import PPO
from tolman.buffers import PrioritizedReplayBuffer
from tolman_files import act, sections

COMMON = "--seed 0 --set policy.net_arch=[6] --set env_kwargs.max_episode_steps=9 --set eval=false"
# These stop in mid-rollout and in mid-episode, after the buffers have wrapped around.
ON_POLICY = "--n-envs 2 --set params.n_steps=8 --set params.learning_rate=0.05"
OFF_POLICY = (
    "--n-envs 1 --set params.learning_starts=12 --set params.buffer_size=30 --set params.train_freq=1 "
    "--set params.gradient_steps=1 --set params.batch_size=8 --set params.learning_rate=0.02"
)
META = "--n-envs 1 --set params.n_trials=1 --set env_kwargs.max_episode_steps=4"
STOP = "--set eval.every=44 --set eval.episodes=1 --set stop.score=-1e9 --steps 1000"
RUNS = {
    "ppo": f"ppo Pendulum-v1 {ON_POLICY} --set normalize=true --set frame_stack=2 --set checkpoint.store_episodes=2",
    "a2c": f"a2c CartPole-v1 {ON_POLICY}",
    "dqn": f"dqn BitFlipping-v0 {OFF_POLICY} --set env_kwargs.n_bits=3",
    "rainbow": f"rainbow CartPole-v1 {OFF_POLICY} --set policy.n_atoms=3",
    "td3": f"td3 Pendulum-v1 {OFF_POLICY} --set policy.batch_norm=true --set replay.kind=episodic",
    "sac": f"sac Pendulum-v1 {OFF_POLICY} --set policy.layer_norm=true --set replay.kind=prioritized-episodic",
    "residual": f"sac Pendulum-v1 {OFF_POLICY} --set policy.rms_norm=true --set policy.residual_blocks=1 "
    "--set policy.dropout=0.1 --set policy.activation=gelu --set policy.optimizer_class=adamw",
    "crossq": f"crossq Pendulum-v1 {OFF_POLICY} --set policy.n_atoms=3 --set policy.unit_weights=true",
    "pqn": f"pqn CartPole-v1 {ON_POLICY}",
    "lstm": f"ppo PendulumNoVel-v1 {ON_POLICY} --set policy.memory.size=3 --set policy.memory.layers=2",
    "pixels": f"dqn MiniBreakout-v0 {OFF_POLICY} --set policy.features_dim=3 --set policy.memory.size=4 "
    "--set policy.memory.kind=gru --set params.learning_rate=0.001",
    "attention": f"ppo Pendulum-v1 {ON_POLICY} --set frame_stack=12 "
    "--set policy.extractors=[{shape=[3,6,2],channels='last',layers=["
    "{conv={filters=4,kernel=[1,2],stride=[1,2],padding=1,dilation=2}},"
    "'sigmoid',{max_pool={kernel=2,stride=1}},{attention=2},{pool='sum'}]}]",
    "steps": f"ppo Pendulum-v1 {ON_POLICY} --set policy.encoder_graph=["
    "{op={field={index=0,shape={row=3}}},inputs=[]},{op={function={above=0.5}},inputs=[0]},"
    "{name='encoder.0',op={embedding={count=2,width=2}},inputs=[1]},"
    "{name='encoder.1',op={dense={outputs=2}},inputs=[2],frozen=['bias']},"
    "{op={dense={outputs=2}},inputs=[3],tied=3},{name='encoder.2',op={weights=3},inputs=[]},"
    "{op={constant=[1,-2,3]},inputs=[]},{op='mul',inputs=[0,6]},{op='concat',inputs=[4,5,7]}]",
    "workers": f"ppo CartPole-v1 {ON_POLICY} --workers 2",
    "trpo": f"trpo Pendulum-v1 {ON_POLICY}",
    "reps": f"reps CartPole-v1 {ON_POLICY}",
    "te-ppo": f"te-ppo PointGoals-v0 {ON_POLICY} --set params.task_embedding.latent_length=2 "
    "--set params.task_embedding.inference_net_arch=[3]",
    "appo": f"appo CartPole-v1 {ON_POLICY} --set params.curiosity={{net_arch=[3],features_dim=2}}",
    "iqn": f"iqn CartPole-v1 {OFF_POLICY} --set policy.n_quantiles=3",
    "acer": "acer CartPole-v1 --n-envs 1 --set params.learning_starts=12 --set params.buffer_size=30 "
    "--set params.n_steps=5 --set params.batch_size=2 --set params.learning_rate=0.02",
    "sac-discrete": f"sac CartPole-v1 {OFF_POLICY}",
    # These stop in mid-trial, after adapting.
    "maml": f"maml PointNavigation-v0 {META} --set env_kwargs.episodes=4 --set params.adaptation_steps=1",
    "pearl": f"pearl PointNavigation-v0 {META} --set env_kwargs.episodes=2 --set params.gradient_steps=2 "
    "--set policy.context_net_arch=[3]",
    # These learn from the episodes that td3 played.
    **{name: f"{name} Pendulum-v1 --data DATA" for name in ("bc", "td3-bc", "iql", "cql")},
    "tuned-sac": f"sac Pendulum-v1 {OFF_POLICY} --data DATA --set params.fine_tuning.critic_warmup=5",
    "tuned-ppo": f"ppo Pendulum-v1 {ON_POLICY} --set params.fine_tuning.critic_warmup=1",
    # These stop in their second generation. ARS has more environments than candidates.
    "cem": "cem CartPole-v1 --n-envs 1 --set params.population_size=3 --set params.elite_fraction=0.7",
    "cma-es": "cma-es Pendulum-v1 --n-envs 1 --set params.population_size=3",
    "ars": "ars Pendulum-v1 --n-envs 4 --set params.n_delta=1 --set policy.with_bias=false "
    "--set policy.squash_output=false",
}


def draw_episode(box: dict[str, Any], rng: Any) -> Any:
    shape = (6, np.prod(box["shape"]))
    if box["plane"] == "bytes":
        return (255 * (rng.random(shape) < rng.random((6, 1)))).tolist()
    return rng.normal(0, 3, shape).round(2).tolist()


def record_from_python(folder: Path) -> None:
    """A model with the kinds of space that no built-in task has, and a buffer with priorities."""
    if (folder / "prioritized.buffer.tolman").exists():
        return
    cart_pole = gym.make("CartPole-v1", max_episode_steps=9)
    nested = spaces.Tuple([cart_pole.observation_space, spaces.MultiDiscrete([2, 3], start=[0, 4])])
    env = gym.wrappers.TransformObservation(cart_pole, lambda obs: (obs, np.array([1, 5])), nested)
    policy = {"net_arch": [6], "activation": "leaky_relu"}
    model = PPO("MultiInputPolicy", env, n_steps=8, batch_size=8, policy_kwargs=policy, seed=0)
    model.learn(16).verbose = 1
    model.save(folder / "python" / "nested.tolman")

    buffer = PrioritizedReplayBuffer(
        30, cart_pole.observation_space, cart_pole.action_space, seed=0
    )
    for seed in range(2):
        obs, _ = cart_pole.reset(seed=seed)
        for step in range(9):
            next_obs, reward, terminated, truncated, _ = cart_pole.step(step % 2)
            buffer.add(obs, step % 2, float(reward), next_obs, terminated, truncated)
            obs = next_obs
    buffer.update_priorities(buffer.sample(4).handles, np.arange(1.0, 5.0))
    buffer.save(folder / "prioritized.buffer.tolman")


def tolman(line: str) -> None:
    command = [sys.executable, "-m", "tolman", *line.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main(folder: Path) -> None:
    data = folder / "data" / "pendulum.tolman"
    data.parent.mkdir(parents=True, exist_ok=True)
    record_from_python(folder)
    rng, actions = np.random.default_rng(0), folder / "actions.toml"
    expected = [actions.read_text()] if actions.exists() else []
    for name, arguments in RUNS.items():
        policy = folder / f"{name}.policy.tolman"
        if policy.exists():
            continue
        with tempfile.TemporaryDirectory() as out:
            given = arguments.replace("DATA", str(data))
            tolman(f"train {COMMON} {given} {STOP} --out {out} --quiet")
            for kind in ("policy", "checkpoint"):
                shutil.copy(f"{out}/{kind}.tolman", folder / f"{name}.{kind}.tolman")
            if played := {"a2c": folder / "a2c.buffer.tolman", "td3": data}.get(name):
                tolman(f"eval {out} --episodes 2 --save-episodes {played}")
        box = sections(policy)[0][1]["observations"]["space"].get("box")
        if box:
            # An episode of one action throughout would prove little.
            episodes = (draw_episode(box, rng) for _ in range(1000))
            episode = next(one for one in episodes if len(np.unique(act(policy, one))) > 1)
            expected.append(f"[{name}]\nepisode = {episode}\nactions = {act(policy, episode)}\n")
    actions.write_text("\n".join(expected))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
