"""Print a report for a bug: versions, devices, and whether the physics is right and fast on this machine."""

import argparse
import collections
import os
import platform
import warnings

import jax
from jax.extend.backend import get_default_device

from jaxenv.diagnosis import engines, gpu
from jaxenv.runtime.configure import usable_cores

_PACKAGES = ("jaxenv", "jax", "jaxlib", *gpu.PLUGINS, "libtpu", "llvmlite", "numpy", "gymnasium")
_SETTINGS = ("JAX_", "JAXENV_", "XLA_", "CUDA_VISIBLE_DEVICES")  # The starts of the variables that matter.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments."""


def run(arguments: argparse.Namespace) -> None:
    _print_installation()
    if not _print_devices():
        raise OSError("JAX could not start. The report above says why.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="jaxenv.kernels")  # The report has their reasons.
        faulty = [name for name, env_id in engines.ENGINES.items() if not _print_engine(name, env_id)]
    if faulty:
        raise ValueError(
            f"The physics of {' and '.join(faulty)} is wrong or does not run on this device. Please report this, with "
            "the text above. JAXENV_PLAIN_XLA=1 turns jaxenv's own kernels off."
        )


def _print(label: str, text: object) -> None:
    print(f"{label:<12}{text}", flush=True)  # What came before a crash is part of the report.


def _print_installation() -> None:
    _print("System", f"{platform.platform()}, {usable_cores()} cores, Python {platform.python_version()}")
    _print("Packages", ", ".join(f"{name} {found}" for name in _PACKAGES if (found := gpu.installed_version(name))))
    for name, value in sorted(os.environ.items()):
        if name.startswith(_SETTINGS):
            _print("Setting", f"{name}={value}")


def _print_devices() -> bool:
    """Print the devices, and return whether JAX has any."""
    try:
        devices = jax.local_devices()
    except (RuntimeError, AssertionError) as error:  # JAX asserts that it has found some back end.
        devices = []
        _print("Devices", f"none: {str(error) or 'no back end in JAX_PLATFORMS is available'}")
    for (kind, back_end), count in collections.Counter((x.device_kind, x.platform) for x in devices).items():
        _print("Devices", f"{count} x {kind}, on the {back_end} back end")
    cards = gpu.find_cards()
    for card in cards:
        _print("GPU", card)
    if advice := gpu.driver_advice(cards):
        _print("GPU driver", advice)
    if not any(device.platform == "gpu" for device in devices):
        for cause in gpu.why_unused(cards):
            _print("GPU unused", cause)
    return bool(devices)


def _print_engine(name: str, env_id: str) -> bool:
    """Print an engine's report, and return whether it agrees with the reference."""
    print(f"\n{name} physics, in {env_id}")
    try:
        _print("Path", "; ".join(engines.paths(env_id)))
        errors = engines.errors(env_id, engines.load_reference(env_id))
        agrees = bool((errors <= engines.TOLERANCE).all())
        measured = f"the largest error is {errors.max():.0e}, and the limit {engines.TOLERANCE:.0e}"
        _print(
            "Results",
            f"{'agree' if agrees else 'DISAGREE'} with {len(errors)} steps of real {name.split()[0]}: {measured}",
        )
        num_envs = 1024 if get_default_device().platform == "cpu" else 65_536
        _print("Rate", f"{engines.rate(env_id, num_envs):,.0f} steps/s, with {num_envs:,} instances on one device")
    except jax.errors.JaxRuntimeError as error:
        _print("FAILED", error)
        return False
    return agrees
