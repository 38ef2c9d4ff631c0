"""The base of the algorithms that learn from replayed steps."""

from typing import Any

from .. import _files, buffers
from ..her import HerReplayBuffer
from .base_class import BaseAlgorithm

_BUFFERS = (
    buffers.ReplayBuffer,
    buffers.PrioritizedReplayBuffer,
    buffers.EpisodicReplayBuffer,
    buffers.PrioritizedEpisodicReplayBuffer,
    HerReplayBuffer,
)


class OffPolicyAlgorithm(BaseAlgorithm):
    """Stores each step, and every `train_freq` steps learns from `gradient_steps` minibatches.

    `replay_buffer_class` is `HerReplayBuffer` or a class of `tolman.buffers`, and
    `replay_buffer_kwargs` holds the keys of a run file's `[replay]`. `demonstrations` is a
    `Dataset` that keeps the share `demonstration_share` of every minibatch.
    """

    @property
    def replay_buffer(self) -> buffers.ReplayBuffer:
        """The model's own buffer, of raw observations and the environment's actions."""
        native = self._trainer.replay_buffer()
        kind = native.config()["kind"]
        buffer_class = next(one for one in _BUFFERS if one._kind == kind)
        return buffer_class._around(native)

    @replay_buffer.setter
    def replay_buffer(self, buffer: buffers.ReplayBuffer) -> None:
        """Takes a copy of another buffer's transitions."""
        self._trainer.set_replay_buffer(buffer._buffer)

    @property
    def actor(self) -> Any:
        """The policy's `actor`, for SAC, TD3 and their relatives."""
        return self.policy.actor

    @property
    def critic(self) -> Any:
        """Its `critic`."""
        return self.policy.critic

    @property
    def q_net(self) -> Any:
        """Its `q_net`, for DQN and its relatives."""
        return self.policy.q_net

    def save_replay_buffer(self, path: _files.File) -> None:
        """Writes the replay buffer to a file of its own."""
        self.replay_buffer.save(path)

    def load_replay_buffer(self, path: _files.File, truncate_last_traj: bool = True) -> None:
        """Replaces the stored transitions with a file's. `buffer_size` must hold them all.

        An open episode goes on only if the next observation follows its last, so either value of
        `truncate_last_traj` is safe.
        """
        with _files.loading(path, _files.BUFFER) as found:
            self._trainer.load_replay_buffer(found)
        for env in range(self.n_envs if truncate_last_traj else 0):
            self.replay_buffer.end_episode(env)
