"""Why JAX is not using an NVIDIA GPU that the machine has."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jax

from jaxenv.runtime.packages import installed_version

PLUGINS = ("jax-cuda12-plugin", "jax-cuda13-plugin")
_OLDEST_DRIVER_WITH_GRAPHS = 545  # That is CUDA 12.3, from which a graph can hold a branch.
_OLDEST_DRIVERS = {12: 525, 13: 580}  # By CUDA's version, as JAX's installation guide gives them.
_CUDA_13_CAPABILITY = 7.5
_PCI_DEVICES = Path("/sys/bus/pci/devices")


class Card(NamedTuple):
    name: str
    driver: str
    capability: str

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability}, driver {self.driver})"

    def runs(self, cuda: int) -> bool:
        new_enough = cuda == 12 or not self.capability[0].isdigit() or float(self.capability) >= _CUDA_13_CAPABILITY
        return new_enough and int(self.driver.partition(".")[0]) >= _OLDEST_DRIVERS[cuda]


def find_cards() -> list[Card]:
    """Those that NVIDIA's driver knows. A driver from before 2022 cannot be asked for their capability."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
            listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout
            return [Card(*[*line.split(", "), "unknown"][:3]) for line in listing.splitlines() if ", " in line]
    return []


def driver_advice(cards: list[Card]) -> str | None:
    if all(int(card.driver.partition(".")[0]) >= _OLDEST_DRIVER_WITH_GRAPHS for card in cards):
        return None
    return (
        "With this driver, XLA cannot make a step one CUDA graph, so the host waits for the card at every step. "
        f"For speed, install version {_OLDEST_DRIVER_WITH_GRAPHS} or newer."
    )


def why_unused(cards: list[Card]) -> list[str]:
    """Each cause and its mend, given that JAX has no GPU. It is empty if the machine has none either."""
    if not cards:
        no_driver = (
            "The machine has an NVIDIA GPU, but nvidia-smi does not list it. Install NVIDIA's driver, and restart."
        )
        return [no_driver] if _is_on_the_bus() else []
    if sys.platform != "linux":
        return ["JAX has CUDA for Linux only. On Windows, run it in WSL 2."]
    if not cards[0].runs(12):
        return [f"The driver is too old. Install version {_OLDEST_DRIVERS[12]} or newer."]
    return [*_settings_in_the_way(), *_plugin_faults(cards[0])] or [
        "JAX's CUDA plugin is installed and did not start. Its own error is above. If a library is missing, "
        f"{_install(cards[0])}, and unset LD_LIBRARY_PATH, which can hide the libraries that pip installs."
    ]


def _settings_in_the_way() -> list[str]:
    causes = []
    if (platforms := jax.config.values["jax_platforms"]) and not {"cuda", "gpu"} & set(platforms.split(",")):
        causes.append(f"JAX_PLATFORMS is {platforms}. Unset it, or set it to cuda,cpu.")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        causes.append("CUDA_VISIBLE_DEVICES hides every GPU. Unset it.")
    return causes


def _plugin_faults(card: Card) -> list[str]:
    plugins, jaxlib = _installed_plugins(), installed_version("jaxlib")
    if not plugins:
        return [f"JAX's CUDA plugin is not installed. To get it, {_install(card)}."]
    faults = []
    for cuda, version in plugins.items():
        name, removal = f"jax-cuda{cuda}-plugin", f"`pip uninstall jax-cuda{cuda}-plugin jax-cuda{cuda}-pjrt`"
        if not card.runs(cuda):
            faults.append(f"{name} is too new for this GPU or its driver. Run {removal}, and then {_install(card)}.")
        elif cuda != _best_cuda(card):
            faults.append(f"{name} is installed beside another plugin. Run {removal}.")
        elif version != jaxlib:
            faults.append(f"{name} is {version}, but it must match jaxlib {jaxlib}. To mend that, {_install(card)}.")
    return faults


def _installed_plugins() -> dict[int, str]:
    versions = zip(_OLDEST_DRIVERS, map(installed_version, PLUGINS), strict=True)
    return {cuda: version for cuda, version in versions if version}


def _best_cuda(card: Card) -> int:
    return 13 if 13 in _installed_plugins() and card.runs(13) else 12


def _install(card: Card) -> str:
    return f'run `pip install --upgrade "jax[cuda{_best_cuda(card)}]!=0.10.2"`'  # Python 3.11 would get that one.


def _is_on_the_bus() -> bool:
    def is_nvidia_display(device: Path) -> bool:
        return (device / "vendor").read_text().strip() == "0x10de" and (device / "class").read_text().startswith("0x03")

    try:
        return any(map(is_nvidia_display, _PCI_DEVICES.iterdir()))
    except OSError:
        return False
