"""The memory check holds work against the devices that it runs on, however it got there."""

import math
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.realtime import Sampler, play
from jaxenv.runtime import memory
from jaxenv.runtime.devices import copied_to, spare_cpu
from jaxenv.wrappers import PixelObservation
from tests.helpers import Noisy, equal, idle_policy, key

pytestmark = pytest.mark.every_jax


@pytest.fixture
def fill(monkeypatch):
    """A function that leaves a device's client without memory. The spare CPU and the usual ones stand for two kinds."""

    def without_memory(device):
        monkeypatch.setattr(memory, "_capacity", lambda platforms, client, count: 0 if client is device.client else 1e9)
        jax.clear_caches()

    return without_memory


def cartpoles(**options):
    return jaxenv.make_vec("CartPole-v1", 4, **options)


def collect(envs, state, num_steps=3):
    return jaxenv.rollout(envs, state, idle_policy(envs), key(), num_steps)[1]


def reset_and_collect(envs, num_steps=3):
    return collect(envs, envs.reset(key())[0], num_steps)


def by_default_device(device):
    with jax.default_device(device):
        return reset_and_collect(cartpoles())


def by_committed_argument(device):
    """It overrules the default device."""
    state = copied_to(device, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state_types()))
    with jax.default_device(jax.devices()[0]):
        return jax.jit(lambda state: collect(cartpoles(), state))(state)


def by_mesh(device):
    return reset_and_collect(cartpoles(devices=device))


def by_sampler(device):
    with Sampler(cartpoles(), idle_policy(cartpoles()), key(), 3, device=device) as sampler:
        return sampler.get().traj


def state_types():
    return jax.eval_shape(cartpoles().reset, key())[0]


@pytest.mark.parametrize("place", [by_default_device, by_committed_argument, by_mesh, by_sampler])
@pytest.mark.sampled
def test_only_the_memory_where_the_work_is_placed_counts(fill, place):
    fill(jax.devices()[0])
    assert place(spare_cpu()).reward.shape == (3, 4)
    fill(spare_cpu())
    with pytest.raises(MemoryError, match="of 4 instances needs"):
        place(spare_cpu())


@pytest.mark.slow
def test_the_default_device_may_be_a_platforms_name(fill):
    with jax.default_device(spare_cpu()):
        fill(spare_cpu())
        assert by_default_device("cpu").reward.shape == (3, 4)
        fill(jax.devices()[0])
        with pytest.raises(MemoryError, match="A step of 4 instances"):
            by_default_device("cpu")


def test_a_game_needs_no_memory_on_the_default_device(fill, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    fill(jax.devices()[0])
    with pytest.raises(SystemExit) as ended:
        play(cartpoles(), on_step=sys.exit)
    equal(ended.value.code.episode_length, np.ones((1, 4)))


def test_the_check_knows_how_many_devices_share_the_work(monkeypatch):
    counts = set()
    monkeypatch.setattr(memory, "_capacity", lambda platforms, client, count: counts.add(count) or math.inf)
    reset_and_collect(cartpoles(devices=jax.devices()[:2]))
    assert counts == {2}


def test_cpu_devices_share_their_hosts_memory():
    assert memory._capacity(["cpu"], jax.devices()[0].client, 4) == memory._host_memory()


@pytest.mark.parametrize(("stats", "expected"), [({"bytes_limit": 16}, 32), ({}, math.inf), (None, math.inf)])
def test_accelerators_add_up_what_they_report(stats, expected):
    client = SimpleNamespace(local_devices=lambda: [SimpleNamespace(memory_stats=lambda: stats)] * 4)
    assert memory._capacity(["cuda"], client, 2) == expected


def test_devices_that_cannot_be_asked_refuse_nothing():
    def refuse():
        raise jax.errors.JaxRuntimeError("MemoryStats is only supported for addressable PjRt devices.")

    client = SimpleNamespace(local_devices=lambda: [SimpleNamespace(memory_stats=refuse)])
    assert memory._capacity(["cuda"], client, 1) == math.inf


def test_a_program_for_another_machine_is_not_held_to_this_ones_memory():
    huge = jax.jit(lambda state: collect(cartpoles(), state, 10**9).obs)
    assert huge.trace(state_types()).lower(lowering_platforms=("cuda",)).out_info.shape == (10**9, 4, 4)
    assert jax.export.export(huge, platforms=["tpu"])(state_types()).out_avals[0].shape == (10**9, 4, 4)


@pytest.mark.parametrize("num_envs", [10**9, 10**11])
def test_a_state_too_large_for_memory_is_refused(num_envs, monkeypatch):
    monkeypatch.setattr(memory, "_host_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=rf"A step of {num_envs:,} instances needs .* only 1.0 GB"):
        jaxenv.make_vec("CartPole-v1", num_envs).reset(key())


def test_instances_that_are_admitted_can_step(monkeypatch):
    envs = jaxenv.make_vec("CartPole-v1", 10**6)
    arguments = jax.eval_shape(envs.reset, key())[0], jax.ShapeDtypeStruct((10**6,), jnp.int32)
    plan = jax.jit(envs.step).lower(*arguments).compile().memory_analysis()
    needed = plan.argument_size_in_bytes + plan.output_size_in_bytes + plan.temp_size_in_bytes
    monkeypatch.setattr(memory, "_host_memory", lambda: 2 * needed)
    jax.jit(lambda key: envs.reset(key)).lower(key())
    monkeypatch.setattr(memory, "_host_memory", lambda: needed - 1)
    with pytest.raises(MemoryError, match="A step of 1,000,000 instances"):
        jax.jit(lambda key: envs.reset(key)).lower(key())


def test_a_wrappers_observations_count(monkeypatch):
    monkeypatch.setattr(memory, "_host_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match="A step of 4,096 instances"):
        PixelObservation(jaxenv.make_vec("CartPole-v1", 4096)).reset(key())


def test_only_the_parts_of_a_rollout_that_are_used_count(monkeypatch):
    monkeypatch.setattr(memory, "_host_memory", lambda: 10**9)
    envs = PixelObservation(cartpoles(), (50, 50))  # The pictures of 20,000 steps take 0.6 GB.

    def lowered(use):
        return jax.jit(lambda: use(reset_and_collect(envs, 20_000))).lower()

    assert lowered(lambda traj: traj.reward.sum()).compile().memory_analysis().temp_size_in_bytes < 10**7
    assert lowered(lambda traj: traj.obs).out_info.shape == (20_000, 4, 50, 50, 3)
    with pytest.raises(MemoryError, match=r"needs 1\.2 GB"):
        lowered(lambda traj: (traj.obs, traj.next_obs))


def test_more_steps_than_an_int32_counts_are_refused():
    with pytest.raises(MemoryError, match="A rollout of 1,000,000,000,000 steps"):
        reset_and_collect(cartpoles(), 10**12)


def test_it_is_checked_without_jit_too():
    need = memory.Need(10**15, 1, "A pile", "Use less.")
    with jax.disable_jit(), pytest.raises(MemoryError, match="A pile of 1 instances needs"):
        memory.if_it_fits(need, jnp.zeros(1))


@pytest.mark.slow
def test_gradients_pass_through_the_check():
    def total(scale):
        return reset_and_collect(jaxenv.vectorize(Noisy(scale), 2)).obs[..., 1].sum()

    assert jax.grad(total)(2.0) == 6
    equal(jax.vmap(jax.jacfwd(total))(jnp.ones(2)), [6, 6])
