"""The rules of a goal-conditioned environment, as hindsight replay asks them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _plain_data
from .common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper
from .common.vec_env._core import FILLER, TERMINAL, TRUNCATED, Info
from .common.vec_env.base_vec_env import vec_wrappers

GOAL_KEYS = ("achieved_goal", "desired_goal")
#: What vectors and monitors add to an environment's own info.
_ADDED = {FILLER, TERMINAL, TRUNCATED, "episode"}
#: A buffer holds a million infos, so none may hold a picture.
_LARGEST_ENTRY = 4096

#: What a rule says of each step, and whether it took them as a batch.
Answers = tuple[NDArray[np.float64], bool]


class Rules:
    """What Rust calls. Each step's info is kept as bytes, which files and workers can carry."""

    def __init__(self, envs: VecEnv) -> None:
        self._envs = envs
        #: Whether each rule takes a batch, once that has shown.
        self._takes_batch: dict[str, bool] = {}
        self._asks_for_ends = envs.has_attr("compute_terminated")

    def pack(self, info: Info, done: Any) -> bytes | None:
        """What is kept of a step."""
        own = {key: value for key, value in info.items() if key not in _ADDED}
        has_crashed = bool(done) and self._has_crashed(info, own)
        if not (own or has_crashed):
            return None
        left_out = [key for key, value in own.items() if not _can_keep(value)]
        kept = {key: value for key, value in own.items() if key not in left_out}
        return _plain_data.dumps([kept, left_out, has_crashed])

    def _has_crashed(self, info: Info, own: Info) -> bool:
        """Whether an episode terminated for a reason that no other goal would undo."""
        if TERMINAL not in info:
            raise ValueError(f"an episode with goals ended without info[{TERMINAL!r}]")
        if info.get(TRUNCATED) or not self._asks_for_ends:
            return False
        achieved, desired = (_one_row(info[TERMINAL][key]) for key in GOAL_KEYS)
        ends = self._ends(achieved, desired, [own])
        return ends is not None and not ends[0]

    def judge(
        self, achieved: Any, desired: Any, packed: list[bytes], terminated: list[bool]
    ) -> tuple[list[float], list[bool]]:
        """The reward of each step for its new goal, and whether it terminates."""
        steps = _plain_data.loads(b"[%b]" % b",".join(one or b"[{},[],false]" for one in packed))
        infos = [{**kept, **{key: _LeftOut(key) for key in keys}} for kept, keys, _ in steps]
        rewards = self._ask("compute_reward", achieved, desired, infos)
        if (ends := self._ends(achieved, desired, infos)) is not None:
            terminated = [bool(end or step[2]) for end, step in zip(ends, steps, strict=True)]
        return rewards.tolist(), terminated

    def _ends(self, achieved: Any, desired: Any, infos: list[Info]) -> NDArray[Any] | None:
        if not self._asks_for_ends:
            return None
        try:
            return self._ask("compute_terminated", achieved, desired, infos)
        except NotImplementedError:
            self._asks_for_ends = False
            return None

    def _ask(self, name: str, achieved: Any, desired: Any, infos: list[Info]) -> NDArray[Any]:
        def remotely(*given: Any) -> Any:
            return self._envs.env_method(name, *given, indices=[0])[0]

        innermost = self._envs.unwrapped
        question = achieved, desired, infos, self._takes_batch.get(name)
        if isinstance(innermost, DummyVecEnv | SubprocVecEnv) and _passes_methods_on(self._envs):
            # In the environment's own process, where a call for each step is cheap.
            outcome: Answers = innermost._apply(partial(_ask_env, name, question), 0)[0]
        else:
            outcome = ask(name, remotely, *question)
        answers, took_batch = outcome
        if len(infos) > 1:
            self._takes_batch[name] = took_batch
        return answers


def _passes_methods_on(envs: VecEnv) -> bool:
    wrappers = vec_wrappers(envs, VecEnvWrapper)
    return all(one.__class__.env_method is VecEnvWrapper.env_method for one in wrappers)


def _ask_env(name: str, question: Sequence[Any], env: Any) -> Answers:
    return ask(name, env.get_wrapper_attr(name), *question)


def ask(
    name: str,
    rule: Callable[..., Any],
    achieved: Any,
    desired: Any,
    infos: list[Info],
    takes_batch: bool | None = None,
) -> Answers:
    """Asks a rule about some steps: in one call if it takes a batch, or else in one for each."""

    def together(goals: Any = desired) -> Answers:
        answers = np.ravel(rule(achieved, goals, np.array(infos))).astype(np.float64)
        if len(answers) != len(infos):
            raise ValueError(
                f"{name} gave {len(answers)} answers for a batch of {len(infos)} goals, but must "
                "give one for each"
            )
        return answers, True

    def one_by_one(goals: Any = desired) -> Answers:
        rows = [rule(_row(achieved, i), _row(goals, i), info) for i, info in enumerate(infos)]
        return np.array(rows, np.float64).reshape(len(infos)), False

    if takes_batch is not None:
        return together() if takes_batch else one_by_one()
    try:
        batched = together()
    except Exception as problem:  # noqa: BLE001 (a rule for single steps can fail in any way)
        try:
            return one_by_one()
        except Exception as error:
            raise problem from error
    # A rule for single steps can give as many answers by chance, as when it forgets an axis. Those
    # can even be right, if all of these goals are reached or none is.
    with suppress(Exception):
        single, mixed = one_by_one(), _half_reached(achieved)
        agree = partial(np.allclose, equal_nan=True)
        if not (agree(single[0], batched[0]) and agree(one_by_one(mixed)[0], together(mixed)[0])):
            return single
    return batched


def _half_reached(achieved: Any) -> Any:
    """Goals of which every second one is missed."""
    if isinstance(achieved, dict):
        return {key: _half_reached(part) for key, part in achieved.items()}
    goals = np.array(achieved)
    # Each of these differs from what was achieved by at least a half.
    goals[1::2] = goals[1::2] < 0.5
    return goals


def _row(goals: Any, index: int) -> Any:
    if isinstance(goals, dict):
        return {key: _row(part, index) for key, part in goals.items()}
    return goals[index]


def _one_row(goal: Any) -> Any:
    if isinstance(goal, dict):
        return {key: _one_row(part) for key, part in goal.items()}
    return np.asarray(goal)[None]


def _can_keep(value: Any) -> bool:
    if isinstance(value, bool | int | float | np.number | np.bool_):
        return True
    try:
        is_large = getattr(value, "nbytes", 0) > _LARGEST_ENTRY
        return not is_large and len(_plain_data.dumps(value)) <= 8 * _LARGEST_ENTRY
    except TypeError:
        return False


class _LeftOut:
    """Stands for an entry of an info that was not kept, and refuses to be used."""

    def __init__(self, key: Any) -> None:
        self._key = key

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            f"hindsight replay did not keep info[{self._key!r}]: it keeps only numbers, text, and "
            f"arrays of up to {_LARGEST_ENTRY} bytes"
        )

    __array__ = __bool__ = __float__ = __getitem__ = __len__ = __eq__ = _refuse

    def __reduce__(self) -> Any:
        return _LeftOut, (self._key,)
