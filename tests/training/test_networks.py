import json
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from scipy import stats

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.core.spaces.pictures import divided_by_bound, with_channels_last
from jaxenv.training import PPOConfig, RecurrentPolicy, load, train
from jaxenv.training.networks.base import ACTIVATIONS
from jaxenv.training.networks.choice import build_network, network_name
from jaxenv.training.policy import initial_policy, predict
from jaxenv.training.ppo import algorithm, descent
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from tests.helpers import ROOT, Noisy, close, counters, equal, key

QUICK = PPOConfig(total_steps=20_000, num_steps=16, num_minibatches=2, hidden_sizes=(16,), learning_rate=0.01)
TINY = QUICK.replace(total_steps=256, num_steps=4)


class Recall(jaxenv.Env):
    """Shows a cue, then nothing for three steps, and then pays 1 for naming the cue."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        cue = jax.random.bernoulli(key).astype(jnp.int32)
        return (cue, jnp.int32(0)), jnp.array([2 * cue - 1, 0], jnp.float32)

    def step(self, key, state, action):
        cue, t = state
        obs = jnp.array([0, t == 3], jnp.float32)
        return (cue, t + 1), jaxenv.TimeStep(obs=obs, reward=1.0 * (t == 4) * (action == cue), terminated=t == 4)


class Spot(jaxenv.Env):
    """Pays 1 for naming the half of the picture that has a dot, or the other half if the flag says so."""

    observation_space = spaces.Dict(flag=spaces.Discrete(2), picture=spaces.Box(0, 255, (8, 8), np.uint8))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        row, column, flag = jax.random.randint(key, (3,), 0, np.array([8, 8, 2]), jnp.int32)
        return (column // 4) ^ flag, {"flag": flag, "picture": jnp.zeros((8, 8), jnp.uint8).at[row, column].set(255)}

    def step(self, key, answer, action):
        return answer, jaxenv.TimeStep(obs=self.reset(key)[1], reward=1.0 * (action == answer), terminated=True)


class Rules(jaxenv.Env):
    """Pays for a high action, legal or not, and reports which it was."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4), x=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(4, start=1)

    def reset(self, key):
        mask = jax.random.bernoulli(key, 0.5, (4,)).at[0].set(True).astype(jnp.int8)
        return mask, {"action_mask": mask, "x": jnp.zeros(1, jnp.float32)}

    def step(self, key, mask, action):
        info = {"illegal": mask[action - 1] == 0}
        return mask, jaxenv.TimeStep(obs=self.reset(key)[1], reward=1.0 * action, terminated=True, info=info)


class Own(nn.Module):
    width: int = 16

    @nn.compact
    def __call__(self, obs):
        assert (obs["picture"].dtype, obs["flag"].dtype) == (jnp.uint8, jnp.int32)
        halves = obs["picture"].reshape(-1, 8, 2, 4).max(axis=(1, 3)) / 255
        x = nn.tanh(nn.Dense(self.width)(jnp.concatenate([halves, nn.Embed(2, 2)(obs["flag"])], axis=1)))
        return nn.Dense(2)(x), nn.Dense(1)(x)


class OwnMemory(nn.Module):
    def initial_carry(self, num_envs):
        return jnp.zeros((num_envs, 8)), jnp.zeros((num_envs, 8))

    @nn.compact
    def __call__(self, carry, obs):
        carry, x = nn.LSTMCell(8, recurrent_kernel_init=nn.initializers.lecun_uniform())(carry, obs)
        return carry, nn.Dense(2)(x), nn.Dense(1)(x)


def linear(outputs):
    """An init and apply pair."""
    return lambda key, obs: jnp.zeros(obs.shape[1:]), lambda weights, obs: outputs(obs @ weights)


def score(envs, config=QUICK, **options):
    return train(envs, config, progress=False, **options).evaluate(200).returns.mean()


def fresh_policy(observation_space, action_space, network="mlp", config=QUICK):
    built = build_network(network, observation_space, action_space, config)
    return initial_policy(key(), built, observation_space, action_space, config)


def test_the_gru_learns_what_the_mlp_cannot():
    envs = jaxenv.vectorize(Recall(), 16, devices=jax.devices()[:2])
    assert score(envs, network="gru") == 1
    assert score(envs, network="mlp") < 0.65


@pytest.mark.slow
def test_a_network_of_ones_own_may_have_a_memory():
    assert score(jaxenv.vectorize(Recall(), 16), network=OwnMemory()) == 1


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_learning_sees_what_acting_saw_and_bootstraps_from_what_followed(network):
    """Over episodes that end both ways, and a second rollout that starts in the middle of some."""
    envs, config = jaxenv.vectorize(Noisy(), 8, max_episode_steps=3), QUICK.replace(num_steps=7)

    @jax.jit
    def second_rollout():
        built = build_network(network, envs.observation_space, envs.action_space, config)
        state = algorithm.start(envs, built, config, key(), {})
        env_state, traj = algorithm.collect(envs, config, state)
        state = state._replace(env_state=env_state, carry=traj.final_carry[0])
        _, traj = algorithm.collect(envs, config, state)
        policy, batch = algorithm._prepare_batch(state.policy, traj, traj.reward, traj.reward, state.carry)
        each = jax.vmap(lambda carry, obs: predict(policy, carry, obs).value)(traj.extras.carry, traj.next_obs)
        return traj, descent.replay(policy, batch).value, algorithm.next_values(None, policy, traj), each

    traj, replayed, next_values, expected = second_rollout()
    assert traj.terminated.any()
    assert (traj.truncated & ~traj.terminated).sum(axis=0).max() > 1
    close(replayed.reshape(8, 7).T, traj.extras.value)
    close(next_values[~traj.terminated], expected[~traj.terminated])


@pytest.mark.slow
def test_a_run_with_a_memory_is_stored_resumed_filmed_and_scored_in_gymnasium(tmp_path):
    options = {"num_envs": 16, "network": "gru", "progress": False}
    whole = train("CartPole-v1", TINY, **options)
    train("CartPole-v1", TINY, run_dir=tmp_path, callback=lambda progress: progress.stop(), gif_frames=0, **options)
    train("CartPole-v1", run_dir=tmp_path, resume=True, progress=False, gif_frames=3)
    loaded = load(tmp_path)
    assert isinstance(loaded.policy, RecurrentPolicy)
    chex.assert_trees_all_equal(loaded.policy, whole.policy)
    assert (tmp_path / "policy.gif").exists()
    assert evaluate_in_gymnasium(loaded, 3).returns.min() > 5
    with pytest.raises(ValueError, match="initial_carry"):
        loaded.policy(key(), loaded.policy.initial_carry(2), np.zeros((3, 4), np.float32))


def test_the_cnn_is_chosen_for_a_picture_and_reads_the_rest_too():
    run = train(jaxenv.vectorize(Spot(), 32), QUICK, progress=False)
    assert run._spec.network == "cnn"
    assert run.evaluate(200).returns.mean() > 0.95


class Halves(jaxenv.Env):
    """Pays 1 for naming the half of the grid whose cells are `on`. One cell holds `clock` times a random number."""

    grid: spaces.Box = jaxenv.field(static=True)
    off: float = 0.0
    on: float = 1.0
    clock: float = 0.0

    observation_space = property(lambda self: spaces.Dict(grid=self.grid, speed=spaces.Box(0, 1, (1,))))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        half, time = jax.random.randint(key, (2,), 0, np.array([2, 100]), jnp.int32)
        cells = jnp.where(2 * jnp.arange(self.grid.low.size) // self.grid.low.size == half, self.on, self.off)
        grid = cells.at[0].add(self.clock * time).reshape(self.grid.shape).astype(self.grid.dtype)
        return half, {"grid": grid, "speed": jnp.zeros(1, jnp.float32)}

    def step(self, key, half, action):
        return half, jaxenv.TimeStep(obs=self.reset(key)[1], reward=1.0 * (action == half), terminated=True)


@pytest.mark.parametrize(
    "env",
    [
        Halves(spaces.Box(-3e38, 3e38, (8, 8, 1)), off=1000, on=1001, clock=1e4),
        Halves(spaces.Box(-np.inf, np.inf, (3, 21, 21)), on=1e-3),
        Halves(spaces.Box(0, 1e9, (40, 40)), off=0.99e9, on=1e9),
        Halves(spaces.Box(0, 255, (42, 42), np.uint8)),
        Halves(spaces.Box(-(2**31), 2**31 - 1, (7, 30), np.int32), on=3),
        Halves(spaces.Box(0, 1, (7, 7), bool)),
        Halves(spaces.Box(0, 1e30, (2, 2, 1)), on=1e-2),
    ],
    ids=lambda env: f"{env.grid.dtype}{env.grid.shape}",
)
@pytest.mark.sampled
def test_the_default_network_learns_whatever_the_bounds_and_shape(env):
    run = train(jaxenv.vectorize(env, 32), PPOConfig(total_steps=8192, num_steps=16), progress=False)
    assert run.metrics["mean_return"][-1, 0] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("standardizes", [False, True])
def test_a_stored_run_keeps_its_way_of_scaling_pictures(standardizes, tmp_path, monkeypatch):
    envs, options = jaxenv.vectorize(Spot(), 32), {"progress": False, "gif_frames": 0}
    with monkeypatch.context() as earlier:
        earlier.setattr("jaxenv.training.preparation._standardizes_pictures", lambda *_: standardizes)
        whole = train(envs, TINY, **options)
        train(envs, TINY, run_dir=tmp_path, callback=lambda progress: progress.stop(), **options)
    assert ("standardizes_pictures" in json.loads((tmp_path / "config.json").read_text())) == standardizes
    train(envs, run_dir=tmp_path, resume=True, **options)
    chex.assert_trees_all_equal(load(tmp_path).policy, whole.policy)
    assert (whole.policy._picture_normalizers is not None) == standardizes


def local_module():
    class Local(Own):
        pass

    return Local()


@pytest.mark.parametrize(
    "network",
    [
        "mlp",
        "cnn",
        "gru",
        Own(),
        local_module(),
        (lambda key, obs: jnp.ones(2), lambda w, obs: (obs["flag"][:, None] * w[None], obs["flag"])),
    ],
    ids=["mlp", "cnn", "gru", "module", "local module", "lambdas"],
)
def test_every_kind_of_policy_pickles(network):
    built = build_network(network, Spot.observation_space, Spot.action_space, QUICK, standardizes_pictures=True)
    policy = jax.jit(lambda: initial_policy(key(), built, Spot.observation_space, Spot.action_space, QUICK))()
    carry = [policy.initial_carry(3)] * isinstance(policy, RecurrentPolicy)
    arguments = *carry, Spot.observation_space.sample(key(), 3)
    equal(pickle.loads(pickle.dumps(policy)).value(*arguments), policy.value(*arguments))


def test_a_loaded_run_and_its_policy_pickle():
    run, obs = load(ROOT / "tests/training/format_1"), np.linspace(-1, 1, 32, dtype=np.float32).reshape(8, 4)
    for policy in pickle.loads(pickle.dumps(run.policy)), pickle.loads(pickle.dumps(run)).policy:
        equal([policy(key(), obs), policy.value(obs)], [run.policy(key(), obs), run.policy.value(obs)])


@pytest.mark.parametrize(
    ("space", "seen_as"),
    [
        (spaces.Box(0, 255, (84, 84), np.uint8), (84, 84, 1)),
        (spaces.Box(0, 255, (4, 60, 80, 3), np.uint8), (60, 80, 12)),
        (spaces.Box(0, 1, (10, 10, 4)), (10, 10, 4)),
        (spaces.MultiBinary((3, 9, 9)), (9, 9, 3)),
        (spaces.Box(-np.inf, np.inf, (10, 17)), None),
        (spaces.Box(0, 255, (128,), np.uint8), None),
    ],
    ids=repr,
)
def test_what_counts_as_a_picture(space, seen_as):
    assert network_name(None, space) == ("cnn" if seen_as else "mlp")
    if seen_as:
        pictures = with_channels_last(space, divided_by_bound(space, space.high[None]))
        assert (pictures.shape[1:], pictures.max()) == (seen_as, 1)
        shapes = jax.eval_shape(lambda: fresh_policy(space, spaces.Discrete(3), "cnn").value(space.high))
        assert shapes.shape == ()


def test_a_flax_module_learns_and_must_be_given_again(tmp_path):
    envs = jaxenv.vectorize(Spot(), 32)
    run = train(envs, QUICK, network=Own(), run_dir=tmp_path, progress=False)
    assert run.evaluate(200).returns.mean() == 1
    chex.assert_trees_all_equal(load(tmp_path, network=Own()).policy.weights, run.policy.weights)
    for call in (lambda: load(tmp_path), lambda: train(envs, run_dir=tmp_path, resume=True)):
        with pytest.raises(ValueError, match=r"Own\(width=16\), and a run folder holds no code"):
            call()
    with pytest.raises(ValueError, match=r"is Own\(width=16\), not Own\(width=8\)"):
        load(tmp_path, network=Own(8))


def test_a_pair_of_functions_gets_standardised_floats():
    policy = fresh_policy(spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,)), linear(lambda y: (y[:, None], y)))
    policy = policy.replace(weights={**policy.weights, "network": jnp.array([1.0, 0])})
    policy = policy.replace(normalizer=policy.normalizer.update(jnp.array([[1.0, 0], [5, 0]])))
    close(policy.value(jnp.array([7.0, 0])), 2)


def test_no_illegal_action_is_taken_in_training_or_after():
    run = train(jaxenv.vectorize(Rules(), 16), QUICK.replace(total_steps=5000), info_keys=["illegal"], progress=False)
    result = run.evaluate(500)
    assert run.metrics["info.illegal"].max() == result.info["illegal"].max() == 0
    close(result.returns.mean(), 4 / 2 + 3 / 4 + 2 / 8 + 1 / 8, 0.05)


@pytest.mark.parametrize(
    ("choices", "mask", "possible"),
    [
        ([2, 3], [0, 1, 1, 0, 1], {(1, 0), (1, 2)}),
        ([2, 3], [[0, 1, 1], [1, 0, 0]], {(1, 0)}),
        ([2, 3], [0, 0, 0, 1, 0], {(0, 1), (1, 1)}),
    ],
    ids=["end to end", "a row an entry", "an entry with none"],
)
def test_masks_of_several_entries(choices, mask, possible):
    space = spaces.Dict(action_mask=spaces.MultiBinary(np.shape(mask)))
    policy, obs = fresh_policy(space, spaces.MultiDiscrete(choices)), {"action_mask": np.int8([mask] * 6)}
    actions = list(np.ndindex(*choices))
    close(np.exp(policy.log_prob(obs, np.array(actions))), [(x in possible) / len(possible) for x in actions], 0.02)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 2, 2]), np.int32([[0, 1, 0]])),
        (spaces.Box(-np.inf, np.inf, (3, 1)), np.float32([[[0], [1], [0]]])),
        (spaces.Tuple([spaces.MultiBinary(3)]), (np.int8([[0, 1, 0]]),)),
    ],
    ids=["MultiDiscrete", "a column", "a tuple"],
)
def test_a_mask_is_obeyed_whatever_space_holds_its_flags(space, mask):
    policy = fresh_policy(spaces.Dict(action_mask=space), spaces.Discrete(3))
    close(policy.log_prob({"action_mask": mask}, np.array([1])), 0)


def rules(mask=None, actions=None):
    class Changed(Rules):
        observation_space = spaces.Dict(action_mask=mask or spaces.MultiBinary(4), x=spaces.Box(0, 1, (1,)))
        action_space = actions or Rules.action_space

    return jaxenv.vectorize(Changed(), 16)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rules(actions=spaces.Discrete(3)), "a vector of 3 flags"),
        (lambda: rules(actions=spaces.MultiBinary(4)), "a vector of 8 flags"),
        (lambda: rules(actions=spaces.Box(0, 1, (4,))), "actions are continuous"),
        (lambda: rules(spaces.Box(-np.inf, 0, (4,))), "1 for a legal one"),
        (lambda: wrappers.FrameStack(rules(), 2), "newest mask"),
        (lambda: wrappers.TransformObservation(rules(), lambda obs: {"game": obs}), "outermost dict"),
        (lambda: wrappers.FlattenObservation(rules()), "Under FlattenObservation"),
    ],
)
def test_a_mask_that_would_not_be_obeyed_is_refused(make, message):
    with pytest.raises(ValueError, match=f"(?=.*action_mask).*{message}"):
        train(make(), TINY)


@pytest.mark.parametrize(("low", "high", "message"), [(-3e38, 3e38, "too wide"), (100, np.inf, "both bounds")])
def test_bounds_of_actions_that_cannot_be_explored_are_refused(low, high, message):
    class Loose(Recall):
        action_space = spaces.Box([0, low], [np.inf, high])

    with pytest.raises(ValueError, match=message):
        train(jaxenv.vectorize(Loose(), 16), TINY)


def test_a_modules_constants_are_not_trained():
    class Scaled(nn.Module):
        @nn.compact
        def __call__(self, obs):
            x = obs * self.variable("constants", "scale", jnp.ones, (1, 2)).value
            return nn.Dense(2)(x), nn.Dense(1)(x)

    policy = fresh_policy(Recall.observation_space, Recall.action_space, Scaled())
    gradient = jax.grad(lambda weights: policy.replace(weights=weights).value(jnp.ones(2)))(policy.weights)["network"]
    assert gradient["params"]["Dense_1"]["kernel"].all()
    assert not gradient["constants"]["scale"].any()


def test_a_boxs_log_density_is_in_its_own_units():
    policy = fresh_policy(spaces.Box(0, 1, (1,)), spaces.Box([10, -np.inf, 3], [14, np.inf, 3]))
    close(policy.log_prob(jnp.zeros(1), jnp.array([13.0, 2, 3])), stats.norm([12, 0], [2, 1]).logpdf([13, 2]).sum())


def test_a_value_is_in_the_envs_own_rewards_whatever_is_normalised():
    envs = wrappers.TransformReward(counters([3.0] * 16), lambda reward: 50 * reward)
    policy = train(envs, QUICK.replace(gamma=0.5, normalize_values=True), progress=False).policy
    close(policy.value(jnp.array([[0.0], [1], [2]])), [87.5, 75, 50], 0.03)


def test_the_fast_elu_is_jaxs():
    x = jnp.linspace(-20, 100, 500)
    close(*(jax.vmap(jax.value_and_grad(elu))(x) for elu in (ACTIVATIONS["elu"], jax.nn.elu)), 1e-6)


def test_every_epoch_deals_each_row_once_and_differently():
    epochs = descent.minibatch_rows(key(), 60, 3, 4).reshape(3, 60)
    equal(np.sort(epochs), [np.arange(60)] * 3)
    assert len({frozenset(epoch[:15].tolist()) for epoch in epochs}) == 3


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("gruu", "Did you mean 'gru'"),
        ("cnn", "needs a picture"),
        (Own, r"Pass Own\(...\)"),
        (len, "a pair of functions"),
        (linear(lambda y: y), r"must return \(outputs, value\)"),
        (linear(lambda y: (y, y)), r"shape \[rows, 2\]"),
        (linear(lambda y: (jnp.stack([y, y], 1), y.sum())), "one value a row"),
        (nn.BatchNorm(use_running_average=True), "Use LayerNorm"),
        ((lambda key, obs: {"depth": 3}, len), r"weights\['depth'\] is not an array of floats"),
    ],
)
def test_a_bad_network_is_refused(network, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(counters([3.0] * 2), TINY, network=network)


def test_sequences_must_divide_into_minibatches():
    with pytest.raises(ValueError, match="3 instances do not divide into num_minibatches=2"):
        train(counters([3.0] * 3), TINY, network="gru")
