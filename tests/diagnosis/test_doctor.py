import os
import re

import jax
import pytest

from jaxenv.cli.main import main
from jaxenv.diagnosis import engines, gpu
from tests.helpers import python

T4 = "Tesla T4, 550.54.15, 7.5"
NEW_T4 = "Tesla T4, 580.82.07, 7.5"


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Runs it on one small engine, with no rate. Returns the exit code and the two outputs."""
    monkeypatch.setattr("jaxenv.runtime.configure.enable_cache", lambda folder: None)
    monkeypatch.setattr(engines, "ENGINES", {"MuJoCo": "HalfCheetah-v5"})
    monkeypatch.setattr(engines, "rate", lambda env_id, num_envs: 1.0)
    return lambda: (main(["doctor"]), *capsys.readouterr())


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives the machine an nvidia-smi that lists this card, and these versions of JAX's plugins by CUDA's."""

    def build(card, plugins=None, platforms=""):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{card}'" if card else "#!/bin/sh\nexit 9")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        versions = {"jaxlib": "0.12.1", **{f"jax-cuda{cuda}-plugin": each for cuda, each in (plugins or {}).items()}}
        monkeypatch.setattr(gpu, "installed_version", versions.get)
        monkeypatch.setattr(gpu, "_PCI_DEVICES", tmp_path / "bus")
        jax.config.update("jax_platforms", platforms)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    jax.devices()  # It starts on the CPU first.
    yield build
    jax.config.update("jax_platforms", "cpu")


@pytest.mark.slow
def test_the_report(tmp_path):
    result = python(tmp_path, "-m", "jaxenv", "doctor")
    assert f"jax {jax.__version__}, jaxlib" in result.stdout
    assert re.search(r"Devices +\d+ x cpu", result.stdout)
    for simulator in engines.ENGINES:
        assert re.search(
            rf"CPU vectors\nResults +agree with 48 steps of real {simulator.split()[0]}:.*\nRate +[\d,]+ steps/s",
            result.stdout,
        )
    assert result.stderr == ""


@pytest.mark.parametrize("error", [0.01, float("nan")])
@pytest.mark.slow
def test_a_disagreement_is_a_failure(error, doctor, monkeypatch):
    reference = engines.load_reference("HalfCheetah-v5")
    reference.obs[7, 2] += error
    monkeypatch.setattr(engines, "load_reference", lambda env_id: reference)
    code, report, message = doctor()
    assert code == 1
    assert "DISAGREE" in report
    assert "MuJoCo is wrong" in message


def test_it_says_why_a_path_is_plain(monkeypatch):
    monkeypatch.setenv("JAXENV_PLAIN_XLA", "1")
    assert engines.paths("LunarLander-v3") == ["plain JAX, because JAXENV_PLAIN_XLA is set"]


@pytest.mark.slow
def test_a_jax_that_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "missing")
    result = python(tmp_path, "-m", "jaxenv", "doctor", check=False)
    assert result.returncode == 1
    assert re.search("JAX_PLATFORMS=missing(.|\n)*Devices +none", result.stdout)


def test_an_unused_gpu_is_in_the_report_and_is_no_failure(doctor, machine, monkeypatch):
    monkeypatch.setattr(engines, "ENGINES", {})
    machine(T4, {12: "0.7.2"})
    code, report, _ = doctor()
    assert code == 0
    assert "Tesla T4 (compute capability 7.5, driver 550.54.15)" in report
    assert re.search(r'GPU unused .* is 0.7.2, but it must match jaxlib 0.12.1.*--upgrade "jax\[cuda12\]!=', report)


@pytest.mark.parametrize(("driver", "is_advised"), [("535.104.05", True), ("545.23.06", False)])
def test_a_driver_without_graphs_gets_advice(doctor, machine, monkeypatch, driver, is_advised):
    monkeypatch.setattr(engines, "ENGINES", {})
    machine(f"Tesla T4, {driver}, 7.5", {})
    assert ("install version 545" in doctor()[1]) == is_advised


@pytest.mark.parametrize(
    ("card", "plugins", "platforms", "cause"),
    [
        (T4, {}, "", r"not installed.*jax\[cuda12\]"),
        (T4, {12: "0.12.1"}, "cpu", "JAX_PLATFORMS is cpu"),
        (T4, {13: "0.12.1"}, "", r"too new.*uninstall jax-cuda13-plugin.*jax\[cuda12\]"),
        ("Tesla P100, 580.82.07, 6.0", {13: "0.12.1"}, "", "too new"),
        (NEW_T4, {13: "0.11.0"}, "", r"must match.*jax\[cuda13\]"),
        (NEW_T4, {12: "0.7.2", 13: "0.12.1"}, "", "beside another.*uninstall jax-cuda12-plugin"),
        (NEW_T4, {13: "0.12.1"}, "cuda,cpu", "did not start"),
        ("Tesla K80, 470.82.01", {}, "", "driver is too old"),
    ],
)
def test_why_a_gpu_is_unused(card, plugins, platforms, cause, machine):
    machine(card, plugins, platforms)
    (found,) = gpu.why_unused(gpu.find_cards())
    assert re.search(cause, found)


def test_a_hidden_gpu(machine, monkeypatch):
    machine(T4, {12: "0.12.1"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu.why_unused(gpu.find_cards()) == ["CUDA_VISIBLE_DEVICES hides every GPU. Unset it."]


def test_a_gpu_without_a_driver(machine, tmp_path):
    machine(None)
    assert gpu.why_unused(gpu.find_cards()) == []
    (device := tmp_path / "bus/0000:00:04.0").mkdir(parents=True)
    (device / "vendor").write_text("0x10de\n")
    (device / "class").write_text("0x030200\n")
    assert "Install NVIDIA's driver" in gpu.why_unused(gpu.find_cards())[0]
