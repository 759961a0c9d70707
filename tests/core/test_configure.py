import itertools
import math
import os
import runpy
import tomllib

import jaxlib.version
import pytest
from packaging.requirements import Requirement

from jaxenv.runtime import cgroups
from jaxenv.runtime.configure import usable_cores
from tests.helpers import ROOT, python

IMPORT = """
import os, sys, jax
settings, environment = dict(jax.config.values), dict(os.environ)
import jaxenv
assert not {"flax", "matplotlib", "optax", "tensorstore"} & set(sys.modules)
assert {name: jax.config.values[name] for name in settings} == settings and os.environ == environment
for env_id in jaxenv.env_ids():
    jaxenv.make(env_id)
jaxenv.training.train
jaxenv.configure(cpu_devices=3)  # Fails if a back end has started.
assert jax.device_count() == 3
"""

CONFIGURE = """
import os, jax, jaxenv, pytest
from jaxenv.runtime.configure import usable_cores
os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=128"
jaxenv.configure()
assert jax.device_count() == usable_cores()
flags = os.environ["XLA_FLAGS"]
assert "width=128" in flags and "width=512" not in flags
jaxenv.configure()
assert os.environ["XLA_FLAGS"] == flags
with pytest.raises(RuntimeError, match="before any other JAX work"):
    jaxenv.configure(cpu_devices=usable_cores() + 1)
"""

TOO_LATE = """
import jax, jaxenv, pytest, sys
sys.modules[jaxenv.configure.__module__].usable_cores = lambda: 8
jax.devices()
with pytest.warns(RuntimeWarning, match="restart the kernel"):
    jaxenv.configure()
"""

OWN_SETTINGS = """
import os, pathlib, jax, jaxenv, pytest
os.environ["XLA_FLAGS"] = "flags.txt"
with pytest.raises(FileNotFoundError, match="Start each flag"):
    jaxenv.configure()
pathlib.Path("flags.txt").write_text("--xla_force_host_platform_device_count=7")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 5)
jaxenv.configure()
assert os.environ["XLA_FLAGS"] == "flags.txt" and jax.device_count() == 7
assert jax.config.jax_persistent_cache_min_compile_time_secs == 5
"""

ROLLOUT = """
import jax, jaxenv
jaxenv.configure()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
envs = jaxenv.make_vec("CartPole-v1", 8, randomize=lambda key: {"length": jax.random.uniform(key) + 0.1})
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name.rpartition("/")[2]))
jax.jit(lambda key: jaxenv.rollout(envs, envs.reset(key)[0], lambda k, _: envs.action_space.sample(k, 8), key, 5))(
    jax.random.key(0)
)
print(events.count("cache_hits"), events.count("cache_misses"))
"""

CACHE = """
import os, pathlib, warnings, jax, jaxenv, numpy as np
warnings.simplefilter("error")
folder = pathlib.Path("compiled")
folder.mkdir()
(stale := folder / f"jit_old-{64 * '0'}-cache").write_bytes(bytes(20_000))  # With no file for the time of its use.
os.utime(stale, (0, 0))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jaxenv.configure(cache_dir=folder)
assert jax.config.jax_compilation_cache_max_size == 2**30
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name.rpartition("/")[2]))

def is_found(factor):
    events.clear()
    assert jax.jit(lambda x: x * factor)(np.float32(1)) == factor
    return "cache_hits" in events

assert [is_found(2), is_found(2)] == [False, True]
(entry,) = folder.glob("jit__lambda*-cache")
for damaged in (entry.read_bytes()[:-9], b"", bytes(999)):
    entry.write_bytes(damaged)
    assert [is_found(2), is_found(2)] == [False, True]

jax.config.update("jax_compilation_cache_max_size", limit := 4 * entry.stat().st_size)
for factor in range(3, 12):
    assert [is_found(factor), is_found(2)] == [False, True]
assert limit / 2 < sum(each.stat().st_size for each in folder.iterdir()) <= limit + 8
assert not stale.exists() and not is_found(3)

jaxenv.configure(cache_dir=entry / "cannot be made")
assert not is_found(2)
"""


@pytest.fixture(autouse=True)
def _no_shared_cache(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS")


def test_importing_changes_nothing(tmp_path):
    assert python(tmp_path, "-W", "error::DeprecationWarning", "-c", IMPORT).stderr == ""


def test_configure_gives_a_device_a_core_and_keeps_the_users_flags(tmp_path):
    assert python(tmp_path, "-c", CONFIGURE).returncode == 0


def test_a_file_of_flags_and_the_users_cache_threshold_are_kept(tmp_path):
    assert python(tmp_path, "-c", OWN_SETTINGS).returncode == 0


def test_a_late_call_without_a_count_only_warns(tmp_path):
    assert python(tmp_path, "-c", TOO_LATE).returncode == 0


@pytest.mark.every_jax
def test_the_cache_mends_damage_and_keeps_to_its_limit(tmp_path):
    assert python(tmp_path, "-c", CACHE).returncode == 0


VERSION_1 = {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "99"}


@pytest.mark.parametrize(
    ("memberships", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "99"}, 3, 99),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, math.inf),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "900000 100000", "a/b/memory.max": "7"}, 2, 7),
        ("5:memory:/docker/1\n4:cpu,cpuacct:/docker/1", VERSION_1, 4, 99),
        ("4:cpu,cpuacct:/", {**VERSION_1, "cpu/cpu.cfs_quota_us": "-1"}, 64, 99),
        ("4:cpuacct,cpu:/job", {"cpu/job/cpu.cfs_quota_us": "5", "cpu/job/cpu.cfs_period_us": "10"}, 1, math.inf),
        (None, {}, 64, math.inf),
    ],
    ids=["version 2", "2, no limit", "2, nested", "version 1", "1, no limit", "1, nested", "not Linux"],
)
def test_a_containers_limits(memberships, files, cores, memory, tmp_path, monkeypatch):
    for name, text in {**files, **({"memberships": memberships} if memberships else {})}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert (usable_cores(), cgroups.memory_limit()) == (cores, memory)


@pytest.mark.slow
def test_a_second_process_finds_the_rollout_in_the_disk_cache(tmp_path):
    first, second = (python(tmp_path, "-c", ROLLOUT).stdout.split() for _ in range(2))
    assert first[0] == second[1] == "0"
    assert first[1] == second[0] != "0"


@pytest.mark.every_jax
def test_its_flags_leave_xlas_functions_right(tmp_path):
    program = """
import os
os.environ["XLA_FLAGS"] = ""
import jax, jaxenv, numpy as np
jaxenv.configure(cache_dir=False)
x = np.linspace(0.01, 0.99, 515, dtype=np.float32)
for name in "arctan arcsin sin cos tan tanh exp expm1 log log1p".split():
    np.testing.assert_allclose(getattr(jax.numpy, name)(x), getattr(np, name)(x), 1e-5, err_msg=name)
"""
    assert python(tmp_path, "-c", program).returncode == 0


@pytest.mark.parametrize("version", ["0.10.0", "0.10.2"])
def test_no_requirement_admits_a_jax_that_is_known_to_be_wrong(version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = itertools.chain(project["dependencies"], *project["optional-dependencies"].values())
    versions = [each.specifier for each in map(Requirement, lines) if each.name in ("jax", "jaxlib")]
    assert len(versions) == 4
    assert all("0.10.1" in each and version not in each for each in versions)


def test_a_jaxlib_with_wrong_sums_is_refused_if_it_is_installed_all_the_same(monkeypatch):
    monkeypatch.setattr(jaxlib.version, "__version__", "0.10.2")
    with pytest.raises(ImportError, match="pip install --upgrade"):
        runpy.run_path(ROOT / "jaxenv/runtime/compat.py")
