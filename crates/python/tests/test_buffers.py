"""The buffers alone."""

import numpy as np
import pytest
from gymnasium import spaces
from tolman.buffers import EpisodicReplayBuffer, PrioritizedReplayBuffer, ReplayBuffer

LINE, CHOICE = spaces.Box(0, 100, (1,)), spaces.Discrete(2)


def play(buffer, steps, terminated=False, truncated=False, first=0):
    for t in range(first, first + steps):
        last = t == first + steps - 1
        buffer.add([t], 1, t + 1, [t + 1], last and terminated, last and truncated)
    return buffer


def rows(batch):
    columns = batch.obs[:, 0], batch.rewards, batch.discounts, batch.next_obs[:, 0]
    return sorted(set(zip(*(column.tolist() for column in columns), strict=True)))


def test_n_step_returns_stop_at_the_end():
    buffer = play(ReplayBuffer(10, LINE, CHOICE, n_steps=3, gamma=0.5, seed=0), 5, terminated=True)
    expected = [
        (0, 2.75, 0.125, 3),
        (1, 4.5, 0.125, 4),
        (2, 6.25, 0, 5),
        (3, 6.5, 0, 5),
        (4, 5, 0, 5),
    ]
    assert rows(buffer.sample(500)) == expected


def test_capacity_keeps_the_latest():
    buffer = play(ReplayBuffer(3, LINE, CHOICE), 5)
    assert (len(buffer), [row[0] for row in rows(buffer.sample(500))]) == (3, [2, 3, 4])


def test_priorities_give_frequencies_and_weights():
    buffer = play(PrioritizedReplayBuffer(8, LINE, CHOICE, alpha=0.5, seed=0), 2)
    batch = buffer.sample(100)
    buffer.update_priorities(batch.handles, np.where(batch.obs == 0, 1, 9))
    batch = buffer.sample(20_000, beta=1)
    assert batch.obs.mean() == pytest.approx(0.75, abs=0.02)
    assert batch.weights == pytest.approx(np.where(batch.obs[:, 0] == 0, 1, 1 / 3))
    with pytest.raises(ValueError, match="NaN"):
        buffer.update_priorities(batch.handles[:1], [np.nan])


def test_a_dict_gives_a_dict_of_arrays_in_its_own_types():
    space = spaces.Dict({"image": spaces.Box(0, 255, (2, 5, 3), np.uint8), "at": CHOICE})
    buffer, obs = ReplayBuffer(4, space, spaces.Box(-1, 1, (2, 3), np.float64)), space.sample()
    buffer.add(obs, np.ones((2, 3)), 0, obs, False, False)
    batch = buffer.sample(7)
    assert (batch.next_obs["image"] == obs["image"]).all() and batch.obs["image"].dtype == np.uint8
    assert (batch.obs["at"].shape, batch.actions.shape, batch.weights.shape) == (
        (7,),
        (7, 2, 3),
        (7,),
    )


def test_episodes_and_sequences_are_padded():
    buffer = play(
        play(EpisodicReplayBuffer(20, LINE, CHOICE, seed=0), 2, terminated=True), 4, first=10
    )
    buffer.end_episode()
    batch = buffer.sample_episodes(50)
    assert {tuple(obs) for obs in batch.obs[..., 0].tolist()} == {(0, 1, 0, 0), (10, 11, 12, 13)}
    assert (batch.mask.sum(1) == batch.lengths).all()
    starts = buffer.sample_sequences(100, 3).obs[:, 0, 0]
    assert set(starts.tolist()) == {0, 10, 11}


def test_a_file_keeps_its_kind_and_goes_on_with_the_same_draws(tmp_path):
    buffer = play(PrioritizedReplayBuffer(100, LINE, CHOICE), 50)
    buffer.save(tmp_path / "buffer")
    loaded = PrioritizedReplayBuffer.load(tmp_path / "buffer")
    assert (loaded.capacity, loaded.observation_space) == (100, LINE)
    assert (loaded.sample(20).obs == buffer.sample(20).obs).all()
    with pytest.raises(ValueError, match="prioritized.*uniform"):
        ReplayBuffer.load(tmp_path / "buffer")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda buffer: buffer.sample(1), "cannot sample yet"),
        (lambda buffer: buffer.sample(-1), "batch_size"),
        (lambda buffer: play(buffer, 1).sample(10**15), "bytes"),
        (lambda buffer: buffer.add([0], 2, 0, [0], False, False), "action"),
        (lambda buffer: buffer.add([0, 0], 0, 0, [0], False, False), "obs has the shape"),
        (lambda buffer: buffer.add([0], 0, np.nan, [0], False, False), "reward"),
        (lambda buffer: buffer.add([0], 0, 0, [0], False, [{}]), "truncated"),
        (
            lambda buffer: ReplayBuffer(10**6, spaces.Box(0, 255, (3, 960, 720), np.uint8), CHOICE),
            "bytes",
        ),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(ReplayBuffer(4, LINE, CHOICE))
