"""A model's C header acts as the model does. `crates/c/tests` covers each kind of network."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from tolman import PPO
from tolman.common.env_util import make_vec_env
from tolman.common.vec_env import VecNormalize

LIBRARY = """
#include "swing.h"
int act(const float *observation, float *action) {
    swing_state state;
    swing_reset(&state);
    return swing_self_test() || swing_act(&state, observation, action);
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
def test_a_header_takes_raw_observations(tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(128)
    model.policy.export_c(tmp_path / "swing")
    (tmp_path / "swing.c").write_text(LIBRARY)
    command = ["cc", "-shared", "-fPIC", "swing.c", "-lm", "-o", "swing.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "swing.so"))

    observations = np.random.default_rng(0).uniform(-1, 1, (100, 3)).astype(np.float32)
    found = np.zeros((100, 1), np.float32)
    for observation, action in zip(observations, found, strict=True):
        assert library.act(observation.ctypes, action.ctypes) == 0
    expected, _ = model.predict(observations, deterministic=True, normalized=False)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
