"""Datasets as Minari itself loads them, and as Gymnasium replays them."""

import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import minari
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.catalog.identify import identify
from jaxenv.cli.main import main
from jaxenv.datasets import writer
from jaxenv.realtime import load_recording, play, recording_to_minari
from jaxenv.realtime.playing import dataset as of_recordings
from jaxenv.training import PixelConfig, PPOConfig, load, train
from tests.helpers import (
    BUILT_IN_IDS,
    ROOT,
    Counter,
    Fragile,
    Noisy,
    child_environment,
    close,
    counters,
    equal,
    key,
    random_policy,
    wait_until,
)

ID = "test/episodes-v0"
CART_POLE, RECORDING = ROOT / "tests/training/format_1", ROOT / "tests/realtime/format_1.recording"
TINY = PPOConfig(total_steps=64, num_steps=8, num_epochs=1, num_minibatches=1, hidden_sizes=(16,))


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


def episodes_of(dataset_id=ID):
    """After checking what every dataset must keep to."""
    dataset = minari.load_dataset(dataset_id)
    episodes = list(dataset)
    assert dataset_id in minari.list_local_datasets()
    assert dataset.total_steps == sum(map(len, episodes))
    stored = [(x["id"], x["total_steps"]) for x in dataset.storage.get_episode_metadata(range(len(episodes)))]
    assert stored == list(enumerate(map(len, episodes)))
    for episode in episodes:
        assert {len(x) for x in jax.tree.leaves((episode.observations, episode.infos))} == {len(episode) + 1}
        assert {len(x) for x in jax.tree.leaves(episode.actions)} == {len(episode)}
        equal(np.flatnonzero(episode.terminations | episode.truncations), [len(episode) - 1])
        assert dataset.observation_space.contains(jax.tree.map(lambda x: np.asarray(x[-1]), episode.observations))
        assert dataset.action_space.contains(jax.tree.map(lambda x: np.asarray(x[-1]), episode.actions))
    return episodes


def ends(episodes):
    return [(len(x), bool(x.terminations[-1]), bool(x.truncations[-1])) for x in episodes]


def command(line):
    return main(["dataset", *line.split()])


def test_episodes_are_whole_and_short_ones_are_not_favoured():
    envs = counters([2.0, 200.0, 300.0], max_episode_steps=200)
    about = {"author": "A. Person", "description": "Counting."}
    dataset = jaxenv.to_minari(envs, None, key(), ID, num_episodes=7, info_keys=["action"], metadata=about)
    episodes = episodes_of()
    assert ends(episodes) == [(2, True, False), (200, True, True), (200, False, True)] * 2 + [(2, True, False)]
    for episode in episodes:
        equal(episode.observations[:, 0], np.arange(len(episode) + 1))
        equal(episode.rewards, 1)
        equal(episode.infos["action"][1:], episode.actions)
    assert (dataset.storage.metadata["author"], dataset.env_spec) == ({"A. Person"}, None)  # Its instances differ.
    close(dataset.storage.metadata["mean_return"], 806 / 7)


def test_gymnasium_replays_a_runs_dataset(capsys):
    assert command(f"{CART_POLE} {ID} --episodes 3 --max-steps 40 --sample") == 0
    assert "3 episodes" in capsys.readouterr().out
    dataset = minari.load_dataset(ID)
    assert dataset.storage.metadata["policy"]["sample"]
    assert (dataset.env_spec.id, dataset.env_spec.max_episode_steps) == ("CartPole-v1", 40)
    assert_replayed(dataset.recover_environment(), episodes_of())


def assert_replayed(env, episodes, whole=True):
    """In Gymnasium's CartPole, from each episode's first observation."""
    for episode in episodes:
        env.reset(seed=0)
        env.unwrapped.state = episode.observations[0].astype(float)
        obs, *outcomes, _ = zip(*map(env.step, episode.actions), strict=True)
        close(obs, episode.observations[1:], 2e-3)
        equal(outcomes[: 2 + whole], [episode.rewards, episode.terminations, episode.truncations][: 2 + whole])


def test_a_stored_recording_converts_in_pieces(monkeypatch, capsys):
    assert command(f"{RECORDING} {ID}") == 1
    assert "--env" in capsys.readouterr().err
    assert command(f"{RECORDING} {ID} --env Acrobot-v1") == 1
    assert "is of CartPole" in capsys.readouterr().err
    monkeypatch.setattr(of_recordings, "PIECE_BYTES", 300)
    assert command(f"{RECORDING} {ID} --env CartPole-v1") == 0
    episodes, traj = episodes_of(), load_recording(RECORDING)
    equal(np.concatenate([x.actions for x in episodes]), traj.action[:, 0])
    equal(np.concatenate([x.infos["by_person"][1:] for x in episodes]), traj.extras["by_person"][:, 0])
    assert ends(episodes)[-1][1:] == (False, True)
    assert_replayed(minari.load_dataset(ID).recover_environment(), episodes, whole=False)


def test_a_dataset_is_replaced_only_on_request_and_only_by_a_whole_one(root, monkeypatch):
    def convert(**options):
        return recording_to_minari(RECORDING, ID, envs=jaxenv.make_vec("CartPole-v1", 1), **options)

    def files():
        return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}

    def interrupt(*_):
        raise KeyboardInterrupt

    def interrupted_between_renames(path, target, rename=Path.rename):
        return interrupt() if path.name == "new" else rename(path, target)

    convert(metadata={"description": "old"})
    before = files()
    with pytest.raises(FileExistsError, match="--overwrite"):
        convert()
    for fault in [(writer.Writer, "finish", interrupt), (Path, "rename", interrupted_between_renames)]:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(*fault)
            convert(overwrite=True)
        assert files() == before
    assert convert(metadata={"description": "new"}, overwrite=True).storage.metadata["description"] == "new"
    assert files().keys() == before.keys()


def test_bad_arguments_are_refused_and_leave_nothing(root, monkeypatch):
    envs = jaxenv.vectorize(Counter(), 2)
    (root / "folder-v0/kept").mkdir(parents=True)
    (root / "taken-v0/data").mkdir(parents=True)
    slashed = wrappers.TransformObservation(envs, lambda obs: {"a/b": obs})
    for changes, message in [
        ({"dataset_id": "no_version"}, "ends in a version"),
        ({"dataset_id": "../outside-v0"}, "ends in a version"),
        ({"dataset_id": "data/x-v0"}, "another namespace"),
        ({"dataset_id": "taken-v0/x-v0"}, "cannot hold"),
        ({"dataset_id": "folder-v0", "overwrite": True}, "is not a dataset"),
        ({"num_steps": 5}, "either as num_episodes or as num_steps"),
        ({"num_episodes": 0}, "at least 1"),
        ({"num_episodes": 2**31}, "at most"),
        ({"metadata": {"total_steps": 3}}, "'total_steps' itself"),
        ({"metadata": {"when": object()}}, "JSON"),
        ({"env_spec": "Pendulum-v1"}, "another env_spec"),
        ({"envs": jaxenv.make_vec("SimpleSpread-v4", 1)}, "AgentsAsInstances"),
        ({"envs": wrappers.NormalizeObservation(envs)}, "frozen"),
        ({"envs": wrappers.ActionRepeat(wrappers.NormalizeReward(envs), 2)}, "Put ActionRepeat inside"),
        ({"envs": slashed}, "key 'a/b'"),
        ({"info_keys": ["costs"]}, "Did you mean 'cost'"),
    ]:
        with pytest.raises((ValueError, TypeError, FileExistsError), match=message):
            jaxenv.to_minari(
                **{"envs": envs, "policy": None, "key": key(), "dataset_id": ID, "num_episodes": 1} | changes
            )
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(ImportError, match=r"jaxenv\[minari\]"):
        jaxenv.to_minari(envs, None, key(), ID, num_episodes=1)
    assert sorted(path.name for path in root.rglob("*")) == ["data", "folder-v0", "kept", "taken-v0"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"CartPole-v1 {ID}", "--episodes 100 or --steps"),
        (f"CartPole-v1 {ID} --episodes 1 --index 0", "--index does not apply"),
        (f"runs/missing {ID} --episodes 1", "Nor is there a run folder"),
        (f"{CART_POLE} {ID} --episodes 1 --set gravity=1", "--set does not apply"),
        (f"{RECORDING} {ID} --steps 5", "--steps does not apply"),
        (f"{ROOT}/README.md {ID}", "not a recording"),
    ],
    ids=range(6),
)
def test_the_command_reports_a_mistake(line, message, capsys):
    assert command(line) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.every_jax
def test_the_episodes_are_those_of_evaluate_on_several_devices_and_with_a_memory():
    envs, carry = jaxenv.vectorize(Noisy(end_rate=0.05), 8, devices=jax.devices()), jnp.zeros((8, 1))

    def policy(key, carry, obs):
        return carry + 0.01, carry + envs.action_space.sample(key, 8) / 2, None

    jaxenv.to_minari(envs, policy, key(), ID, num_episodes=43, max_steps=30, carry=carry)
    episodes, expected = episodes_of(), jaxenv.evaluate(envs, policy, key(), 43, max_steps=30, carry=carry)
    equal(list(map(len, episodes)), expected.lengths)
    close([x.rewards.sum() for x in episodes], expected.returns)
    assert {end[1:] for end in ends(episodes)} >= {(True, False), (False, True)}


@pytest.mark.slow
def test_a_number_of_steps_gives_new_episodes_of_the_true_mean_length():
    dataset = jaxenv.to_minari(jaxenv.vectorize(Noisy(end_rate=0.02), 512), None, key(), ID, num_steps=30_000)
    episodes = episodes_of()
    assert 30_000 <= dataset.total_steps < 36_000
    assert abs(np.mean(list(map(len, episodes))) - 50) < 6  # The first 600 to end would have a mean of about 25.
    assert len({x.observations[0, 0] for x in episodes}) == len(episodes)


@pytest.mark.slow
def test_it_holds_what_the_env_got_and_gave_inside_a_learners_wrappers():
    bare = jaxenv.make_vec("Pendulum-v1", 2, g=7.0, max_episode_steps=20)
    envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.ClipAction(wrappers.RescaleAction(bare))))
    envs = wrappers.FrameStack(envs.frozen(envs.reset(key(1))[0]), 2)
    dataset = jaxenv.to_minari(envs, lambda key, obs: obs[:, 0, :1], key(), ID, num_episodes=2)
    env = dataset.recover_environment()
    assert (dataset.observation_space, dataset.action_space) == (env.observation_space, env.action_space)
    for episode in episodes_of():
        env.reset(seed=0)
        cos, sin, speed = episode.observations[0]
        env.unwrapped.state = np.array([np.arctan2(sin, cos), speed])
        obs, rewards, _, truncations, _ = zip(*map(env.step, episode.actions), strict=True)
        close(obs, episode.observations[1:], 1e-3)
        close(rewards, episode.rewards, 1e-3)
        equal(truncations, episode.truncations)
    assert max(abs(x.actions).max() for x in episodes_of()) == 2


@pytest.mark.slow
def test_an_episode_is_cut_before_a_step_that_cannot_be_trusted():
    breaks_at = np.full(60, 99.0)
    breaks_at[[3, 7]] = 1, 4
    envs = jaxenv.vectorize(Fragile(), 60, max_episode_steps=5, per_env={"breaks_at": breaks_at})
    with pytest.warns(RuntimeWarning, match="2 of 60 episodes"):
        dataset = jaxenv.to_minari(envs, None, key(), ID, num_episodes=60)
    episodes = episodes_of()
    assert ends(episodes) == [(5, False, True)] * 7 + [(3, False, True)] + [(5, False, True)] * 51
    equal(episodes[7].observations[:, 0], [0, 1, 2, 3])
    assert next(dataset.storage.get_episode_metadata([7]))["status"] == jaxenv.Status.DIVERGED
    assert dataset.storage.metadata["untrusted_steps"] == 2
    with pytest.raises(RuntimeError, match="would mislead"):
        jaxenv.to_minari(jaxenv.vectorize(Fragile(breaks_at=1.0), 2), None, key(), "broken-v0", num_steps=100)
    assert list(minari.list_local_datasets()) == [ID]


class Nested(jaxenv.Env):
    max_episode_steps = 300
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (64, 64, 3), np.uint8),
        parts=spaces.Tuple([spaces.Discrete(301), spaces.MultiBinary(2), spaces.Box(0, 1, (0,))]),
    )
    action_space = spaces.Dict(push=spaces.Box(-1, 1, ()), pick=spaces.MultiDiscrete([2, 3]))

    def reset(self, key):
        return jnp.int32(0), self.observe(0)

    def step(self, key, state, action):
        info = {"reward/push": action["push"]}
        return state + 1, jaxenv.TimeStep(
            obs=self.observe(state + 1), reward=action["push"], terminated=False, info=info
        )

    def observe(self, count):
        image = (count + 7 * jnp.arange(64 * 64 * 3)).astype(jnp.uint8).reshape(64, 64, 3)
        return {"image": image, "parts": (count, jnp.ones(2, jnp.int8), jnp.zeros(0))}


@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.slow
def test_nested_spaces_and_pictures_lose_nothing_in_short_or_long_episodes(length):
    envs = jaxenv.vectorize(Nested(), 2, max_episode_steps=length)
    dataset = jaxenv.to_minari(envs, None, key(), ID, num_episodes=3, info_keys=["reward/push"])
    expected = jax.vmap(Nested().observe)(jnp.arange(length + 1))
    for episode in episodes_of():
        jax.tree.map(equal, episode.observations, expected)
        equal(episode.rewards, episode.actions["push"])
        equal(episode.rewards, episode.infos["reward"]["push"][1:])
    assert minari.combine_datasets([dataset, dataset], "twice-v0").total_steps == 6 * length


@pytest.mark.slow
def test_real_mujoco_replays_half_cheetah():
    assert command(f"HalfCheetah-v5 {ID} --steps 2000 --set ctrl_cost_weight=0.5") == 0
    dataset, episodes = minari.load_dataset(ID), episodes_of()
    env = dataset.recover_environment()
    assert type(env.unwrapped).__module__.startswith("gymnasium.")
    assert (dataset.observation_space, ends(episodes)) == (env.observation_space, [(1000, False, True)] * 2)
    errors, episode = [], episodes[1]
    env.reset(seed=0)
    for t, action in enumerate(episode.actions):
        env.unwrapped.set_state(np.r_[0, episode.observations[t, :8]], episode.observations[t, 8:])
        obs, reward, *_ = env.step(action)
        errors.append(max(abs(obs - episode.observations[t + 1]).max(), abs(reward - episode.rewards[t])))
    assert np.quantile(errors, 0.99) < 1e-2


@pytest.mark.parametrize(
    ("arguments", "is_original"),
    [
        ("Blackjack-v1 --set natural=true", True),
        ("gymnasium:FrozenLake-v1 --set is_slippery=false", True),
        ("dm_control/cartpole-swingup-v0 --max-steps 9", False),
        ("tests.helpers:Counter --set goal=2", False),
    ],
)
@pytest.mark.slow
def test_the_env_is_recovered(arguments, is_original):
    source, *options = arguments.split()
    assert command(f"{source} {ID} --episodes 3 {' '.join(options)}") == 0
    dataset = minari.load_dataset(ID)
    env = dataset.recover_environment()
    assert type(env.unwrapped).__module__.startswith("gymnasium." if is_original else "jaxenv.")
    assert (dataset.observation_space, dataset.action_space) == (env.observation_space, env.action_space)
    assert env.observation_space.contains(env.reset(seed=0)[0])
    if not is_original:
        equal([env.step(action)[2:4] for action in episodes_of()[0].actions][-1], ends(episodes_of())[0][1:])
    assert options[0] != "--set" or options[1].partition("=")[0] in dataset.env_spec.kwargs


@pytest.mark.slow
def test_atari_has_whole_games_and_their_own_scores():
    envs = jaxenv.make_vec("ALE/SpaceInvaders-v5", 2, preprocess=True, episodic_life=True)
    dataset = jaxenv.to_minari(envs, None, key(), ID, num_episodes=2, info_keys=["lives"])
    episodes, expected = episodes_of(), jaxenv.evaluate(envs, random_policy(envs), key(), 2)
    equal([(x.rewards.sum(), len(x)) for x in episodes], np.transpose([expected.returns, expected.lengths]))
    assert (episodes[0].rewards.max() > 1, set(episodes[0].infos["lives"][1:])) == (True, {0, 1, 2, 3})
    assert not dataset.env_spec.kwargs["reward_clipping"]
    assert dataset.recover_environment().observation_space.shape == (4, 84, 84)
    assert dataset.storage.get_size() < dataset.total_steps * 4 * 84 * 84 / 5e6


@pytest.mark.parametrize("name", ["format_2/finger", "format_3/robot", "released_runs/SimpleSpread-v4"])
@pytest.mark.slow
def test_a_stored_run_gives_the_actions_of_its_policy(name):
    run = load(ROOT / "tests/training" / name)
    run.to_minari(ID, num_episodes=4, max_steps=12)
    episode, carry = episodes_of()[-1], run.policy.initial_carry(1)
    for t, action in enumerate(episode.actions):
        obs = jax.tree.map(lambda x, t=t: x[t : t + 1], episode.observations)
        carry, expected, _ = (None, run.policy(key(), obs), None) if carry is None else run.policy(key(), carry, obs)
        close(action, expected[0])


@pytest.mark.slow
def test_a_run_from_pixels_gives_its_frames():
    run = train("CartPole-v1", TINY, num_envs=4, pixels=PixelConfig(size=(16, 24), action_repeat=2), progress=False)
    run.to_minari(ID, num_episodes=2)
    episode = episodes_of()[0]
    frames = episode.observations["pixels"]
    assert (frames.shape[1:], episode.rewards[0]) == ((3, 16, 24, 3), 2)
    equal(frames[1:, :-1], frames[:-1, 1:])
    env = minari.load_dataset(ID).recover_environment()
    assert (env.reset(seed=0)[0]["pixels"].shape, env.step(0)[1]) == ((3, 16, 24, 3), 2)


@pytest.mark.slow
def test_wrappers_are_recovered_with_the_time_limit_inside_them_unless_they_hold_code():
    envs = wrappers.FrameStack(wrappers.ActionRepeat(jaxenv.vectorize(Counter(), 2, max_episode_steps=7), 3), 2)
    env, (episode,) = jaxenv.to_minari(envs, None, key(), ID, num_episodes=1).recover_environment(), episodes_of()
    env.reset(seed=0)
    obs, rewards, _, truncations, _ = zip(*map(env.step, episode.actions), strict=True)
    equal(obs, episode.observations[1:])
    equal([rewards, truncations], [episode.rewards, episode.truncations])
    equal(episode.rewards, [3, 3, 1])
    doubled = wrappers.TransformReward(envs, lambda reward: 2 * reward)
    assert jaxenv.to_minari(doubled, None, key(), ID, num_episodes=1, overwrite=True).env_spec is None


@pytest.mark.slow
def test_a_new_recording_names_its_env_and_loses_only_untrusted_steps(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    envs, rows = jaxenv.make_vec("Pendulum-v1", 1, g=3.0, max_episode_steps=4), []

    def stop(row):
        rows.append(row)
        if len(rows) == 10:
            raise KeyboardInterrupt

    first = jaxenv.rollout(envs, envs.reset(key())[0], lambda key, obs: jnp.full((1, 1), 0.5), key(), 3)[1].obs[2, 0, 0]
    with pytest.raises(KeyboardInterrupt):
        play(
            envs,
            lambda key, obs: jnp.where(abs(obs[:, :1] - first) < 1e-6, jnp.nan, 0.5),
            fps=1000,
            on_step=stop,
            record=tmp_path / "game",
        )
    with pytest.raises(ValueError, match="was played on Pendulum-v1 with"):
        recording_to_minari(tmp_path / "game", ID, envs=jaxenv.make_vec("Pendulum-v1", 1))
    with pytest.warns(RuntimeWarning, match="1 of 3 episodes"):
        dataset = recording_to_minari(tmp_path / "game", ID)
    assert ends(episodes_of()) == [(2, False, True), (4, False, True), (3, False, True)]
    assert (dataset.recover_environment().unwrapped.g, dataset.env_spec.max_episode_steps) == (3.0, 4)


@pytest.mark.slow
def test_every_kind_of_built_in_env_is_identified():
    for env_id in {
        type(jaxenv.make(each)): each for each in [*BUILT_IN_IDS, "ALE/Pong-v5", "PongNoFrameskip-v4"]
    }.values():
        identity = identify(jaxenv.make_vec(env_id, 1))
        assert (identity.parameters, jaxenv.make(identity.env_id)) == ({}, jaxenv.make(env_id))


@pytest.mark.slow
def test_a_job_that_is_stopped_leaves_nothing(root, tmp_path):
    line = [sys.executable, "-m", "jaxenv", "dataset", "CartPole-v1", ID, "--steps", "1e9"]
    with subprocess.Popen(line, env=child_environment(tmp_path), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: any(path.stat().st_size > 1e5 for path in root.rglob("*.hdf5")))
            assert not minari.list_local_datasets()
        finally:
            process.terminate()
        assert "jaxenv: stopped" in process.communicate()[1]
    assert (process.returncode, list(root.iterdir())) == (128 + signal.SIGTERM, [])


@pytest.mark.slow
def test_max_steps_counts_each_repeat_as_evaluate_does():
    jaxenv.to_minari(
        wrappers.ActionRepeat(jaxenv.make_vec("Pendulum-v1", 2), 4), None, key(), ID, num_episodes=2, max_steps=20
    )
    equal(list(map(len, episodes_of())), [5, 5])


@pytest.mark.slow
def test_bridged_envs_that_differ_from_their_spec_store_none():
    def spec_of(envs):
        return jaxenv.to_minari(envs, None, key(), ID, num_episodes=2, max_steps=2, overwrite=True).env_spec

    with jaxenv.from_gym([lambda g=g: gymnasium.make("Pendulum-v1", g=g) for g in (2.0, 20.0)], num_workers=0) as envs:
        assert spec_of(envs) is None
    with jaxenv.from_gym("Pendulum-v1", 2, num_workers=0) as envs:
        assert spec_of(envs).id == "Pendulum-v1"
        envs.set_attr("g", 2.0)
        assert spec_of(envs) is None
