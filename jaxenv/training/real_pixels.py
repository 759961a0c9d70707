"""A MuJoCo task of Gymnasium or dm_control, seen through MuJoCo's own renderer as a run from pixels sees it."""

from typing import Any

import gymnasium
import numpy as np

from jaxenv.render.canvas.words import luma
from jaxenv.training.pixels import PixelConfig


def rendering_keywords(env_id: str, pixels: PixelConfig, camera_id: int) -> dict[str, Any]:
    """Those with which `gymnasium.make` gives an env that draws the run's frames."""
    view = {"height": pixels.size[0], "width": pixels.size[1], "camera_id": camera_id}
    return {"render_mode": "rgb_array", **({"render_kwargs": view} if env_id.startswith("dm_control/") else view)}


class SeenInPixels(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Repeats each action, and observes a stack of frames. The policy gets nothing of the state."""

    def __init__(self, env: gymnasium.Env[Any, Any], pixels: PixelConfig) -> None:
        super().__init__(env)
        self._pixels = pixels
        self._frames: list[np.ndarray] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed)
        self._frames = [self._frame()] * self._pixels.frame_stack
        return {"pixels": np.stack(self._frames)}, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._pixels.action_repeat or 1):
            _, reward, terminated, truncated, _ = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        self._frames = [*self._frames[1:], self._frame()]
        return {"pixels": np.stack(self._frames)}, total, terminated, truncated, {}

    def _frame(self) -> np.ndarray:
        try:
            frame = np.array(self.env.render())
        except Exception as error:  # Each of OpenGL's back ends has errors of its own.
            raise RuntimeError(
                f"MuJoCo's renderer failed: {str(error).rstrip('.')}. Without a display, set MUJOCO_GL=egl, or install "
                "OSMesa and set MUJOCO_GL=osmesa."
            ) from error
        return np.round(luma(np.moveaxis(frame, -1, 0))).astype(np.uint8) if self._pixels.grayscale else frame
