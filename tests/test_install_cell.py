"""The notebooks' install cell: its choices on a made-up runtime, and a real install on a copy of Colab's packages."""

import functools
import http.server
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import types
import zipfile
from pathlib import Path

import IPython
import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from jaxenv.notebook import show_hardware
from tests.helpers import ROOT, wait_until

NOTEBOOKS = [nbformat.read(path, as_version=4).cells for path in sorted(ROOT.glob("notebooks/*.ipynb"))]
INSTALL = NOTEBOOKS[0][2].source.rpartition("packages=")[0]
IMPORTS = NOTEBOOKS[0][3].source
WHEEL = "jaxenv-0.1.0-py3-none-any.whl"
URL = f"http://127.0.0.1/{WHEEL}"
INSTALLER = "jaxenv/notebook.py"
A_GPU = "GPU 0: Tesla T4"
[VERSIONS] = re.findall(r'"jax(>=.*)"', (ROOT / "pyproject.toml").read_text())


def install_cell(source="", **packages):
    return INSTALL.replace('SOURCE = ""', f"SOURCE = {str(source)!r}") + f"packages={packages})"


def make_wheel(name):
    """It has only the installer. Returns its bytes, which differ with its name."""
    with zipfile.ZipFile(name, "w") as wheel:
        wheel.write(ROOT / INSTALLER, INSTALLER)
        wheel.comment = name.encode()
    return Path(name).read_bytes()


def test_the_notebooks_install_and_show_the_hardware_alike():
    assert {cells[2].source.rpartition("packages=")[0] for cells in NOTEBOOKS} == {INSTALL}
    assert len({cells[3].source.partition("jaxenv.configure()")[2] for cells in NOTEBOOKS}) == 1
    assert not any("%pip" in cell.source or "!pip" in cell.source for cells in NOTEBOOKS for cell in cells[3:])


def test_the_installer_loads_with_the_standard_library_alone():
    subprocess.run([sys.executable, "-I", "-S", ROOT / INSTALLER], check=True)


@pytest.mark.parametrize("nvidia_smi", [A_GPU, "No devices found."])
def test_the_hardware_is_named_and_so_is_an_unused_gpu(nvidia_smi, monkeypatch, capsys):
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(subprocess, "getoutput", lambda command: nvidia_smi)
    show_hardware()
    printed = capsys.readouterr().out
    assert re.match(r"These outputs were made on \d+ cores? of \w.*\. JAX \S+ is using the cpu back end", printed)
    assert ("has a GPU, but JAX is on the CPU" in printed) == (nvidia_smi == A_GPU)


class Runtime:
    """Runs the cell with stand-ins for the installed packages, pip, nvidia-smi and the kernel."""

    def __init__(self):
        self.installed = {"jaxlib": "0.7.2", "numpy": importlib.metadata.version("numpy")}
        self.upgrades = {"jaxenv": "0.1.0", "jaxlib": "0.12.1"}  # What an install changes.
        self.replaced_files = []
        self.nvidia_smi = "nvidia-smi: not found"
        self.pip_error = ""
        self.is_online, self.fetches = True, 0
        self.restarted = False

    def distributions(self, name):
        return [types.SimpleNamespace(version=self.installed[name])] if name in self.installed else []

    def pip(self, line, **options):
        assert line[:3] == [sys.executable, "-m", "pip"]
        command, *names = (word for word in line[3:] if not word.startswith("--"))
        self.calls.append([command, *names])
        if command == "install":
            self.installed |= self.upgrades
            for file in self.replaced_files:
                os.utime(file, (0, 0))
        else:
            self.installed = {name: version for name, version in self.installed.items() if name not in names}
        return subprocess.CompletedProcess(line, bool(self.pip_error), "", self.pip_error)

    def run_line_magic(self, name, line):
        assert (name, line.split()[0]) == ("pip", "wheel")
        self.fetches += 1
        if self.is_online:
            make_wheel(WHEEL)

    def do_shutdown(self, restart):
        self.restarted = restart

    def run(self, source=URL, **packages):
        """Returns the installer's pip commands."""
        self.calls = []
        cell = TransformerManager().transform_cell(install_cell(source, **packages))
        with pytest.MonkeyPatch.context() as patch:  # The checkout is found only if jaxenv counts as installed.
            if "jaxenv" not in self.installed:
                patch.setattr(sys, "path", [each for each in sys.path if not Path(each, INSTALLER).exists()])
            exec(cell, {"get_ipython": lambda: self})
        return self.calls


@pytest.fixture
def runtime(monkeypatch, tmp_path):
    runtime = Runtime()
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.delenv("TPU_ACCELERATOR_TYPE", raising=False)
    monkeypatch.delitem(sys.modules, "jax")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(importlib.metadata, "distributions", runtime.distributions)
    monkeypatch.setattr(subprocess, "run", runtime.pip)
    monkeypatch.setattr(subprocess, "getoutput", lambda command: runtime.nvidia_smi)
    monkeypatch.setattr(IPython, "get_ipython", lambda: types.SimpleNamespace(kernel=runtime))
    return runtime


@pytest.mark.parametrize(("present", "chosen"), [(None, "cuda12"), ("cuda12", "cuda12"), ("cuda13", "cuda13")])
def test_a_gpu_gets_the_extra_of_the_plugin_that_is_there_once(runtime, present, chosen):
    runtime.nvidia_smi = A_GPU
    runtime.installed |= {f"jax-{present}-plugin": "0.7.2"} if present else {}
    runtime.upgrades[f"jax-{chosen}-plugin"] = "0.12.1"
    assert runtime.run() == [["install", URL, f"jax[{chosen}]{VERSIONS}"]]
    assert runtime.run() == []
    assert "jax" not in sys.modules
    assert not runtime.restarted


def test_an_install_without_the_extra_is_mended_with_no_source(runtime):
    runtime.nvidia_smi = A_GPU
    runtime.installed |= {"jaxenv": "0.1.0", "jaxlib": "0.12.2", "jax-cuda12-plugin": "0.7.2"}
    runtime.upgrades["jax-cuda12-plugin"] = "0.12.1"
    assert runtime.run("") == [["install", f"jax[cuda12]{VERSIONS}"]]


@pytest.mark.parametrize("version", ["0.10.0", "0.10.2"])
@pytest.mark.parametrize(("nvidia_smi", "extra"), [(A_GPU, "[cuda12]"), ("No devices found.", "")])
def test_a_jax_that_jaxenv_excludes_is_replaced(runtime, version, nvidia_smi, extra):
    runtime.nvidia_smi = nvidia_smi
    runtime.installed |= {"jaxenv": "0.1.0", "jaxlib": version, "jax-cuda12-plugin": version}
    runtime.upgrades["jax-cuda12-plugin"] = "0.12.1"
    assert runtime.run() == [["install", f"jax{extra}{VERSIONS}"]]
    assert runtime.run() == []


def test_a_tpu_is_known_by_its_variable(runtime, monkeypatch):
    monkeypatch.setenv("TPU_ACCELERATOR_TYPE", "v5e-1")
    assert runtime.run() == [["install", URL, f"jax[tpu]{VERSIONS}"]]


def test_an_installed_tpu_plugin_is_kept_in_step(runtime):
    runtime.installed |= {"jaxenv": "0.1.0", "libtpu": "0.0.21"}
    assert runtime.run() == [["install", f"jax[tpu]{VERSIONS}"]]


@pytest.mark.parametrize("answer", ["nvidia-smi: not found", "NVIDIA-SMI has failed", "No devices found."])
def test_a_cpu_loses_a_plugin_that_cannot_load(runtime, answer):
    runtime.nvidia_smi = answer
    runtime.installed["jax-cuda12-plugin"] = "0.7.2"
    assert runtime.run() == [["install", URL], ["uninstall", "jax-cuda12-plugin", "jax-cuda12-pjrt"]]
    assert runtime.run() == []


def test_a_reader_who_asks_for_the_cpu_gets_no_extra_and_keeps_a_good_plugin(runtime, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    runtime.nvidia_smi = A_GPU
    runtime.installed["jax-cuda12-plugin"] = "0.12.1"
    assert runtime.run() == [["install", URL]]


def test_other_missing_packages_join_the_same_install(runtime):
    assert runtime.run(pytest="pytest", no_such_module="missing") == [["install", URL, "missing"]]


def test_a_clone_is_installed_by_its_whole_path(runtime, tmp_path):
    for clone, source in [(tmp_path, ""), (tmp_path / "content" / "jaxenv", "jaxenv")]:
        (clone / "jaxenv").mkdir(parents=True)
        (clone / "jaxenv" / "__init__.py").touch()
        shutil.copy(ROOT / INSTALLER, clone / INSTALLER)
        runtime.installed.pop("jaxenv", None)
        assert runtime.run(source) == [["install", str(clone)]]
        shutil.rmtree(clone / "jaxenv")


def test_a_wheel_in_the_home_folder_is_found(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    content = make_wheel(f"../{WHEEL}")
    [[_, wheel]] = runtime.run(f"~/{WHEEL}")
    assert Path(wheel).read_bytes() == content


def test_a_url_is_fetched_for_its_installer_once(runtime):
    assert (runtime.run(), runtime.run(), runtime.fetches) == ([["install", URL]], [], 1)


def test_a_url_that_cannot_be_fetched_stops_the_cell(runtime):
    runtime.is_online = False
    with pytest.raises(AssertionError, match="finds no jaxenv"):
        runtime.run()


def test_an_upload_is_found_once_it_is_complete(runtime):
    whole = make_wheel(WHEEL)
    Path(WHEEL).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(AssertionError, match="Upload its wheel"):
        runtime.run("")
    Path(WHEEL).write_bytes(whole)
    assert len(runtime.run("")) == 1


@pytest.mark.parametrize("name", [f"{WHEEL} (1)", WHEEL.replace(".whl", " (1).whl"), WHEEL.replace(".whl", "(2).whl")])
@pytest.mark.parametrize("given", [False, True])
def test_the_newest_upload_is_installed_under_a_name_that_pip_accepts(runtime, name, given):
    make_wheel(WHEEL)
    os.utime(WHEEL, (0, 0))
    newer = make_wheel(name)
    [[_, wheel]] = runtime.run(name if given else "")
    assert (Path(wheel).name, Path(wheel).read_bytes()) == (WHEEL, newer)


@pytest.mark.parametrize("source", ["", "jaxenv", "mistyped.whl", "."])
def test_a_source_that_is_not_there_is_explained(runtime, source):
    if source:
        make_wheel(WHEEL)  # It must not stand in for the one that was named.
    with pytest.raises(FileNotFoundError if source else AssertionError, match="Upload its wheel"):
        runtime.run(source)
    assert runtime.calls == []


def test_a_failed_pip_stops_the_cell_with_its_error(runtime):
    runtime.pip_error = "No matching distribution"
    with pytest.raises(RuntimeError, match="No matching distribution"):
        runtime.run()
    assert not runtime.restarted


def test_replacing_an_imported_package_restarts(runtime, monkeypatch):
    Path("part.py").touch()
    monkeypatch.setitem(sys.modules, "imported.part", types.SimpleNamespace(__file__="part.py"))
    runtime.replaced_files = ["part.py"]
    with pytest.raises(RuntimeError, match=r"restarting to load the new imported\. Then run all cells again"):
        runtime.run()
    assert runtime.restarted


def test_a_numpy_that_was_replaced_earlier_restarts(runtime):
    runtime.installed |= {"jaxenv": "0.1.0", "numpy": "99.0"}
    with pytest.raises(RuntimeError, match="the new numpy"):
        runtime.run()


def test_a_new_plugin_restarts_a_jax_that_is_imported(runtime, monkeypatch):
    runtime.nvidia_smi = A_GPU
    runtime.upgrades["jax-cuda12-plugin"] = "0.12.1"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "jax", types.ModuleType("jax"))
        with pytest.raises(RuntimeError, match="the new jax"):
            runtime.run()


class Colab:
    """A virtual environment with the packages of Colab's GPU image, and a Jupyter kernel that has imported NumPy."""

    def __init__(self, folder):
        self.python, self.content, self.tools = folder / "venv/bin/python", folder / "content", folder / "tools"
        for each in self.content, self.tools, folder / "kernels/colab":
            each.mkdir(parents=True)
        subprocess.run([find_python("3.13"), "-m", "venv", folder / "venv"], check=True)
        self.pip("install", "--no-compile", "jax[cuda12]==0.7.2", "numpy==2.1.3", "ipykernel")
        argv = [str(self.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        (folder / "kernels/colab/kernel.json").write_text(json.dumps({"argv": argv, "display_name": "Colab"}))
        self.specs = KernelSpecManager(kernel_dirs=[str(folder / "kernels")])
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "TPU_"))}
        self.environ |= {
            "PATH": f"{self.tools}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": "",
            "CUDA_VISIBLE_DEVICES": "",
            "JAX_COMPILATION_CACHE_DIR": str(folder / "cache"),
        }
        self.manager = None

    def pip(self, *arguments):
        subprocess.run([self.python, "-m", "pip", "--quiet", *arguments], check=True)

    def versions(self):
        listed = subprocess.check_output([self.python, "-m", "pip", "list", "--format=json"])
        return {each["name"].replace("_", "-"): each["version"] for each in json.loads(listed)}

    def start(self, nvidia_smi):
        (self.tools / "nvidia-smi").write_text(f"#!/bin/sh\necho {nvidia_smi}\n")
        (self.tools / "nvidia-smi").chmod(0o755)
        self.stop()
        self.manager = KernelManager(kernel_name="colab", kernel_spec_manager=self.specs)
        self.manager.start_kernel(cwd=self.content, env=self.environ)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)
        self.run("import numpy")

    def stop(self):
        if self.manager:
            self.client.stop_channels()
            self.manager.shutdown_kernel(now=True)

    def run(self, *cells):
        """What the cells print, up to and including the first error."""
        texts = []

        def keep(message):
            texts.append(message["content"].get("text", "") + message["content"].get("evalue", ""))

        for cell in cells:
            if self.client.execute_interactive(cell, output_hook=keep, timeout=580)["content"]["status"] != "ok":
                break
        print(*texts, sep="")
        return "".join(texts)


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for each in [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]:
        if each and subprocess.run([each, "-c", ""], capture_output=True).returncode == 0:
            return each
    pytest.fail(f"This test needs Python {version}, on the PATH or in pyenv.")


@pytest.fixture
def colab():
    with tempfile.TemporaryDirectory() as folder:  # It takes gigabytes, and pytest would keep `tmp_path`.
        colab = Colab(Path(folder))
        yield colab
        colab.stop()


@pytest.fixture
def served(tmp_path):
    """The URL of `tmp_path`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


STEP = """
envs = jaxenv.make_vec("CartPole-v1", 4)
state, obs = envs.reset(key)
print("Rewards:", envs.step(state, envs.action_space.sample(key, 4))[1].reward)
"""
STEPPED = "Rewards: [1. 1. 1. 1.]"
JAX_PACKAGES = ["jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt"]


def installs_restarts_and_steps(colab, install):
    cells = [install, IMPORTS, STEP]
    assert "The kernel is restarting" in colab.run(*cells)
    wait_until(lambda: not colab.manager.is_alive())
    versions = colab.versions()
    print({name: versions[name] for name in [*JAX_PACKAGES, "numpy"]})
    assert {versions[name] for name in JAX_PACKAGES} == {versions["jax"]} != {"0.7.2"}

    colab.start(A_GPU)  # As Jupyter and Colab do when a kernel ends.
    output = colab.run(*cells)
    assert "Running pip" not in output
    assert f"JAX {versions['jax']} is using the cpu back end" in output
    assert "This runtime has a GPU, but JAX is on the CPU. Run `!jaxenv doctor`" in output
    assert STEPPED in output


@pytest.mark.slow
@pytest.mark.parametrize("route", ["upload", "url", "mend"])
def test_on_a_gpu_runtime_with_colabs_packages(colab, served, tmp_path, route):
    colab.pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    colab.start(A_GPU)
    if route == "upload":
        assert "Upload its wheel" in colab.run(install_cell())
        shutil.copy(wheel, colab.content / f"{wheel.stem} (1).whl")
        with_physics = nbformat.read(ROOT / "notebooks/3_policy_gradient.ipynb", as_version=4).cells
        installs_restarts_and_steps(colab, with_physics[2].source)
        assert "Imported" in colab.run("import Box2D, mujoco, pygame; print('Imported')")
    elif route == "url":
        assert "error 404" in colab.run(install_cell(f"{served}/missing/{wheel.name}"))
        installs_restarts_and_steps(colab, install_cell(f"{served}/{wheel.name}"))
    else:
        colab.run(f"%pip install --quiet {wheel}")
        versions = colab.versions()
        assert versions["jax-cuda12-plugin"] == "0.7.2" != versions["jaxlib"]
        installs_restarts_and_steps(colab, install_cell())


@pytest.mark.slow
def test_on_a_cpu_runtime_with_colabs_packages(colab):
    cells = [install_cell(ROOT), IMPORTS, STEP]
    colab.start("No devices found.")
    assert "The kernel is restarting" in colab.run(*cells)
    colab.start("No devices found.")
    back_end, rewards = colab.run(*cells).splitlines()
    assert "is using the cpu back end" in back_end
    assert rewards == STEPPED
