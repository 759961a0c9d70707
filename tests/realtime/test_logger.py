import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jaxenv.realtime import Logger
from jaxenv.realtime.writer import CsvFile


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


def test_numbers_from_the_host_keep_their_digits_under_jit(tmp_path):
    with Logger(csv=tmp_path / "log.csv") as logger:
        jax.jit(lambda loss: logger.log(np.int64(2**32 + 1), {"loss": loss, "time": 1700000000.5, "none": None}))(0.5)
    assert (tmp_path / "log.csv").read_text().split() == ["step,loss,time,none", "4294967297,0.5,1700000000.5,"]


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


def add_to(path, contents, *rows):
    """The file's bytes after the writer has added these rows, as steps 2, 3 and so on."""
    path.write_bytes(contents)
    CsvFile(path, "step").write([(step, 0.0, values) for step, values in enumerate(rows, 2)])
    return path.read_bytes()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"step,loss\n1,0.25", b"step,loss\n1,0.25\n2,0.5\n"),
        (b"step,loss", b"step,loss\n2,0.5\n"),
        (b"step,loss\r\n1,0.25", b"step,loss\r\n1,0.25\r\n2,0.5\r\n"),
        (b"step,loss\r1,0.25\r", b"step,loss\r1,0.25\r2,0.5\r"),
        (b"loss, step\n0.25, 1\n", b"loss, step\n0.25, 1\n0.5,2\n"),
        (b"\nstep,loss,,\n1,0.25,a,b\n", b"\nstep,loss,,\n1,0.25,a,b\n2,0.5,,\n"),
        (b"\n", b"step,loss\n2,0.5\n"),
        (b"\xef\xbb\xbfstep,x\r\n1,7", b"\xef\xbb\xbfstep,x,loss\r\n1,7,\r\n2,,0.5\r\n"),
        (b"step,x,x\n1,7,8\n", b"step,x,x,loss\n1,7,8,\n2,,,0.5\n"),
        (b'step,x\n0\n1,7,"a\nnote"\n', b'step,x,,loss\n0,,,\n1,7,"a\nnote",\n2,,,0.5\n'),
    ],
)
def test_a_file_that_was_saved_elsewhere_keeps_its_cells_and_its_form(tmp_path, before, after):
    assert add_to(tmp_path / "log.csv", before, {"loss": 0.5}) == after


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"step;loss\n1;0,25\n", "commas between the cells"),
        (b"My run\nstep,loss\n", "names first"),
        ("step,loss\n".encode("utf-16"), "Save it as UTF-8"),
        (b'step,loss\n1,"0.2', "quotation marks"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_refused_at_once(tmp_path, contents, message):
    (path := tmp_path / "log.csv").write_bytes(contents)
    with pytest.raises(OSError, match=message):
        Logger(csv=path)
    assert path.read_bytes() == contents


def test_no_name_becomes_a_formula_or_gets_a_second_column(tmp_path):
    path, metrics = tmp_path / "log.csv", {"=1+1": 1, "@A1": 2, "-1+2": 3, "-loss": 4}
    first = add_to(path, b"", metrics)
    assert first == b"step,'=1+1,'@A1,'-1+2,-loss\n2,1,2,3,4\n"
    assert add_to(path, first, metrics) == first + b"2,1,2,3,4\n"
    assert add_to(path, b"step,=1+1\n", {"=1+1": 1}) == b"step,=1+1\n2,1\n"


def test_a_new_column_keeps_a_link_and_the_files_permissions(tmp_path):
    (target := tmp_path / "target.csv").touch(mode=0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    assert add_to(link, b"step\n1\n", {"x": 7}) == target.read_bytes() == b"step,x\n1,\n2,7\n"
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_path_may_start_at_home_but_must_be_a_local_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OSError, match="ordinary file"):
        Logger(csv=tmp_path)
    for output in ("csv", "tensorboard"):
        with pytest.raises(ValueError, match=f"{output} must be on a local or mounted disk"):
            Logger(**{output: "gs://bucket/log"})
    with Logger(csv="~/log.csv") as logger:
        logger.log(1, {"x": 7})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"log.csv": "step,x\n1,7\n"}
