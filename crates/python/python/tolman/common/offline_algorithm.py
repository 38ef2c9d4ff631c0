"""The base of the algorithms that learn from recorded episodes alone."""

import os
from typing import Any, Self, TypeAlias

from .. import _building, _files, _networks
from .._environments import Environments
from .._settings import plain
from ..dataset import Dataset, as_dataset
from .base_class import BaseAlgorithm
from .policies import Policy

#: A data set, or the path of one.
Data: TypeAlias = Dataset | str | os.PathLike[str]


class OfflineAlgorithm(BaseAlgorithm):
    """Learns from `data`, so `learn` counts updates and needs no environment.

    Unless `normalize=False`, the policy has a normaliser that was fitted to the data. `frame_stack`
    and `replay_buffer_kwargs` are a run file's `frame_stack` and `[replay]`.
    """

    _is_offline = True

    def _build(self, policy: type[Policy], arguments: dict[str, Any], device: str) -> None:
        data = as_dataset(arguments.pop("data"))
        algo, spaces = self._names[0], (data.observation_space, data.action_space)
        normalize = plain("normalize", arguments.pop("normalize"))
        settings = {
            "algo": algo,
            "env": "",
            "policy": _networks.defaults(policy, arguments["policy_kwargs"], algo, spaces[0]),
            "normalize": {"obs": normalize} if isinstance(normalize, bool) else normalize,
            "frame_stack": plain("frame_stack", arguments.pop("frame_stack")),
        }
        _building.build(self, settings, arguments, None, device, data=data)

    def _follow_script(self) -> Environments | None:
        self._send_changes()
        return None

    def set_data(self, data: Data) -> None:
        """Goes on with these data. The normaliser stays as it is."""
        self._set_data(as_dataset(data))

    @classmethod
    def load(
        cls, path: _files.File, env: Any = None, *args: Any, data: Data | None = None, **kwargs: Any
    ) -> Self:
        """Reads a checkpoint or a run's folder. It needs `data`, in either place, only to learn on."""
        if isinstance(env, Dataset):
            env, data = None, env
        model = super().load(path, env, *args, **kwargs)
        if data is not None:
            model.set_data(data)
        return model
