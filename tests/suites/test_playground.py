"""Playground's own task code on our physics."""

import concurrent.futures
import copy
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from mujoco import mjx
from mujoco_playground import registry
from mujoco_playground._src import mjx_env
from mujoco_playground._src.dm_control_suite.cartpole import Balance

import jaxenv
from jaxenv.mjx.data import converted
from jaxenv.training import PPOConfig, load, train
from tests.helpers import close, equal, key, slow_but
from tests.suites.menagerie import local_menagerie

GO1, CARTPOLE = "playground/Go1JoystickFlatTerrain", "playground/CartpoleBalance"
# Playground cannot make its Reacher with this MuJoCo.
FITTING = [f"playground/{name}" for name in registry.ALL_ENVS if not name.startswith("Reacher")]
keys = lambda seed: jax.random.split(key(seed), 16)  # noqa: E731


@pytest.fixture(autouse=True, scope="module")
def _robots():
    with local_menagerie():
        yield


def cartpole(kind=Balance):
    return kind(
        swing_up=False,
        sparse=False,
        config_overrides={"impl": "jax"},
        config=registry.get_default_config("CartpoleBalance"),
    )


@pytest.mark.parametrize("env_id", slow_but(FITTING, [CARTPOLE]))
def test_the_task_is_traced_on_our_physics(env_id):
    env = jaxenv.make(env_id)
    state, _ = jax.eval_shape(env.reset, key())
    assert isinstance(state.data, jaxenv.mjx.Data)
    assert "jaxenv's physics" in repr(env)


def without_shortcuts(real):
    """The task's MjModel, in which a loose cube may get another inertia or centre of mass."""
    spec = mujoco.MjSpec.from_string(Path(real.xml_path).read_text(), real.model_assets, real.model_assets)
    spec.body("cube").simple = False
    m = spec.compile()
    m.opt.timestep, m.opt.iterations, m.opt.ls_iterations = real.sim_dt, 100, 50
    m.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)  # Its boxes are placed from the centres of mass.
    return m


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("Go1JoystickFlatTerrain", "G1JoystickFlatTerrain", "T1JoystickFlatTerrain"),
        *("PandaPickCube", "LeapCubeReorient", "AeroCubeRotateZAxis"),
    ],
)
def test_a_step_with_playgrounds_randomisation_is_mujocos(name):
    """Like MJX, the reference runs no mj_setConst. Both converge, since a line search differs between versions."""
    real = registry.load(name, config_overrides={} if name.startswith("Aero") else {"impl": "jax"})
    real.mj_model.opt.iterations, real.mj_model.opt.ls_iterations = 100, 50
    real._mjx_model = mjx.put_model(real.mj_model)
    env = jaxenv.from_playground(real, physics="jaxenv")
    drawn, m = {}, without_shortcuts(real) if "CubeR" in name else copy.copy(real.mj_model)
    if randomizer := registry.get_domain_randomizer(name):
        batch, axes = randomizer(real.mjx_model, jax.random.split(jax.random.PRNGKey(0), 16))
        drawn = {path[0].name: getattr(batch, path[0].name) for path, _ in jax.tree.leaves_with_path(axes)}
    envs = jaxenv.vectorize(env, 16, per_env=drawn)
    state, step, errors = envs.reset(key())[0], jax.jit(envs.step), []
    for t in range(10):
        before = jax.device_get(state.episode.env_state.data)
        state, ts = step(state, 0.3 * envs.action_space.sample(key(t), 16))
        after = jax.device_get(state.episode.env_state.data)
        equal(ts.status, np.zeros(16))
        for i in np.flatnonzero(~ts.done) if t else ():  # A cube may start with a gap of exactly zero.
            for field, values in drawn.items():
                getattr(m, field)[:] = values[i]
            m.body_sameframe[:] = 0  # A shortcut that holds only for the model's own body_ipos.
            d = jaxenv.mjx.get_data(m, before[i].replace(ctrl=after.ctrl[i]))
            mujoco.mj_step(m, d, real.n_substeps)
            pairs = [(getattr(after, x)[i].ravel(), getattr(d, x).ravel()) for x in ("qpos", "qvel", *after.readings)]
            errors.append(max(np.abs(a - b).max() / (1 + np.abs(b).max()) for a, b in pairs))
    assert len(errors) > 100
    assert np.quantile(errors, 0.95) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["BallInCup", "FingerTurnHard", "FishSwim", "WalkerWalk"])
def test_its_steps_are_near_mjxs(name):
    ours, theirs = (jaxenv.make(f"playground/{name}", physics=physics) for physics in ("jaxenv", "mjx"))
    (state, obs), (first, our_obs) = (jax.vmap(env.reset)(keys(0)) for env in (theirs, ours))
    close(our_obs, obs, 1e-4)
    errors = []
    for t in range(1, 11):
        action, same = ours.action_space.sample(key(t), 16), converted(state.data, first.data.readings)
        _, ts = jax.vmap(ours.step)(keys(t), state.replace(data=same), action)
        state, expected = jax.vmap(theirs.step)(keys(t), state, action)
        equal(ts.done, expected.done)
        errors += [np.maximum(np.abs(ts.obs - expected.obs).max(axis=1), np.abs(ts.reward - expected.reward))]
    assert np.median(errors) < 1e-3


@pytest.mark.slow
def test_domain_randomization_draws_each_episodes_model_with_playgrounds_function():
    plain, env = jaxenv.make(GO1), jaxenv.make(GO1, domain_randomization=True)
    state, _ = jax.vmap(env.reset)(keys(0))
    drawn, action = state.info["domain_randomization"], jnp.zeros(12)
    assert set(drawn) == {"geom_friction", "body_ipos", "body_mass", "qpos0", "dof_frictionloss", "dof_armature"}
    assert 0.4 <= drawn["geom_friction"][:, 0, 0].min() < 0.6 < drawn["geom_friction"][:, 0, 0].max() <= 1
    after, ts = jax.vmap(env.step, (0, 0, None))(keys(1), state, action)
    jax.tree.map(equal, after.info["domain_randomization"], drawn)
    by_fields = jax.vmap(lambda own, *rest: plain.replace(**own).step(*rest, action)[1])(drawn, keys(1), state)
    close(ts.obs["privileged_state"], by_fields.obs["privileged_state"], 1e-4)


def test_what_does_not_fit_runs_on_mjx_unless_our_physics_is_demanded():
    class ReadsBias(Balance):
        def _get_obs(self, data, info):
            return data.qfrc_bias

    class Stretched(Balance):
        def __init__(self, **keywords):
            super().__init__(**keywords)
            self._mjx_model = self._mjx_model.replace(body_pos=2 * self._mjx_model.body_pos)

    for real, message in [
        (cartpole(ReadsBias), "compute data.qfrc_bias"),
        (cartpole(Stretched), "body_pos is compiled"),
    ]:
        assert "on MJX" in repr(jaxenv.from_playground(real, physics="auto"))
        with pytest.raises((AttributeError, ValueError), match=f"(?s){message}.*physics='mjx'"):
            jaxenv.from_playground(real, physics="jaxenv")


@pytest.mark.slow
def test_the_handover_keeps_the_limits_of_its_mjx_model():
    real = registry.load("AlohaHandOver", config_overrides={"impl": "jax"})
    assert real.mj_model.actuator_ctrlrange[6, 0] > real.mjx_model.actuator_ctrlrange[6, 0] + 1e-3
    assert "jaxenv's physics" in repr(jaxenv.from_playground(real, physics="jaxenv"))


def test_mjx_is_untouched_afterwards_and_meanwhile_for_other_models():
    other, found = mjx.put_model(cartpole().mj_model), []

    class Spy(Balance):
        def step(self, state, action):
            with concurrent.futures.ThreadPoolExecutor() as pool:
                found.append(pool.submit(jax.eval_shape, lambda: mjx.forward(other, mjx.make_data(other))).result())
            return super().step(state, action)

    functions = lambda: (mjx.step, mjx.forward, mjx.make_data, mjx_env.step, jnp.clip)  # noqa: E731
    before, real = functions(), cartpole(Spy)
    jaxenv.from_playground(real, physics="jaxenv")
    assert (functions(), type(real.mjx_model), {type(x) for x in found}) == (before, mjx.Model, {mjx.Data})


def test_a_function_that_the_task_has_jitted_gets_the_real_physics():
    advance = jax.jit(lambda model, data: mjx.step(model, data))

    class Jitted(Balance):
        def step(self, state, action):
            return state.replace(data=advance(self.mjx_model, state.data))

    env = jaxenv.from_playground(cartpole(Jitted), physics="jaxenv")
    assert env.step(key(), env.reset(key())[0], jnp.ones(1))[0].data.time > 0


def test_a_parameter_that_our_physics_cannot_follow_is_refused_however_it_is_set():
    env = jaxenv.make(CARTPOLE)
    for call in [
        lambda: env.replace(actuator_gear=2 * env.actuator_gear),
        lambda: jaxenv.vectorize(
            env, 2, per_env={"actuator_gear": jnp.stack([env.actuator_gear, 2 * env.actuator_gear])}
        ),
        lambda: jaxenv.vectorize(
            env, 2, randomize=lambda key: {"actuator_gear": jax.random.uniform(key) * env.actuator_gear}
        ),
    ]:
        with pytest.raises(ValueError, match=r"never reads actuator_gear .* physics='mjx'"):
            call()
    with pytest.raises(ValueError, match=r"opt\.timestep is compiled"):
        env.replace(opt=env.opt.replace(timestep=0.1))
    state, _ = env.reset(key())
    usual, heavy = (env.replace(opt=env.opt.replace(gravity=x * env.opt.gravity)) for x in (1, 50))
    assert (
        np.abs(usual.step(key(), state, jnp.ones(1))[1].obs - heavy.step(key(), state, jnp.ones(1))[1].obs).max() > 1e-3
    )


def test_a_fault_of_the_physics_is_the_steps_status():
    env = jaxenv.make(CARTPOLE)
    state, _ = env.reset(key())
    _, ts = env.step(key(), state.replace(data=state.data.replace(qvel=jnp.full(2, 1e30))), jnp.ones(1))
    assert (ts.status, ts.truncated, ts.terminated) == (jaxenv.Status.DIVERGED, True, False)


def stored_parameters(run_dir):
    return json.loads((run_dir / "config.json").read_text())["parameters"]


def test_a_run_stores_the_physics_that_it_used(tmp_path):
    train(CARTPOLE, PPOConfig(total_steps=256, num_steps=16), num_envs=8, run_dir=tmp_path, progress=False)
    assert stored_parameters(tmp_path) == {"physics": "jaxenv"}
    with pytest.raises(ValueError, match="physics"):
        train(CARTPOLE, parameters={"physics": "mjx"}, run_dir=tmp_path, resume=True, progress=False)


@pytest.mark.parametrize("parameters", slow_but([None, {"episode_length": 20}], [None]))
def test_a_run_of_an_earlier_release_stays_on_mjx(tmp_path, parameters):
    run_dir = shutil.copytree(Path(__file__).parent / "released_run", tmp_path / "run")
    assert stored_parameters(run_dir) == {"episode_length": 20}
    longer = load(run_dir).config.replace(total_steps=384)
    train(CARTPOLE, longer, parameters=parameters, run_dir=run_dir, resume=True, progress=False)
    assert stored_parameters(run_dir) == {"episode_length": 20, "physics": "mjx"}


@pytest.mark.parametrize("env_id", slow_but([CARTPOLE, GO1, "playground/PandaPickCube"], [CARTPOLE]))
def test_a_picture_is_mujocos(env_id):
    from tests.render.real_renderer import RealRenderer  # Only this test needs OSMesa.

    env = jaxenv.make(env_id, render_size=(64, 64))
    model, state = copy.copy(env._adapter.env.mj_model), jax.jit(env.reset)(key())[0]
    data, camera = mujoco.MjData(model), 0 if model.ncam else -1
    data.qpos, data.mocap_pos, data.mocap_quat = state.data.qpos, state.data.mocap_pos, state.data.mocap_quat
    mujoco.mj_forward(model, data)
    with RealRenderer(model, (64, 64)) as real:
        real.update(data, camera)
        assert np.abs(jax.jit(env.replace(camera=camera).render)(state) - real.draw()).mean() < 4
