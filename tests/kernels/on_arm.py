"""CI runs this script under qemu: the kernels take the recorded steps on ARM, on one thread and on several."""

import platform

import jax
import numpy as np

from jaxenv.diagnosis import engines

assert platform.machine() == "aarch64"
for env_id in engines.ENGINES.values():
    steps = engines.load_reference(env_id)
    errors = engines.errors(env_id, steps)
    print(env_id, f"{errors.max():.0e}", flush=True)
    assert engines.paths(env_id) == ["CPU vectors"]
    assert errors.max() < 2e-4

steps = engines.load_reference("HalfCheetah-v5")
many = engines.errors("HalfCheetah-v5", jax.tree.map(lambda x: np.repeat(x, 40, axis=0), steps))
assert many.max() < 2e-4
assert np.array_equal(many, np.repeat(many[::40], 40))
