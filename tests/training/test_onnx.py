"""Exported policies in onnxruntime: against the policy itself, and in the real simulators."""

import json
import sys

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from flax import linen as nn

import jaxenv
from jaxenv.cli.main import main
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.struct import with_fields
from jaxenv.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from jaxenv.training import PixelConfig, PPOConfig, load, train
from jaxenv.training.networks.choice import build_network
from jaxenv.training.networks.privileged import has_privileged_state
from jaxenv.training.policy import initial_policy
from jaxenv.training.real_ale import PreprocessedGame
from jaxenv.training.real_pixels import SeenInPixels, rendering_keywords
from jaxenv.training.runs import files
from jaxenv.wrappers import NormalizeObservation
from tests.helpers import ROOT, close, key, slow_but

STORED = ROOT / "tests/training"
CART_POLE = STORED / "format_1"
VECTOR, TORQUES = Box(-20, 20, (5,)), Box(np.array([-2, 0, -np.inf, 1]), np.array([1, 9, np.inf, 1]))
TINY = PPOConfig(total_steps=64, num_steps=8, num_epochs=1, num_minibatches=1, hidden_sizes=(16,))


def frames(*shape):
    return Box(0, 255, shape, np.uint8)


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def metadata_of(session):
    return {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


def named(tree, root):
    leaves = jax.tree.leaves_with_path(tree)
    return {".".join([root, *(jax.tree_util.keystr([x], simple=True) for x in path)]): x for path, x in leaves}


def some_policy(network, observation_space, action_space, **settings):
    """One whose weights and statistics are all random, so that none can be left out unseen."""
    config, rng = PPOConfig(**{"hidden_sizes": (16, 8), **settings}), np.random.default_rng(0)
    is_privileged = isinstance(network, str) and has_privileged_state(observation_space)
    built = build_network(
        network, observation_space, action_space, config, config.normalize_observations, is_privileged
    )
    form = jax.eval_shape(lambda: initial_policy(key(), built, observation_space, action_space, config))

    def drawn(path, x):
        name = jax.tree_util.keystr(path)
        if name.endswith("variance"):
            return rng.uniform(0.5, 2, x.shape).astype(x.dtype) * (5000 if "picture" in name and x.ndim < 4 else 1)
        deviation = 0.02 if "bias" in name else np.prod(x.shape[:-1]) ** -0.5  # So that no action always wins.
        return (deviation * rng.normal(size=x.shape)).astype(x.dtype)

    return jax.tree.map_with_path(drawn, form)


def some_observations(space, count, rng):
    def drawn(part):
        low, high = np.maximum(part.low, np.float32(-30)), np.minimum(part.high, np.float32(255))
        x = rng.uniform(low, high + (part.dtype.kind != "f"), (count, *part.shape))
        return (x if part.dtype.kind == "f" else np.floor(x)).astype(part.dtype)

    return jax.tree.map(drawn, as_tree(space))


def assert_acts_alike(policy, path, count=24):
    """Over three steps, with the file's own memory fed back. Returns the session and the last actions."""
    session, rng = opened(path), np.random.default_rng(1)
    wanted, carry = {x.name for x in session.get_inputs()}, policy.initial_carry(count)
    memory = {name: np.asarray(x) for name, x in named(carry, "carry").items()}
    for _ in range(3):
        obs = some_observations(policy.observation_space, count, rng)
        feed = {name: x for name, x in named(obs, "obs").items() if name in wanted} | memory
        action, *remembered = session.run(["action", *(f"next_{name}" for name in memory)], feed)
        carry, expected, _ = (None, policy(key(), obs), None) if carry is None else policy(key(), carry, obs)
        assert (action.dtype, action.shape) == (expected.dtype, expected.shape)
        close(action, expected, 2e-4)
        memory = dict(zip(memory, remembered, strict=True))
        for name, x in named(carry, "carry").items():
            close(memory[name], x, 2e-4)
    close(session.run(["action"], {name: x[:1] for name, x in feed.items()})[0], action[:1], 2e-4)
    return session, action


MIXED = Dict(
    cell=Discrete(4, start=-1),
    flags=MultiBinary((2, 3)),
    lit=Box(0, 1, (2,), bool),
    none=Box(0, 1, (0,)),
    parts=Tuple([MultiDiscrete([[2, 3]], start=1), Box(-1, 1, ()), Dict(count=Box(-9, 9, (2,), np.int16))]),
    small=Box(-1, 1, (2,), np.float16),
)
BUILT_IN = {
    "mlp": ("mlp", VECTOR, TORQUES, {}),
    "gru": ("gru", Dict(state=VECTOR, action_mask=MultiBinary(4)), Discrete(4, start=2), {}),
    "mixed": ("mlp", MIXED, MultiDiscrete([[3, 2], [4, 2]], start=-1), {"activation": "elu"}),
    "plain": ("mlp", Discrete(30), MultiBinary(5), {"activation": "relu", "normalize_observations": False}),
    "scalar": ("mlp", Box(-1, 1, ()), Box(-3, 3, ()), {"hidden_sizes": ()}),
    "matrix": ("mlp", Box(-1, 1, (3, 2)), Box(-3, 3, (2, 2), np.float16), {}),
    "masks_in_a_row": ("mlp", Dict(x=VECTOR, action_mask=MultiBinary(5)), MultiDiscrete([3, 2]), {}),
    "masks_in_a_tuple": (
        "mlp",
        Dict(x=VECTOR, action_mask=Tuple([MultiBinary(3), Box(0, 1, (2,), bool)])),
        MultiDiscrete([3, 2]),
        {},
    ),
    "grid": ("cnn", Box(-9, 9, (7, 7, 3), np.int8), Discrete(5), {"normalize_observations": False}),
    "cnn": ("cnn", Dict(image=frames(3, 45, 63), speed=VECTOR), TORQUES, {}),
    "gru_on_pictures": ("gru", frames(24, 24, 3), TORQUES, {}),
    "nature_cnn": ("nature_cnn", frames(4, 84, 84), TORQUES, {"activation": "relu"}),
    "stack_cnn": ("stack_cnn", Dict(pixels=frames(3, 84, 84, 3), privileged_state=VECTOR), TORQUES, {}),
    "grey_stack": ("stack_cnn", frames(1, 33, 41), TORQUES, {"activation": "elu"}),
}


@pytest.mark.parametrize("case", slow_but(BUILT_IN, ["mlp", "gru"]))
@pytest.mark.every_jax
def test_a_built_in_network_acts_as_the_policy_does(case, tmp_path):
    *arguments, settings = BUILT_IN[case]
    policy = some_policy(*arguments, **settings)
    policy.to_onnx(tmp_path / "policy.onnx")
    _, actions = assert_acts_alike(policy, tmp_path / "policy.onnx")
    assert len(np.unique(actions, axis=0)) > 1


@pytest.mark.slow
def test_with_x64(tmp_path):
    with jax.enable_x64():
        policy = some_policy("gru", Dict(x=Box(-9, 9, (3,), np.float64), cell=Discrete(3)), TORQUES)
        policy.to_onnx(tmp_path / "policy.onnx")
        assert_acts_alike(policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize("network", slow_but(["mlp", "gru"], []))
def test_the_critics_own_observation_is_no_input(network, tmp_path):
    space = Dict(action_mask=MultiBinary(3), privileged_state=Dict(a=VECTOR, b=Discrete(3)), state=VECTOR)
    policy = some_policy(network, space, Discrete(3))
    policy.to_onnx(tmp_path / "policy.onnx")
    session, _ = assert_acts_alike(policy, tmp_path / "policy.onnx")
    assert [x.name for x in session.get_inputs() if x.name != "carry"] == ["obs.action_mask", "obs.state"]


class Convolutions(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = nn.gelu(nn.Conv(4, (3, 2), strides=(2, 1))((obs - 100) / 255))  # The bytes wrap round.
        x = nn.max_pool(nn.GroupNorm(2)(x), (2, 2), (2, 2), "SAME")
        x = nn.avg_pool(nn.Conv(4, (2, 2), kernel_dilation=2, feature_group_count=2)(x), (2, 1)).reshape(len(x), -1)
        return nn.Dense(4)(nn.leaky_relu(x)), nn.Dense(1)(jnp.sort(x))  # A critic may use what has no rule.


class Attention(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = nn.Embed(6, 8)(obs["tokens"]) + nn.Dense(8)(obs["x"])[:, None]
        x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(2)(x, mask=jnp.tri(3, dtype=bool)[None, None]))
        x = jnp.take_along_axis(nn.softplus(x), obs["tokens"][:, :1, None] % 3, axis=1)[:, 0] + nn.silu(x).mean(1)
        x = nn.gelu(nn.RMSNorm()(x), approximate=False)
        return nn.Dense(4, dtype=jnp.float32)(x), nn.Dense(1)(x)


class LSTM(nn.Module):
    @nn.compact
    def __call__(self, carry, obs):
        carry, x = nn.OptimizedLSTMCell(6)(carry, obs)
        return carry, nn.Dense(4)(x), nn.Dense(1)(x)

    def initial_carry(self, num_envs):
        return jnp.zeros((num_envs, 6)), jnp.full((num_envs, 6), 0.5)


OWN = {
    "convolutions": (Convolutions(), frames(12, 11, 2)),
    "attention": (Attention(), Dict(tokens=MultiDiscrete([6, 6, 6]), x=VECTOR)),
    "lstm": (LSTM(), VECTOR),
}


@pytest.mark.parametrize("case", OWN)
@pytest.mark.slow
@pytest.mark.every_jax
def test_a_users_module_acts_as_the_policy_does(case, tmp_path):
    with jax.numpy_rank_promotion("allow"):
        policy = some_policy(*OWN[case], Box(-np.inf, np.inf, (4,)))
        policy.to_onnx(tmp_path / "policy.onnx")
        session, _ = assert_acts_alike(policy, tmp_path / "policy.onnx")
    assert case != "lstm" or metadata_of(session)["inputs"]["carry.1"] == {"initial": [0.5] * 6}


def as_policy(function):
    """Its actions are `function` of six floats."""
    size = jax.eval_shape(function, jnp.zeros(6, jnp.float32)).size

    def apply(weights, obs):
        return jax.vmap(function)(obs).reshape(len(obs), -1).astype(jnp.float32), obs[:, 0] * weights

    network, spaces = (lambda key, obs: jnp.ones(()), apply), (Box(-3, 3, (6,)), Box(-np.inf, np.inf, (size,)))
    return some_policy(network, *spaces, normalize_observations=False)


def whole(x):
    return (3 * x).astype(jnp.int32)


OPERATIONS = {
    "curves": lambda x: jnp.stack([jnp.sin(x), jnp.cos(x), jnp.tan(x / 3), jnp.expm1(x), jnp.exp2(x), nn.sigmoid(x)]),
    "powers": lambda x: jnp.stack([x**3, (x + 5) ** -2, x**0, abs(x) ** 1.5, jnp.square(x), jnp.log1p(abs(x)), -x]),
    "rounding": lambda x: jnp.stack([f(whole(x) / 2) for f in (jnp.round, jax.lax.round, jnp.ceil, jnp.floor)]),
    "integers": lambda x: jnp.stack([whole(x) // 4, whole(x) % 4, whole(x) & 5, ~whole(x), whole(x).astype("i1") * 60]),
    "flags": lambda x: jnp.stack([(x > 0) ^ (x < 1), jnp.where(x[0] > 0, x >= 1, x <= 0), jnp.isfinite(1 / whole(x))]),
    "reductions": lambda x: jnp.stack([x.prod(), x.min(), x.argmin(), (x > -2).all(), (x > 2).any(), x.std()]),
    "sums": lambda x: jnp.cumsum(x) + 2 * jax.lax.cumsum(x, reverse=True) + x % 0.7 + jax.lax.clamp(-1.0, x, x[0]),
    "moves": lambda x: jnp.hstack([x[::-1], jnp.tile(x, 2), jnp.roll(x, 2), x[1::2], jnp.pad(x, (1, 2), "reflect")]),
    "updates": lambda x: x.at[1].set(x[4]).at[np.array([0, 5])].set(7) + jax.lax.dynamic_update_slice(x, x[:2], [3]),
    "lookups": lambda x: x[whole(x)] + jnp.take(x, whole(x), fill_value=9) + jnp.asarray(np.eye(9, 6))[whole(x[0])],
    "products": lambda x: jnp.einsum("ij,kj,k->ik", x.reshape(2, 3), x.reshape(3, 2).T, np.float32([1, 2])) * (x @ x),
    "branches": lambda x: jax.lax.switch(whole(x[0]), [jnp.sin, jnp.abs, jnp.negative], x),
    "narrow": lambda x: (whole(x).astype(jnp.bfloat16) * 1.5).astype(jnp.float16) + 1,
    "narrow moves": lambda x: jnp.hstack([jnp.pad((y := x.astype("bfloat16"))[::-1], 1), jnp.full(2, y[0]), y[:1] * 0]),
    "narrow constant": lambda x: jnp.hstack([x.astype("bfloat16")[whole(x) % 6], jnp.ones(2, "bfloat16")]),
    "saturation": lambda x: jnp.stack([(200 * x).astype("u1"), jnp.sqrt(x).astype("i1")]),
    "constant": lambda x: jnp.arange(3.0),
    "kernel": jaxenv.kernel(lambda x: 2 * x + 1),
}


@pytest.mark.parametrize("case", OPERATIONS)
@pytest.mark.slow
@pytest.mark.every_jax
def test_an_operation_gives_what_it_does_in_jax(case, tmp_path):
    (policy := as_policy(OPERATIONS[case])).to_onnx(tmp_path / "policy.onnx")
    assert_acts_alike(policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize(
    ("function", "what"),
    [
        (lambda x: jnp.tanh(jnp.sort(x)), "the operation sort"),
        (lambda x: x.at[whole(x)].set(0), "a scatter that depends on the observation"),
        (lambda x: jax.lax.scan(lambda total, y: (total + y, total), x[0], x)[1], "the operation scan"),
    ],
)
@pytest.mark.sampled
def test_an_operation_without_a_rule_is_refused_by_its_name_and_line(function, what, tmp_path):
    with pytest.raises(ValueError, match=rf"it has {what}, at .*test_onnx.py:{function.__code__.co_firstlineno}\b"):
        as_policy(function).to_onnx(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_the_task_beside_the_policy(tmp_path, capsys):
    path = tmp_path / "new/policy.onnx"
    assert main(["export", str(CART_POLE), str(path)]) == 0
    assert "seed" in capsys.readouterr().out
    session, _ = assert_acts_alike(load(CART_POLE).policy, path)
    assert [(x.name, x.shape) for x in (*session.get_inputs(), *session.get_outputs())] == [
        ("obs", ["batch", 4]),
        ("action", ["batch"]),
    ]
    about = metadata_of(session)
    assert (about["env_id"], about["network"], about["action_repeat"]) == ("CartPole-v1", "mlp", 1)
    assert about["outputs"] == {"action": {"type": "Discrete", "n": 2, "start": 0}}
    assert "Observation" in session.get_modelmeta().description


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path, monkeypatch):
    run, path = load(CART_POLE), tmp_path / "policy.onnx"
    path.write_bytes(b"old")
    with pytest.raises(FileExistsError, match="--overwrite"):
        run.to_onnx(path)

    def interrupt(descriptor):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(files.os, "fsync", interrupt)
        run.to_onnx(path, overwrite=True)
    assert {x.name: x.read_bytes() for x in tmp_path.iterdir()} == {"policy.onnx": b"old"}
    run.to_onnx(path, metadata={"robot": ["r", 2]}, overwrite=True)
    assert metadata_of(opened(path))["robot"] == ["r", 2]


def test_bad_arguments_are_refused(tmp_path, monkeypatch):
    run, path = load(CART_POLE), tmp_path / "policy.onnx"
    diverged = with_fields(run.policy, {"weights": jax.tree.map(lambda x: np.asarray(x) * np.nan, run.policy.weights)})
    for call, message in [
        (lambda: run.to_onnx(tmp_path / "policy.pt"), "ends in .onnx"),
        (lambda: run.to_onnx("s3://bucket/policy.onnx"), "is a URL"),
        (lambda: run.to_onnx(path, index=9), "index must be less than"),
        (lambda: run.to_onnx(path, metadata={"env_id": 1}), "writes the metadata 'env_id' itself"),
        (lambda: diverged.to_onnx(path), "has diverged"),
        (lambda: some_policy("mlp", Dict({"a.b": VECTOR, "a": Dict(b=VECTOR)}), TORQUES).to_onnx(path), "one name"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"jaxenv\[onnx\]"):
        run.to_onnx(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*/config.json")), ids=lambda x: "/".join(x.parts[-3:-1]))
@pytest.mark.slow
def test_a_stored_run_is_exported(folder, tmp_path):
    run = load(folder.parent)
    run, options = (run.best, ["--best"]) if "sweep" in folder.parts else (run, [])
    index = len(run.policies) - 1
    assert main(["export", str(folder.parent), str(tmp_path / "policy.onnx"), "--index", str(index), *options]) == 0
    session, _ = assert_acts_alike(run.policies[index], tmp_path / "policy.onnx")
    assert (metadata_of(session)["seed"], metadata_of(session)["settings"]) == (run.seeds[index], run.settings[index])


@pytest.mark.slow
def test_wrappers_that_the_file_lacks_are_named(tmp_path):
    run = train(NormalizeObservation(jaxenv.make_vec("CartPole-v1", 8)), TINY, progress=False)
    with pytest.warns(UserWarning, match="wrappers, which the file does not hold"):
        run.to_onnx(tmp_path / "policy.onnx")


def returns_in(env, path, num_episodes, policy=None):
    """Only the file chooses the actions. If the policy is given, it must agree with each."""
    session, returns = opened(path), []
    about = metadata_of(session)["inputs"]
    for seed in range(num_episodes):
        obs, total, done = env.reset(seed=seed)[0], 0.0, False
        while not done:
            feed = {name: np.asarray(x, about[name]["dtype"])[None] for name, x in named(obs, "obs").items()}
            (action,) = session.run(None, feed)
            if policy:
                close(action[0], policy(key(), obs), 1e-4)
            obs, reward, terminated, truncated, _ = env.step(action[0])
            total, done = total + reward, terminated or truncated
        returns.append(total)
    env.close()
    return np.array(returns)


def assert_same_score(returns, run, num_episodes=32):
    own = np.asarray(run.evaluate(num_episodes).returns[0])
    error = np.sqrt(max(own.var(), returns.var()) * (1 / len(returns) + 1 / len(own)))
    assert abs(returns.mean() - own.mean()) <= 4 * error + 0.01 * abs(own.mean())


@pytest.mark.slow
def test_the_file_gets_the_runs_score_in_gymnasiums_mujoco(tmp_path):
    run = train("Hopper-v5", PPOConfig(total_steps=300_000), num_envs=64, progress=False)
    run.to_onnx(tmp_path / "policy.onnx")
    returns = returns_in(gymnasium.make("Hopper-v5"), tmp_path / "policy.onnx", 100)
    assert returns.mean() > 200  # Random actions score about 20.
    assert_same_score(returns, run, 256)


@pytest.mark.slow
def test_the_file_gets_the_runs_score_in_dm_control(tmp_path):
    env_id = "dm_control/cartpole-swingup-v0"
    run = train(env_id, PPOConfig(total_steps=300_000, hidden_sizes=(32, 32)), num_envs=32, progress=False)
    run.to_onnx(tmp_path / "policy.onnx")
    returns = returns_in(gymnasium.make(f"shimmy:{env_id}"), tmp_path / "policy.onnx", 4)
    assert returns.mean() > 150  # Random actions score under 100.
    assert_same_score(returns, run)


@pytest.mark.slow
def test_the_file_gets_the_runs_score_in_ale(tmp_path):
    parameters = {"preprocess": True, "max_num_frames_per_episode": 1600}
    run = train("ALE/Freeway-v5", TINY, num_envs=4, parameters=parameters, progress=False)
    up = jax.tree.map_with_path(  # Going up is all that Freeway needs, and learning it would take minutes.
        lambda path, x: x + np.float32([0, 0.01, 0]) if "['outputs']['bias']" in jax.tree_util.keystr(path) else x,
        run.policy,
    )
    run.policies = (up,)
    run.to_onnx(tmp_path / "policy.onnx")
    about = metadata_of(opened(tmp_path / "policy.onnx"))
    assert (about["action_meanings"], about["env_fields"]["stack_num"]) == (["NOOP", "UP", "DOWN"], 4)
    env = PreprocessedGame(jaxenv.make(about["env_id"], **about["parameters"]))
    returns = returns_in(env, tmp_path / "policy.onnx", 4, up)
    assert returns.mean() > 1
    assert_same_score(returns, run, 4)


@pytest.mark.slow
def test_a_file_from_pixels_acts_on_mujocos_own_frames(tmp_path):
    env_id = "dm_control/cartpole-balance-v0"
    run = train(env_id, TINY, num_envs=4, pixels=PixelConfig(size=(32, 40)), progress=False)
    run.to_onnx(tmp_path / "policy.onnx")
    about = metadata_of(opened(tmp_path / "policy.onnx"))
    assert (list(about["inputs"]), about["action_repeat"], about["seconds_per_action"]) == (["obs.pixels"], 2, 0.02)
    pixels = PixelConfig(**about["pixels"], action_repeat=about["action_repeat"])
    env = gymnasium.make(f"shimmy:{env_id}", max_episode_steps=20, **rendering_keywords(env_id, pixels, 0))
    assert returns_in(SeenInPixels(env, pixels), tmp_path / "policy.onnx", 1, run.policy)[0] > 15


@pytest.mark.slow
def test_a_walking_robots_file_is_symmetric_and_names_its_joints(tmp_path):
    run = train("Go1Walk-v0", TINY.replace(mirror_symmetry=True), num_envs=8, progress=False)
    run.to_onnx(tmp_path / "policy.onnx")
    session, _ = assert_acts_alike(run.policy, tmp_path / "policy.onnx")
    about, env = metadata_of(session), jaxenv.make("Go1Walk-v0")
    assert (list(about["inputs"]), about["action_meanings"][1]) == (["obs.state"], "FR_thigh_joint")
    close(about["standing_angles"][1], 0.9)
    obs = jax.tree.map(lambda x: x[0] / 255, some_observations(env.observation_space, 1, np.random.default_rng(0)))
    other, expected = env.mirrored(obs, session.run(None, {"obs.state": obs["state"][None]})[0][0])
    close(session.run(None, {"obs.state": np.asarray(other["state"])[None]})[0][0], expected)
