import gymnasium
import jax
import numpy as np
import pytest
import torch
from rsl_rl.runners import OnPolicyRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxenv
from jaxenv import wrappers
from tests.exports.cases import FILMED_FINAL, FILMED_OBS, FILMED_REWARDS, Guessing, Steered, filmed
from tests.helpers import Noisy, close, compilations, equal, run_export_snippet

torch.set_num_threads(1)


def play(env, num_steps):
    return zip(*(env.step(torch.zeros(env.num_envs, env.num_actions)) for _ in range(num_steps)), strict=True)


def runner_for(env, folder=None, **model):
    model = {"class_name": "MLPModel", "hidden_dims": [8], **model}
    actor = {**model, "distribution_cfg": {"class_name": "GaussianDistribution"}}
    settings = {"algorithm": {"class_name": "PPO"}, "actor": actor, "critic": model, "obs_groups": env.obs_groups}
    return OnPolicyRunner(env, {**settings, "num_steps_per_env": 8, "save_interval": 9}, folder and str(folder))


def test_the_four_kinds_of_step():
    env = jaxenv.to_rsl_rl(jaxenv.vectorize(Steered(), 3, per_env={"goal": np.array([2.0, 3.0, 9.0])}))
    obs, rewards, dones, extras = play(env, 6)
    equal(np.transpose([each["state"][:, 0] for each in obs]), [[1, 0, 1, 0, 1, 0], *[[1, 2, 0, 1, 2, 0]] * 2])
    equal(np.transpose(dones), [[0, 1, 0, 1, 0, 1], *[[0, 0, 1, 0, 0, 1]] * 2])
    equal(np.transpose([each["time_outs"] for each in extras]), [[0] * 6, [0] * 6, [0, 0, 1, 0, 0, 1]])
    equal(rewards, 1)
    equal(extras[5]["final_obs"]["state"][:, 0], [2, 3, 3])
    equal([extras[5]["log"][name] for name in ("Episode/return", "Episode/length", "Last/count")], [[2, 3, 3]] * 3)
    assert extras[0].keys() == {"time_outs"}


def test_every_reset_is_a_fresh_draw_and_a_seed_repeats():
    def starts(seed):
        return [each["state"][:, 0] for each in next(play(jaxenv.to_rsl_rl(envs, seed=seed), 10))]

    envs = jaxenv.vectorize(Noisy(end_rate=1.0), 4)
    assert len(np.unique([starts(0), starts(1)])) == 80
    equal(starts(0), starts(0))


@pytest.mark.parametrize("num_envs", [1, 2])
def test_pictures_have_their_frames_as_channels_and_reach_the_cnn(num_envs):
    env = jaxenv.to_rsl_rl(filmed(num_envs))
    obs, rewards, _, extras = play(env, 4)
    assert obs[0]["pixels/view"].shape == (num_envs, 6, 8, 9)
    close([255 * each["pixels/view"][0, ::3, 0, 0] for each in obs], FILMED_OBS)
    close(255 * extras[2]["final_obs"]["pixels/view"][0, ::3, 0, 0], FILMED_FINAL[2])
    equal([each[0] for each in rewards], FILMED_REWARDS)
    runner = runner_for(env, class_name="CNNModel", cnn_cfg={"output_channels": [2], "kernel_size": 3})
    runner.learn(1)
    assert runner.get_inference_policy()(obs[0]).isfinite().all()


def test_the_critic_gets_its_own_observation_and_the_log_whole_episodes(tmp_path):
    env = jaxenv.to_rsl_rl(wrappers.FrameStack(jaxenv.vectorize(Guessing(), 4), 2), seed=0)
    obs = env.get_observations()
    equal(obs["state"][0], [2, 3, 2, 3, 0, 1, 0, 1])
    equal(obs["privileged_state"][0], [7] * 6)
    runner = runner_for(env, tmp_path)
    runner.learn(2, init_at_random_ep_len=True)
    assert (runner.alg.actor.obs_dim, runner.alg.critic.obs_dim) == (8, 6)
    runner.logger.writer.flush()
    first, second = (event.value for event in EventAccumulator(str(tmp_path)).Reload().Scalars("Episode/length"))
    assert first < second == 4  # The first episodes were cut short.


def test_the_log_sums_each_repeat_and_counts_only_the_steps_that_were_taken():
    envs = wrappers.ActionRepeat(jaxenv.vectorize(Steered(), 2, max_episode_steps=4), 2)
    env = jaxenv.to_rsl_rl(envs, sum_info=["count"])
    env.episode_length_buf[1] = 2
    logs = [each["log"] for each in list(play(env, 4))[3]]
    equal([log["Episode/length"] for log in logs], [[2], [4], [4], [4]])
    equal([log["Episode/count"] for log in logs], [[3], [10], [10], [10]])
    equal([log["Last/count"] for log in logs], [[2], [4], [4], [4]])
    with pytest.raises(ValueError, match="Did you mean 'count'"):
        next(play(jaxenv.to_rsl_rl(envs, sum_info=["counts"]), 1))


@pytest.mark.parametrize("devices", [None, 3])
def test_what_is_written_to_the_buffer_moves_the_time_limit(devices):
    envs = jaxenv.vectorize(Steered(), 3, max_episode_steps=5, devices=devices and jax.devices()[:devices])
    env = jaxenv.to_rsl_rl(envs)
    with torch.inference_mode():
        env.episode_length_buf = torch.tensor([4, 0, 2])
        *_, (first,), _ = play(env, 1)
    equal([first, env.episode_length_buf], [[1, 0, 0], [0, 1, 3]])
    env.episode_length_buf[1] = 4
    with compilations() as compiled:
        *_, extras = play(env, 2)
    assert not compiled
    equal([each["time_outs"] for each in extras], [[0, 1, 0], [0, 0, 1]])
    env.reset()
    equal(env.episode_length_buf, 0)
    with pytest.raises(ValueError, match="must have shape"):
        env.episode_length_buf = torch.zeros(2)
    env.episode_length_buf -= 1
    with pytest.raises(ValueError, match="has values from -1"):
        next(play(env, 1))


def test_tensors_are_the_callers_own_and_on_the_device():
    envs = jaxenv.vectorize(Steered(), 2)
    env = jaxenv.to_rsl_rl(envs)
    kept = env.get_observations()
    env.step(torch.zeros(2, 1, requires_grad=True))[0]["state"].fill_(9)
    equal([kept["state"], env.get_observations()["state"]], [[[0], [0]], [[1], [1]]])
    assert jaxenv.to_rsl_rl(envs, device="meta").get_observations()["state"].device.type == "meta"


def test_bridged_envs_train_but_count_their_own_steps():
    with jaxenv.from_gym(lambda: gymnasium.make("Pendulum-v1", max_episode_steps=3), 2, num_workers=0) as envs:
        env = jaxenv.to_rsl_rl(envs, seed=0)
        equal([each["time_outs"][0] for each in list(play(env, 4))[3]], [0, 0, 1, 0])
        runner_for(env).learn(1)
        env.episode_length_buf += 1
        with pytest.raises(ValueError, match="Leave out init_at_random_ep_len"):
            next(play(env, 1))


def test_a_step_that_cannot_be_trusted_is_a_time_out():
    env = jaxenv.to_rsl_rl(jaxenv.vectorize(Steered(), 2))
    with pytest.warns(RuntimeWarning, match="A step was truncated"):
        *_, extras = env.step(torch.tensor([[0.0], [np.nan]]))
    equal(extras["time_outs"], [0, 1])
    equal(extras["log"]["Episode/untrusted"], [1])


def test_the_seconds_in_a_step_count_each_repeat():
    close(jaxenv.to_rsl_rl(wrappers.ActionRepeat(jaxenv.make_vec("Pendulum-v1", 2), 3)).unwrapped.step_dt, 0.15)


def test_what_rsl_rl_cannot_take_is_refused():
    with pytest.raises(TypeError, match="give a vector of floats"):
        jaxenv.to_rsl_rl(jaxenv.make_vec("CartPole-v1", 2))
    with pytest.raises(TypeError, match="must be a VectorEnv"):
        jaxenv.to_rsl_rl(Steered())
    with pytest.raises(AttributeError, match="no time limit"):
        runner_for(jaxenv.to_rsl_rl(jaxenv.vectorize(Noisy(), 2))).learn(1, init_at_random_ep_len=True)


def test_ppo_learns_as_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    names = run_export_snippet("rsl_rl")
    env, policy = names["env"], names["runner"].get_inference_policy()
    obs, total, is_running = env.reset(seed=1)[0], 0, True
    for _ in range(env.max_episode_length):
        obs, reward, done, _ = env.step(policy(obs))
        total, is_running = total + reward * is_running, is_running & ~done
    assert total.mean() > 500  # Random actions get under 10.
