"""Videos of vector environments."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from ._core import VecEnv, VecEnvObs, VecEnvStepReturn
from .base_vec_env import VecEnvWrapper


class VecVideoRecorder(VecEnvWrapper):
    """Records `video_length` steps as an MP4 file whenever `record_video_trigger(step)` is true.

    It needs MoviePy, and environments made with `render_mode="rgb_array"`.
    """

    def __init__(
        self,
        venv: VecEnv,
        video_folder: str | os.PathLike[str],
        record_video_trigger: Callable[[int], bool],
        video_length: int = 200,
        name_prefix: str = "rl-video",
    ) -> None:
        self.recorded_frames: list[Any] = []
        super().__init__(venv)
        if self.render_mode != "rgb_array":
            raise ValueError(f"recording needs render_mode='rgb_array', not {self.render_mode!r}")
        try:
            self._clip = import_module("moviepy.video.io.ImageSequenceClip").ImageSequenceClip
        except ImportError as error:
            raise ImportError("VecVideoRecorder needs MoviePy: pip install moviepy") from error
        self.video_folder = os.path.abspath(video_folder)
        os.makedirs(self.video_folder, exist_ok=True)
        self.record_video_trigger = record_video_trigger
        self.video_length, self.name_prefix = video_length, name_prefix
        self.frames_per_sec = self.metadata.get("render_fps", 30)
        self.step_id = 0

    @property
    def recording(self) -> bool:
        """Whether a video is under way."""
        return bool(self.recorded_frames)

    def reset(self) -> VecEnvObs:
        """Resets the environments, which may start a video."""
        obs = self.venv.reset()
        if not self.recording:
            self._start_if_due()
        return obs

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and records it if a video is under way."""
        result = self.venv.step_wait()
        self.step_id += 1
        if self.recording:
            self.recorded_frames.append(self.venv.render())
            if len(self.recorded_frames) > self.video_length:
                self._finish()
        if not self.recording:
            self._start_if_due()
        return result

    def close(self) -> None:
        """Writes any unfinished video, and closes the environments."""
        self._finish()
        self.venv.close()

    def _start_if_due(self) -> None:
        if self.record_video_trigger(self.step_id):
            span = f"step-{self.step_id}-to-step-{self.step_id + self.video_length}"
            self.video_path = os.path.join(self.video_folder, f"{self.name_prefix}-{span}.mp4")
            self.recorded_frames.append(self.venv.render())

    def _finish(self) -> None:
        frames, self.recorded_frames = self.recorded_frames, []
        # A single frame shows no step.
        if len(frames) > 1:
            clip = self._clip(frames, fps=self.frames_per_sec)
            clip.write_videofile(self.video_path, logger=None)
