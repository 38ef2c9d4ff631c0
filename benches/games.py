"""Self-play on the built-in games, and mpe2's simple_spread beside SB3 through SuperSuit.

Run with `scripts/python benches/games.py PART`. `connect-four` and `spread` need an idle machine.
"""

import argparse
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, install_tolman, print_row, run

SEEDS = range(3)
SPREAD = "pettingzoo:mpe2.simple_spread_v4"
#: The steps of all three agents together.
SPREAD_STEPS = 300_000


def lost_games(policy: Any, seat: int) -> tuple[int, int]:
    """How many games of OpenSpiel's tic-tac-toe the policy loses, of all that an opponent can make."""

    def visit(state: Any) -> Any:
        if state.is_terminal():
            return np.array([state.returns()[seat] < 0, 1])
        if state.current_player() != seat:
            return np.sum([visit(state.child(move)) for move in state.legal_actions()], axis=0)
        empty, noughts, crosses = np.reshape(state.observation_tensor(), (3, 3, 3)).astype(np.int8)
        board = np.stack([crosses, noughts] if seat == 0 else [noughts, crosses])
        obs = {"action_mask": empty.ravel(), "board": board}
        return visit(state.child(int(policy.predict(obs, deterministic=True)[0])))

    lost, games = visit(import_module("pyspiel").load_game("tic_tac_toe").new_initial_state())
    return int(lost), int(games)


def exploitability(policy: Any) -> float:
    """That of the policy in Kuhn poker, by OpenSpiel."""
    game = import_module("pyspiel").load_game("kuhn_poker")
    table = import_module("open_spiel.python.policy").TabularPolicy(game)
    states = np.array([state.information_state_tensor() for state in table.states], np.float32)
    table.action_probability_array[:] = policy.probabilities(states)
    algorithms = import_module("open_spiel.python.algorithms.exploitability")
    return float(algorithms.exploitability(game, table))


def judge_seeds(env: str, judge: Any, tolman: Path) -> None:
    print_row("Seed", "Seconds", "policy.tolman", "best.tolman")
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            options = ["--seed", seed, "--out", out, "--quiet", "--json"]
            seconds = run(tolman, "train", "ppo", env, *options)["train_seconds"]
            files = [Path(out, f"{name}.tolman") for name in ("policy", "best")]
            print_row(seed, f"{seconds:.0f}", *map(judge, map(load_policy, files)))


def load_policy(path: Path) -> Any:
    return import_module("tolman").Policy.load(path)


def losses_by_seat(policy: Any) -> str:
    return ", ".join("{} of {}".format(*lost_games(policy, seat)) for seat in (0, 1))


def connect_four(tolman: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        options = ["--seed", 0, "--threads", 2, "--out", out]
        print(run(tolman, "train", "pqn", "ConnectFourDuel-v0", *options, "--quiet", "--json"))
        print_row("Opponent", "Won", "Drawn", "Lost", "Interval of the win rate")
        for depth in (2, 4, 6):
            games = ["--games", 2000, "--opening", 4, "--deterministic", "--json"]
            result = run(tolman, "match", out, f"search:{depth}", *games)
            counts = (result[key] for key in ("wins", "draws", "losses"))
            print_row(f"Depth {depth}", *counts, "{low:.1%} to {high:.1%}".format(**result))


def spread(tolman: Path) -> None:
    """PPO with the same settings in both, on one thread. Our time includes starting Python."""
    peer = [sys.executable, ROOT / "benches/supersuit_peer.py"]
    print_row("Seed", "Environment alone", "Ours", "SB3", "Our return", "SB3's")
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            options = ["--steps", SPREAD_STEPS, "--seed", seed, "--threads", 1]
            options += ["--out", out, "--quiet", "--json"]
            ours = run(tolman, "train", "ppo", SPREAD, *options)
            alone = run(*peer, "alone")["rate"]
            theirs = run(*peer, "train", SPREAD_STEPS, seed)
            score = run(*peer, "score", Path(out, "policy.tolman"))["return"]
        rates = [alone, ours["steps"] / ours["cpu_seconds"], theirs["rate"]]
        print_row(
            seed, *[f"{one:,.0f}" for one in rates], f"{score:.1f}", f"{theirs['return']:.1f}"
        )


def mappo(tolman: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        file = ROOT / "examples/mappo.toml"
        print(run(tolman, "train", "--config", file, "--out", out, "--quiet", "--json"))
        print(run(tolman, "eval", out, "--episodes", 500, "--json"))


PARTS: dict[str, Any] = {
    "tic-tac-toe": partial(judge_seeds, "TicTacToe-v0", losses_by_seat),
    "kuhn": partial(judge_seeds, "KuhnPoker-v0", lambda own: f"{exploitability(own):.3f}"),
    "connect-four": connect_four,
    "spread": spread,
    "mappo": mappo,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    PARTS[parser.parse_args().part](install_tolman())
