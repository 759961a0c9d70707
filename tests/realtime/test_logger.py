import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jaxenv.realtime import Logger


def test_columns_appear_as_they_are_logged_and_a_file_is_added_to(tmp_path):
    path, value = tmp_path / "logs/metrics.csv", np.array(0.5)
    with Logger(csv=path) as logger:
        logger.log(1, {"loss": value, "gone": None})
        value += 1
    with Logger(csv=path) as logger:
        logger.log(jnp.int32(2), {"eval": {"return": jnp.float32(0.1), "solved": True}, "loss": jnp.bfloat16(2)})
    assert path.read_text() == "step,loss,gone,eval/return,eval/solved\n1,0.5,,,\n2,2.0,,0.1,1\n"


def test_tensorboard_reads_what_a_jitted_loop_logged(tmp_path):
    with Logger(tensorboard=tmp_path, csv=tmp_path / "log.csv") as logger:

        def step(t, total):
            logger.log(t, {"total": total, "spread": total + jnp.arange(4), "view": jnp.zeros((2, 5, 3), jnp.uint8)})
            return total + t

        jax.jit(lambda: jax.lax.fori_loop(0, 4, step, 0.0))()
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [(each.step, each.value) for each in events.Scalars("total")] == [(0, 0), (1, 0), (2, 1), (3, 3)]
    assert events.Histograms("spread")[-1].histogram_value.sum == 18
    assert events.Images("view")[0].width == 5
    assert (tmp_path / "log.csv").read_text().split() == ["step,total", "0,0.0", "1,0.0", "2,1.0", "3,3.0"]


def test_a_writer_that_stalls_holds_nothing_up_and_loses_nothing(tmp_path):
    with Logger(csv=tmp_path / "log.csv") as logger:
        os.kill(logger._writer.pid, signal.SIGSTOP)
        for step in range(5000):  # Far more than a pipe holds.
            logger.log(step, {"a long name for a number": step})
        os.kill(logger._writer.pid, signal.SIGCONT)
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 5001


def test_mistakes_are_explained(tmp_path):
    with Logger(csv=tmp_path / "log.csv") as logger:
        for step, metrics, message in [(0, {"x": [1, 2]}, "its mean"), (0, {"x": "a"}, "number"), (0.5, {}, "whole")]:
            with pytest.raises((TypeError, ValueError), match=message):
                logger.log(step, metrics)
    with pytest.raises(ValueError, match="closed"):
        logger.log(0, {})
    (tmp_path / "other.csv").write_text("name,age\n")
    with pytest.raises(OSError, match="not this log"):
        Logger(csv=tmp_path / "other.csv").close()
    assert (tmp_path / "other.csv").read_text() == "name,age\n"
