"""PPO's compiled programs and state, with the policies stacked on a first axis, for two ways to hold the envs."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxenv.bridges.bridged import bridge_under
from jaxenv.bridges.state import with_live_envs
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv
from jaxenv.loops.info import zero_sums
from jaxenv.native.randomizer import Randomizer
from jaxenv.runtime.processes import gathered
from jaxenv.runtime.xla import for_running_once
from jaxenv.training.curriculum import with_randomizer
from jaxenv.training.networks.base import Network
from jaxenv.training.networks.own import OwnNetwork
from jaxenv.training.ppo import algorithm
from jaxenv.training.runs.arrays import Arrays, check_nothing_is_left, from_arrays, to_arrays, with_plain_keys
from jaxenv.training.runs.spec import RunSpec
from jaxenv.training.symmetry import with_mirror
from jaxenv.training.wrapped import with_short_episodes


class Learner:
    """An iteration is one program, over all the devices of the envs, in whichever processes those are."""

    def __init__(self, envs: VectorEnv, spec: RunSpec, network: Network, stage: Randomizer | None) -> None:
        """Traces the envs, so that a faulty one fails here. `stage` is a curriculum's."""
        self._envs, self._spec = with_short_episodes(envs, spec.config.episode_steps), spec
        self._network = with_mirror(for_devices(network, envs), envs, spec.config)
        swept = {name: np.array([x[name] for x in spec.settings], np.float32) for name in spec.experiment.sweep}
        start = raising_host_errors(envs, jax.jit(self._over_seeds(self._start), compiler_options=for_running_once()))
        self.state: algorithm.TrainState = start((np.array(spec.seeds, np.uint32), swept))
        jax.block_until_ready(self.state)  # Networks too large for the memory fail here.
        if owns_its_envs(envs):  # Or all processes would play the same episodes.
            self.state = self._over_seeds(self._with_new_episodes)((self.state, self.state))
        self._lowered = jax.jit(self._step_at_stage).lower(self.state, stage)

    def compile(self) -> None:
        self._program = self._lowered.compile()

    def iterate(self, stage: Randomizer | None) -> tuple[algorithm.TrainState, algorithm.Metrics]:
        """The state that follows, which the caller adopts if the metrics are good."""
        state, metrics = self._call_program(self.state, stage)
        return state, gathered(metrics)

    def restore(self, arrays: Arrays, finished: bool) -> None:
        check_nothing_is_left(arrays, self.state)
        if not bridge_under(self._envs) and not owns_its_envs(self._envs):
            self.state = from_arrays(arrays, self.state)
            return
        # The checkpoint has one process's instances, and their number may have changed.
        fresh = to_arrays(with_plain_keys({"env_state": self.state.env_state, "carry": self.state.carry}))
        resized = {name: x for name, x in fresh.items() if name in arrays and arrays[name].shape != x.shape}
        restored = from_arrays(arrays | resized, self.state)
        self.state = restored if finished else self._over_seeds(self._with_new_episodes)((restored, self.state))

    def _start(self, seed_and_settings: PyTree) -> algorithm.TrainState:
        seed, swept = seed_and_settings
        key, sum_info = jax.random.key(seed), self._spec.experiment.sum_info
        return algorithm.start(self._envs, self._network, self._spec.config, key, swept, sum_info)

    def _step_at_stage(self, state: algorithm.TrainState, stage: Randomizer | None) -> PyTree:
        envs = self._envs if stage is None else with_randomizer(self._envs, stage)
        return self._over_seeds(functools.partial(self._step_envs, envs))(state)

    def _step_envs(self, envs: VectorEnv, state: algorithm.TrainState) -> PyTree:
        return algorithm.iterate(
            envs, self._spec.config, self._spec.experiment.info_keys, state, self._spec.action_repeat
        )

    def _call_program(self, *arguments: PyTree) -> PyTree:
        placement, _ = self._program.input_shardings
        return raising_host_errors(self._envs, self._program)(*jax.device_put(arguments, placement))

    def _with_new_episodes(self, states: tuple[algorithm.TrainState, algorithm.TrainState]) -> algorithm.TrainState:
        """Envs outside the checkpoint cannot be restored, but their wrappers' statistics can."""
        restored, fresh = states
        key = jax.random.fold_in(_own_key(restored), restored.iteration)
        env_state = with_live_envs(restored.env_state, fresh.env_state)
        env_state, _ = self._envs.reset_where(env_state, np.ones(self._envs.num_envs, bool), key)
        return restored._replace(
            env_state=env_state,
            discounted_return=jnp.zeros(self._spec.num_envs),
            info_sum=zero_sums(self._spec.experiment.sum_info, self._spec.num_envs),
            carry=fresh.carry,
        )

    def _over_seeds(self, function: Callable[[PyTree], PyTree]) -> Callable[[PyTree], PyTree]:
        """`vmap`, except that one seed runs without it: that is faster, and an env need not support it."""
        if len(self._spec.seeds) > 1:
            return jax.vmap(function)
        return lambda stacked: jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], stacked)))


class LearnerWithOwnEnvs(Learner):
    """Each process collects from its own envs, since a host callback cannot span processes. Then all learn together."""

    def __init__(self, envs: VectorEnv, spec: RunSpec, network: Network, stage: Randomizer | None) -> None:
        super().__init__(envs, spec, network, stage)
        mesh = Mesh(np.array([jax.local_devices(i)[0] for i in range(jax.process_count())]), ("envs",))
        learn = self._over_seeds(lambda both: algorithm.learn(mesh, spec.config, spec.experiment.info_keys, *both))
        self._learn = jax.jit(learn, out_shardings=jax.NamedSharding(mesh, jax.P()))
        self._mesh = mesh

    def iterate(self, stage: Randomizer | None) -> tuple[algorithm.TrainState, algorithm.Metrics]:
        env_state, traj = self._call_program(self.state, stage)
        shared, traj = jax.device_get((self.state._replace(env_state=None), traj))
        shared = shared._replace(carry=self._joined(shared.carry, axis=1))
        steps = self._joined(dataclasses.replace(traj, final_carry=(None,)), axis=2)
        state, metrics = gathered(self._learn((shared, steps)))
        return state._replace(env_state=env_state, carry=traj.final_carry[0]), metrics

    def _joined(self, tree: PyTree, axis: int) -> PyTree:
        """The tree with all processes' instances along this axis."""
        by_instance = jax.NamedSharding(self._mesh, jax.P(*[None] * axis, "envs"))
        return jax.tree.map(functools.partial(jax.make_array_from_process_local_data, by_instance), tree)

    def _step_envs(self, envs: VectorEnv, state: algorithm.TrainState) -> PyTree:
        own = state._replace(key_data=jax.random.key_data(_own_key(state)))
        return algorithm.collect(envs, self._spec.config, own, self._spec.action_repeat)


def for_devices(network: Network, envs: VectorEnv) -> Network:
    """The same network, for training on these envs' devices."""
    devices = [] if envs.mesh is None else envs.mesh.local_devices
    if not isinstance(network, OwnNetwork) and len(devices) > 1 and devices[0].platform == "cpu":
        return dataclasses.replace(network, on_one_thread=True)  # type: ignore[type-var]
    return network


def owns_its_envs(envs: VectorEnv) -> bool:
    """Whether there are several processes, and these envs are this one's alone."""
    return jax.process_count() > 1 and (envs.mesh is None or not envs.mesh.is_multi_process)


def _own_key(state: algorithm.TrainState) -> jax.Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key_data), 2**31 + jax.process_index())
