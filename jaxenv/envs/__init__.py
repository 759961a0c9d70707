"""The built-in envs. Importing this registers their ids; each module loads when its env is first made."""

from jaxenv.core.registry import register

register("Acrobot-v1", "jaxenv.envs.classic_control.acrobot:Acrobot")
register("CartPole-v1", "jaxenv.envs.classic_control.cartpole:CartPole")
register("MountainCar-v0", "jaxenv.envs.classic_control.mountain_car:MountainCar")
register("MountainCarContinuous-v0", "jaxenv.envs.classic_control.mountain_car:MountainCarContinuous")
register("Pendulum-v1", "jaxenv.envs.classic_control.pendulum:Pendulum")

register("LunarLander-v3", "jaxenv.envs.box2d.lunar_lander:LunarLander")
register("LunarLanderContinuous-v3", "jaxenv.envs.box2d.lunar_lander:LunarLander", continuous=True)

register("HalfCheetah-v5", "jaxenv.envs.mujoco.half_cheetah:HalfCheetah")
register("Hopper-v5", "jaxenv.envs.mujoco.hopper:Hopper")
register("InvertedDoublePendulum-v5", "jaxenv.envs.mujoco.inverted_double_pendulum:InvertedDoublePendulum")
register("InvertedPendulum-v5", "jaxenv.envs.mujoco.inverted_pendulum:InvertedPendulum")
register("Reacher-v5", "jaxenv.envs.mujoco.reacher:Reacher")
register("Swimmer-v5", "jaxenv.envs.mujoco.swimmer:Swimmer")
register("Walker2d-v5", "jaxenv.envs.mujoco.walker2d:Walker2d")

register("Driving-v0", "jaxenv.envs.driving.driving:Driving")

register("Paddle-v0", "jaxenv.envs.multi_agent.paddle:Paddle")
register("SimpleSpread-v4", "jaxenv.envs.multi_agent.simple_spread:SimpleSpread")

register("Blackjack-v1", "jaxenv.envs.toy_text.blackjack:Blackjack")
register("CliffWalking-v1", "jaxenv.envs.toy_text.cliff_walking:CliffWalking")
register("FrozenLake-v1", "jaxenv.envs.toy_text.frozen_lake:FrozenLake")
register("FrozenLake8x8-v1", "jaxenv.envs.toy_text.frozen_lake:FrozenLake", map_name="8x8", max_episode_steps=200)
register("Taxi-v4", "jaxenv.envs.toy_text.taxi:Taxi")
