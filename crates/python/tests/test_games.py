"""Games of several agents, in both of PettingZoo's APIs, from Python and from the command."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import toy_games
from mpe2 import simple_spread_v4
from pettingzoo.butterfly import knights_archers_zombies_v11
from pettingzoo.classic import connect_four_v3
from PIL import Image
from tolman import ARS, DQN, PPO, SAC, MaskablePPO, Policy, RecurrentPPO
from tolman.common.callbacks import CheckpointCallback, EvalCallback
from tolman.common.evaluation import evaluate_policy
from tolman.common.logger import configure
from tolman.common.vec_env import DummyVecEnv, VecNormalize
from toy_games import Crowd, Relay

BOTH = pytest.mark.parametrize("toy", [Relay, Crowd])
SEPARATE = {"shared": False}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ppo(env, algorithm=PPO, policy="MlpPolicy", **arguments):
    small = {"n_steps": 7, "batch_size": 7, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
    return algorithm(policy, env, **{"seed": 1, **small, **arguments})


def hashes(model):
    return [policy.weights_hash() for policy in [*model.policies.values(), *model.pool]]


def first_episodes(env):
    """Each agent's steps, as (time, reward, next time, ending)."""
    buffer = DQN("MlpPolicy", env, learning_starts=999, seed=0).learn(30).replay_buffer
    endings = np.where(buffer.timeouts, "truncated", np.where(buffer.dones, "terminated", ""))
    columns = buffer.observations[..., 0], buffer.rewards, buffer.next_observations[..., 0], endings
    return [
        [tuple(column[step, row].item() for column in columns) for step in range(last + 1)]
        for row, last in enumerate(buffer.dones.argmax(0))
    ]


def test_in_turns_a_reward_goes_once_to_the_latest_action_of_whoever_gets_it():
    assert first_episodes(Relay()) == [
        [(0, 1 + 2, 2, ""), (2, 4, 3, "terminated")],
        [(1, 1 + 2 + 4 + 100 + 8, 4, ""), (4, 16 + 32, 6, "terminated")],
        [(3, 4 + 8 + 16, 5, ""), (5, 32, 6, "truncated")],
    ]


def test_in_parallel_each_agent_joins_and_leaves_by_itself():
    assert first_episodes(Crowd()) == [
        [(0, 1, 1, ""), (1, 2, 2, "terminated")],
        [(0, 11, 1, ""), (1, 12, 2, ""), (2, 13, 3, ""), (3, 14, 4, "truncated")],
        [(1, 22, 2, ""), (2, 23, 3, ""), (3, 24, 4, "terminated")],
    ]


@BOTH
def test_masks_in_infos_are_obeyed_by_learners_and_random_players(toy):
    last = toy.possible_agents[-1]
    agents = {"players": {last: "random"}, "global_state": True}
    model = ppo(toy(masked=True), MaskablePPO, agents=agents).learn(60)
    for mask in np.eye(3):
        assert model.predict(np.zeros(2), action_masks=mask)[0] == mask.argmax()
    DQN("MlpPolicy", toy(masked=True), learning_starts=10, seed=0).learn(40)


@BOTH
@pytest.mark.parametrize(
    "arguments",
    [
        {"agents": {"shared": False, "global_state": True}, "normalize": True, "frame_stack": 2},
        {"self_play": {"every": 5, "pool": 3}},
    ],
)
def test_a_loaded_model_goes_on_as_if_it_had_never_stopped(toy, arguments, recwarn):
    model = ppo([toy(), toy()], **arguments).learn(20)
    model.save("half")
    before = hashes(model)
    loaded = PPO.load("half", [toy(), toy()])
    for one in (model, loaded):
        one.learn(40, reset_num_timesteps=False)
    assert hashes(loaded) == hashes(model)
    assert len(before) >= 3 and before[0] != hashes(model)[0]
    assert not recwarn.list


@BOTH
def test_a_game_that_comes_out_differently_starts_anew(toy):
    ppo(toy()).learn(7).save("half")
    with pytest.warns(UserWarning, match="start anew.*came out differently"):
        PPO.load("half", toy(drift=1.0)).learn(7, reset_num_timesteps=False)
    machine = toy()
    machine.is_simulator = False
    with pytest.raises(ValueError, match="cannot go on"), pytest.warns(match="no simulator"):
        PPO.load("half", machine, force_reset=False)
    assert machine.time == 0


def test_a_game_that_was_used_meanwhile_starts_anew():
    env = Crowd()
    model = ppo(env).learn(7)
    # The mean of 1 + 2, 11 + 12 + 13 + 14 and 22 + 23 + 24.
    assert evaluate_policy(model, env, 3) == pytest.approx((122 / 3, 0))
    steps = model.num_timesteps
    assert model.learn(7, reset_num_timesteps=False).num_timesteps > steps


def test_changed_settings_and_new_games_reach_every_learner():
    model = ppo(Crowd(), agents=SEPARATE).learn(14)
    assert list(model.policies) == list(Crowd.possible_agents)
    before, model.learning_rate = hashes(model), 0.0
    model.learn(28).set_env(Crowd())
    assert hashes(model.learn(28)) == before
    model.save("frozen")
    loaded = PPO.load("frozen", learning_rate=0.01)
    with pytest.raises(ValueError, match="give one to `load`"):
        loaded.policies  # noqa: B018
    with pytest.raises(ValueError, match="a policy for each of"):
        evaluate_policy(loaded, Crowd())
    loaded.set_env(Crowd())
    assert hashes(loaded) == before
    assert not set(hashes(loaded.learn(28))) & set(before)


def test_players_may_be_functions_files_policies_and_models():
    seen = []

    def note(obs):
        seen.append(obs[0])
        return 0

    rival = ppo(Crowd())
    rival.policy.save("rival.tolman")
    for other in ("rival.tolman", rival, Policy.load("rival.tolman")):
        agents = {"players": {"walker_0": other, "walker_2": note}}
        model = ppo(Crowd(), agents=agents).learn(7)
        assert model.n_envs == 1 and model.ep_info_buffer[0]["r"] == 11 + 12 + 13 + 14
    assert seen[:4] == [1, 2, 3, 1]
    model.save("model")
    with pytest.raises(ValueError, match="give them again"):
        PPO.load("model", Crowd())
    assert PPO.load("model", Crowd(), agents=agents).learn(7).num_timesteps == 7


def test_groups_of_your_own_have_a_policy_each():
    agents = {"shared": False, "groups": {"ends": [0, 2]}}
    model = ppo(Relay(), RecurrentPPO, "MlpLstmPolicy", agents=agents).learn(14)
    assert (list(model.policies), model.n_envs) == (["ends", "1"], 2)


def test_a_built_in_game_has_self_play_only_if_asked_and_works_with_callbacks(tmp_path):
    assert ppo("TicTacToe-v0").n_envs == 2
    model = ppo(["TicTacToe-v0"] * 4, self_play=True)
    model.set_logger(configure("log", ["csv"]))
    evaluation = EvalCallback("TicTacToe-v0", eval_freq=10, best_model_save_path=".", verbose=0)
    model.learn(100, [evaluation, CheckpointCallback(10, "saved")])
    assert (model.n_envs, len(model.pool), model.rollout_buffer.rewards.shape) == (4, 1, (7, 4))
    header = (tmp_path / "log/progress.csv").read_text().splitlines()[0].split(",")
    assert {"self_play/elo", "eval/mean_reward", "eval/success_rate"} <= set(header)
    assert any((tmp_path / "saved").iterdir())
    best = Policy.load("best_model.zip")
    returns, lengths = evaluate_policy(best, "TicTacToe-v0", 40, return_episode_rewards=True)
    assert {-1, 1} <= set(returns) <= {-1, 0, 1} and set(lengths) <= {5, 6, 7, 8, 9}


def test_what_cannot_work_says_why():
    nameless, late = Crowd(), Crowd()
    nameless.possible_agents = []
    late.info = lambda: {"action_mask": [1, 1, 1]} if late.time else {}
    for reason, attempt in {
        "has no possible_agents": lambda: ppo(nameless),
        "no info had one after `reset`": lambda: ppo(late).learn(7),
        "give the model normalize=True": lambda: VecNormalize(Crowd()),
        "No vector, wrapper or worker": lambda: DummyVecEnv([Crowd]),
        "one environment twice": lambda: ppo([Crowd()] * 2),
        "needs action masks": lambda: ppo(Crowd(), MaskablePPO),
        "cannot learn in games": lambda: ARS("MlpPolicy", Crowd()),
        "only a game of several agents takes self_play": lambda: ppo("CartPole-v1", self_play=True),
        "must be 'random', a path": lambda: ppo(Crowd(), agents={"players": {"walker_0": 3}}),
        "sharde": lambda: ppo(Crowd(), agents={"sharde": False}),
    }.items():
        with pytest.raises((TypeError, ValueError), match=reason):
            attempt()


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (connect_four_v3.env, {"self_play": True}),
        (knights_archers_zombies_v11.env, {"agents": SEPARATE}),
        (knights_archers_zombies_v11.parallel_env, {}),
    ],
)
def test_pettingzoos_own_games_resume(make, arguments):
    model = ppo(make(), **arguments).learn(20)
    model.save("half")
    before, loaded = hashes(model), PPO.load("half", make(), force_reset=False)
    for one in (model, loaded):
        one.learn(30, reset_num_timesteps=False)
    assert hashes(loaded) == hashes(model) != before


def test_a_policy_takes_a_board_as_pettingzoo_gives_it():
    model, env = ppo(connect_four_v3.env()), connect_four_v3.env()
    env.reset()
    for column in [0] * 6 + [1] * 6:
        env.step(column)
    assert {int(model.predict(env.last()[0])[0]) for _ in range(100)} == {2, 3, 4, 5, 6}


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_only_the_critic_needs_the_global_state(algorithm):
    env = simple_spread_v4.parallel_env(continuous_actions=True)
    own = {"n_steps": 8, "batch_size": 24} if algorithm is PPO else {"learning_starts": 70}
    small = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, **own}
    model = algorithm("MlpPolicy", env, agents={"global_state": True}, **small).learn(90)
    assert model.observation_space["global_state"].shape == (54,)
    model.policy.save("actor")
    seen = np.stack(list(env.reset(seed=0)[0].values()))
    whole = {"observation": seen, "global_state": np.stack([env.state()] * 3)}
    expected = model.predict(whole, deterministic=True)[0]
    for actor in (model, Policy.load("actor")):
        assert actor.predict(seen, deterministic=True)[0] == pytest.approx(expected)
        assert actor.predict(seen[1], deterministic=True)[0] == pytest.approx(expected[1], abs=1e-6)


SMALL = "--seed 1 --set n_envs=1 --set params.n_steps=8 --set params.batch_size=8 --set params.n_epochs=1"


def run(line, typed=""):
    command = [sys.executable, "-m", "tolman", *line.split()]
    return subprocess.run(command, input=typed, check=False, capture_output=True, text=True)


def result(line):
    done = run(f"{line} --json")
    assert done.returncode == 0 and "start anew" not in done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("classic.connect_four_v3", "--set eval.every=999 --set eval.episodes=2"),
        ("pettingzoo.butterfly.knights_archers_zombies_v11", "--set env_kwargs.max_cycles=12"),
    ],
)
def test_the_command_resumes_pettingzoos_own_games(name, options, tmp_path):
    (tmp_path / "pettingzoo.py").write_text("raise SystemExit('the working directory was read')")
    train = f"train ppo pettingzoo:{name} {SMALL} {options}"
    result(f"{train} --steps 96 --out whole")
    result(f"{train} --steps 32 --out parts")
    half = Policy.load("parts/policy.tolman").weights_hash()
    result("resume parts --steps 96")
    parts, whole = (
        Policy.load(f"{one}/policy.tolman").weights_hash() for one in ("parts", "whole")
    )
    assert parts == whole != half
    assert result("eval whole --episodes 2")["episodes"] == 2


def test_the_command_plays_a_module_of_your_own():
    shutil.copy(toy_games.__file__, "mine.py")
    env = "pettingzoo:mine"
    result(f"train ppo {env} {SMALL} --steps 24 --out run --set env_kwargs.render_mode=ansi")
    assert "imports a module" in run("eval run").stderr
    # The agents' returns are 7, 163 and 60.
    assert result(f"eval run --env {env}")["mean_return"] == pytest.approx(230 / 3)
    match = result(f"match run random --env {env} --games 3")
    assert (match["wins"], match["losses"]) == (1, 2)
    assert "the time is 2" in run(f"play run --env {env} --seat 0", "0\n0\n").stdout
    assert run(f"record run --env {env} -o run.gif").returncode == 0
    with Image.open("run.gif") as film:
        assert (film.size, film.n_frames, film.info["duration"]) == ((6, 4), 7, 200)
    assert PPO.load("run", Relay(), force_reset=False).num_timesteps >= 24
    assert "No module named 'absent'" in run("train ppo pettingzoo:absent").stderr
