<!-- A quadruped of about 5 kg, with three position servos in each leg. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom conaffinity="0" friction="0.8" rgba=".25 .28 .33 1"/>
    <joint axis="0 1 0" armature="0.005" damping="0.05" frictionloss="0.03"/>
    <position kp="15" kv="0.3" forcerange="-5 5" inheritrange="1"/>
    <default class="roll"><joint axis="1 0 0" range="-0.5 0.5"/><geom size="0.03" mass="0.2" contype="0"/></default>
    <default class="hip">
      <joint range="-0.4 1.8"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.13" size="0.017" mass="0.2" contype="0"/>
    </default>
    <default class="knee">
      <joint range="-2.4 -0.4"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.13" size="0.013" mass="0.1"/>
    </default>
  </default>
  <visual><headlight ambient=".4 .4 .4"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" width="64" height="64" rgb1=".45 .65 .95" rgb2="1 1 1"/>
    <texture name="tiles" type="2d" builtin="checker" width="256" height="256" rgb1=".8 .83 .87" rgb2=".7 .74 .8"/>
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true" specular="0"/>
  </asset>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1" friction="0" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 0.215">
      <freejoint/>
      <geom type="box" size="0.17 0.065 0.035" mass="3" rgba=".9 .55 .15 1"/>
      <site name="imu"/>
      <light mode="trackcom" directional="true" pos="0 0 2" dir=".25 .35 -1" diffuse=".5 .5 .5"/>
      <body pos="0.14 0.085 0" childclass="roll">
        <joint name="front_left_roll"/><geom/>
        <body childclass="hip">
          <joint name="front_left_hip"/><geom/>
          <body pos="0 0 -0.13" childclass="knee"><joint name="front_left_knee"/><geom/></body>
        </body>
      </body>
      <body pos="0.14 -0.085 0" childclass="roll">
        <joint name="front_right_roll"/><geom/>
        <body childclass="hip">
          <joint name="front_right_hip"/><geom/>
          <body pos="0 0 -0.13" childclass="knee"><joint name="front_right_knee"/><geom/></body>
        </body>
      </body>
      <body pos="-0.14 0.085 0" childclass="roll">
        <joint name="rear_left_roll"/><geom/>
        <body childclass="hip">
          <joint name="rear_left_hip"/><geom/>
          <body pos="0 0 -0.13" childclass="knee"><joint name="rear_left_knee"/><geom/></body>
        </body>
      </body>
      <body pos="-0.14 -0.085 0" childclass="roll">
        <joint name="rear_right_roll"/><geom/>
        <body childclass="hip">
          <joint name="rear_right_hip"/><geom/>
          <body pos="0 0 -0.13" childclass="knee"><joint name="rear_right_knee"/><geom/></body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_roll"/><position joint="front_left_hip"/><position joint="front_left_knee"/>
    <position joint="front_right_roll"/><position joint="front_right_hip"/><position joint="front_right_knee"/>
    <position joint="rear_left_roll"/><position joint="rear_left_hip"/><position joint="rear_left_knee"/>
    <position joint="rear_right_roll"/><position joint="rear_right_hip"/><position joint="rear_right_knee"/>
  </actuator>
  <sensor>
    <gyro name="spin" site="imu"/>
    <velocimeter name="velocity" site="imu"/>
    <framezaxis name="up" objtype="xbody" objname="world" reftype="site" refname="imu"/>
  </sensor>
  <keyframe>
    <key name="standing" qpos="0 0 .215 1 0 0 0 0 .7 -1.4 0 .7 -1.4 0 .7 -1.4 0 .7 -1.4" ctrl="0 .7 -1.4 0 .7 -1.4 0 .7 -1.4 0 .7 -1.4"/>
  </keyframe>
</mujoco>
