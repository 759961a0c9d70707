"""What the first two cells of the notebooks call. docs/colab.md describes it.

The install cell runs this file from a wheel or a clone, before jaxenv's dependencies are there. So its top level
imports only the standard library, and `install` must not import JAX, which it may replace.
"""

import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

_JAX_VERSIONS = ">=0.10.1,!=0.10.2"  # Those that jaxenv requires.


def install(source: str, packages: Mapping[str, str]) -> None:
    """Install what is missing, keep JAX on the GPU or TPU, and restart the kernel if an imported package has changed.

    Args:
        source: A wheel, a clone's folder or a URL. If empty, it is the clone above or the newest wheel in this folder.
        packages: What else the notebook needs: for each module's name, the requirement that provides it.
    """
    _, extra, plugin = _find_accelerator()
    old_files, old_plugin = _imported_files(), plugin and _version(plugin)
    wanted = [] if _version("jaxenv") else [_find_source(source)]
    is_excluded = _version("jaxlib") in ("0.10.0", "0.10.2")
    if extra and (wanted or is_excluded or extra == "tpu" or old_plugin != _version("jaxlib")):
        wanted.append(f"jax[{extra}]{_JAX_VERSIONS}")  # pip takes the newest JAX that has this plugin.
    elif is_excluded:
        wanted.append(f"jax{_JAX_VERSIONS}")
    wanted += [package for module, package in packages.items() if not importlib.util.find_spec(module)]
    if wanted:
        _pip("install", *wanted)
    for cuda in ["jax-cuda12", "jax-cuda13"]:  # A plugin for another jaxlib can only fail to load.
        if _version(f"{cuda}-plugin") not in (None, _version("jaxlib")):
            _pip("uninstall", "--yes", f"{cuda}-plugin", f"{cuda}-pjrt")

    outdated = {name.partition(".")[0] for name, _ in old_files - _imported_files()}
    if "jax" in sys.modules and plugin and _version(plugin) != old_plugin:
        outdated.add("jax")
    if "numpy" in sys.modules and sys.modules["numpy"].__version__ != _version("numpy"):
        outdated.add("numpy")  # An earlier install may have replaced it.
    if outdated:
        _restart(", ".join(sorted(outdated)))


def show_hardware() -> None:
    """Print what JAX runs on, and say so if that leaves a GPU or a TPU unused."""
    import jax

    from jaxenv.runtime.configure import usable_cores

    back_end, cores = jax.default_backend(), usable_cores()
    hardware = f"{cores} {'core' if cores == 1 else 'cores'} of {_processor()}"
    if back_end != "cpu":
        hardware = f"{jax.device_count()} x {jax.devices()[0].device_kind} and {hardware}"
    print(f"These outputs were made on {hardware}. JAX {jax.__version__} is using the {back_end} back end.")
    if back_end == "cpu" and (accelerator := _find_accelerator()[0]):
        print(f"This runtime has a {accelerator}, but JAX is on the CPU. Run `!jaxenv doctor` in a cell to see why.")


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"^model name\s*: (.+)", listing.read_text(), re.MULTILINE) if listing.exists() else []
    return names[0].strip() if names else platform.processor() or platform.machine()


def _version(package: str) -> str | None:
    return next((each.version for each in importlib.metadata.distributions(name=package)), None)


def _pip(command: str, *arguments: str) -> None:
    print("Running pip", command, *arguments, flush=True)
    line = [sys.executable, "-m", "pip", command, "--quiet", *arguments]
    result = subprocess.run(line, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"pip failed:\n{result.stdout}{result.stderr}")
    print(result.stderr, end="")  # Such as conflicts with other packages.
    importlib.invalidate_caches()


def _find_source(source: str) -> str:
    """What to give pip: never a bare name, which it would look up on PyPI."""
    if "://" in source:
        return source
    path = Path(source or "..").expanduser().resolve()
    if (path / "jaxenv" / "__init__.py").is_file():
        return str(path)
    wheels = [each for each in ([path] if source else Path().glob("jaxenv-*.whl*")) if each.is_file()]
    if not wheels:
        raise FileNotFoundError(f"SOURCE = {source!r} finds no jaxenv. Upload its wheel, or give a clone or a URL.")
    wheel = max(wheels, key=os.path.getmtime)  # A second upload has "(1)" in its name, which pip refuses.
    return shutil.copy(wheel, os.path.join(tempfile.mkdtemp(), re.sub(r" ?\(\d+\)", "", wheel.name)))


def _find_accelerator() -> tuple[str, str, str] | tuple[None, None, None]:
    """Its name, JAX's extra for it, and the plugin that the extra installs."""
    if sys.platform == "linux" and os.environ.get("JAX_PLATFORMS") != "cpu":
        if subprocess.getoutput("nvidia-smi -L").startswith("GPU"):
            cuda = "cuda13" if _version("jax-cuda13-plugin") else "cuda12"
            return "GPU", cuda, f"jax-{cuda}-plugin"
        if _version("libtpu") or os.environ.get("TPU_ACCELERATOR_TYPE"):
            return "TPU", "tpu", "libtpu"
    return None, None, None


def _imported_files() -> set[tuple[str, float]]:
    """When each imported module's file was written."""
    files = {name: str(getattr(module, "__file__", "")) for name, module in sys.modules.copy().items()}
    return {(name, os.path.getmtime(file)) for name, file in files.items() if os.path.isfile(file)}


def _restart(outdated: str) -> None:
    sys.modules["IPython"].get_ipython().kernel.do_shutdown(restart=True)
    raise RuntimeError(f"Installed. The kernel is restarting to load the new {outdated}. Then run all cells again.")
