<!-- Written by scene.py from mjx_panda.xml of MuJoCo Menagerie (Apache License 2.0), with other shapes,
  gravity compensation, more damping in the wrist's servos, a table, a cube and a goal. -->
<mujoco model="panda lift">
  <compiler angle="radian" autolimits="true" />
  <option timestep="0.005" integrator="implicitfast" />
  <default>
    <geom solref="0.01 1" solimp="0.99 0.995 0.01" />
    <default class="shell">
      <geom type="capsule" contype="0" conaffinity="0" rgba="0.96 0.96 0.97 1" />
    </default>
    <default class="band">
      <geom type="cylinder" contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1" />
    </default>
    <default class="solid">
      <geom contype="0" conaffinity="1" rgba="0.25 0.27 0.3 1" />
    </default>
    <default class="goal">
      <geom type="capsule" size="0.003" contype="0" conaffinity="0" rgba="0.1 0.6 0.3 1" />
    </default>
    <default class="panda">
      <joint armature="0.1" damping="1" axis="0 0 1" range="-2.8973 2.8973" />
      <general dyntype="none" biastype="affine" ctrlrange="-2.8973 2.8973" forcerange="-87 87" />
      <default class="finger">
        <joint axis="0 1 0" type="slide" range="0 0.04" />
      </default>
    </default>
  </default>
  <statistic extent="1.2" center="0.33 0 0.3" />
  <visual>
    <headlight ambient="0.35 0.35 0.35" diffuse="0.3 0.3 0.3" specular="0.05 0.05 0.05" />
    <map znear="0.005" />
    <rgba haze="0.76 0.8 0.87 1" />
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" width="64" height="64" rgb1="0.45 0.65 0.95" rgb2="1 1 1" />
    <texture name="tiles" type="2d" builtin="checker" width="256" height="256" rgb1="1 1 1" rgb2="0.9 0.9 0.9" />
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true" specular="0" />
  </asset>
  <worldbody>
    <light pos="0 -0.4 2" dir="0.2 0.25 -1" directional="true" diffuse="0.55 0.55 0.55" />
    <geom name="table" type="plane" size="0 0 0.05" rgba="0.8 0.83 0.87 1" material="tiles" />
    <body name="link0" childclass="panda" gravcomp="1">
      <inertial mass="0.629769" pos="-0.041018 -0.00014 0.049974" fullinertia="0.00315 0.00388 0.004285 8.2904e-7 0.00015 8.2299e-6" />
      <geom class="shell" fromto="-0.07 0 0.03 0 0 0.04" size="0.07" />
      <geom class="band" fromto="0 0 0.02 0 0 0.14" size="0.062" />
      <body name="link1" pos="0 0 0.333" gravcomp="1">
        <inertial mass="4.970684" pos="0.003875 0.002081 -0.04762" fullinertia="0.70337 0.70661 0.0091170 -0.00013900 0.0067720 0.019169" />
        <geom class="shell" fromto="0 0 -0.16 0 0 -0.04" size="0.06" />
        <geom class="shell" fromto="0 -0.05 0 0 0.05 0" size="0.062" />
        <joint name="joint1" damping="40" actuatorgravcomp="true" actuatorfrcrange="-87 87" />
        <body name="link2" quat="1 -1 0 0" gravcomp="1">
          <inertial mass="0.646926" pos="-0.003141 -0.02872 0.003495" fullinertia="0.0079620 2.8110e-2 2.5995e-2 -3.925e-3 1.0254e-2 7.04e-4" />
          <geom class="shell" fromto="0 -0.04 0 0 -0.2 0" size="0.056" />
          <geom class="band" fromto="0 -0.19 0 0 -0.2 0" size="0.058" />
          <joint name="joint2" range="-1.7628 1.7628" damping="40" actuatorgravcomp="true" actuatorfrcrange="-87 87" />
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0" gravcomp="1">
            <joint name="joint3" damping="40" actuatorgravcomp="true" actuatorfrcrange="-87 87" />
            <geom class="shell" fromto="0 0 -0.1 0.0825 0 0" size="0.054" />
            <geom class="shell" fromto="0.0825 -0.045 0 0.0825 0.045 0" size="0.056" />
            <inertial mass="3.228604" pos="2.7518e-2 3.9252e-2 -6.6502e-2" fullinertia="3.7242e-2 3.6155e-2 1.083e-2 -4.761e-3 -1.1396e-2 -1.2805e-2" />
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0" gravcomp="1">
              <inertial mass="3.587895" pos="-5.317e-2 1.04419e-1 2.7454e-2" fullinertia="2.5853e-2 1.9552e-2 2.8323e-2 7.796e-3 -1.332e-3 8.641e-3" />
              <geom class="shell" fromto="0 0 0 -0.0825 0.11 0" size="0.052" />
              <geom class="band" fromto="-0.0825 0.12 0 -0.0825 0.13 0" size="0.054" />
              <joint name="joint4" range="-3.0718 -0.0698" damping="40" actuatorgravcomp="true" actuatorfrcrange="-87 87" />
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0" gravcomp="1">
                <inertial mass="1.225946" pos="-1.1953e-2 4.1065e-2 -3.8437e-2" fullinertia="3.5549e-2 2.9474e-2 8.627e-3 -2.117e-3 -4.037e-3 2.29e-4" />
                <geom class="shell" fromto="0 0 -0.26 0 0 -0.21" size="0.052" />
                <geom class="shell" fromto="0 0.015 -0.21 0 0.05 0" size="0.038" />
                <joint name="joint5" damping="2" actuatorgravcomp="true" actuatorfrcrange="-12 12" />
                <body name="link6" quat="1 1 0 0" gravcomp="1">
                  <inertial mass="1.666555" pos="6.0149e-2 -1.4117e-2 -1.0517e-2" fullinertia="1.964e-3 4.354e-3 5.433e-3 1.09e-4 -1.158e-3 3.41e-4" />
                  <geom class="shell" fromto="0 0 0 0.088 0 0" size="0.046" />
                  <geom class="shell" fromto="0.088 0.02 0 0.088 -0.05 0" size="0.045" />
                  <joint name="joint6" range="-0.0175 3.7525" damping="2" actuatorgravcomp="true" actuatorfrcrange="-12 12" />
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0" gravcomp="1">
                    <inertial mass="7.35522e-01" pos="1.0517e-2 -4.252e-3 6.1597e-2" fullinertia="1.2516e-2 1.0027e-2 4.815e-3 -4.28e-4 -1.196e-3 -7.41e-4" />
                    <geom class="band" fromto="0 0 0.055 0 0 0.105" size="0.046" />
                    <joint name="joint7" damping="2" actuatorgravcomp="true" actuatorfrcrange="-12 12" />
                    <body name="hand" pos="0 0 0.107" quat="0.9238795 0 0 -0.3826834" gravcomp="1">
                      <inertial mass="0.73" pos="-0.01 0 0.03" diaginertia="0.001 0.0025 0.0017" />
                      <geom name="hand" class="solid" type="capsule" size="0.04 0.06" quat="1 1 0 0" pos="0 0 0.03" rgba="0.96 0.96 0.97 1" />
                      <site name="gripper" pos="0 0 0.1" group="4" />
                      <body name="left_finger" pos="0 0 0.0584" gravcomp="1">
                        <inertial mass="0.015" pos="0 0 0" diaginertia="2.375e-6 2.375e-6 7.5e-7" />
                        <geom name="left_finger" class="solid" type="capsule" fromto="0 0.018 0.008 0 0.011 0.034" size="0.008" />
                        <geom name="left_finger_pad" class="solid" type="box" size="0.00875 0.0076 0.00825" pos="0 0.00758 0.04525" />
                        <joint name="finger_joint1" class="finger" damping="10" />
                      </body>
                      <body name="right_finger" pos="0 0 0.0584" quat="0 0 0 1" gravcomp="1">
                        <inertial mass="0.015" pos="0 0 0" diaginertia="2.375e-6 2.375e-6 7.5e-7" />
                        <geom name="right_finger" class="solid" type="capsule" fromto="0 0.018 0.008 0 0.011 0.034" size="0.008" />
                        <geom name="right_finger_pad" class="solid" type="box" size="0.00875 0.0076 0.00825" pos="0 0.00758 0.04525" />
                        <joint name="finger_joint2" class="finger" damping="10" />
                      </body>
                      <camera name="wrist" pos="0.07 0 0.03" xyaxes="0 1 0 0.9 0 0.44" fovy="70" />
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0.5 0 0.02">
      <freejoint name="cube" />
      <geom name="cube" type="box" size="0.02 0.02 0.02" rgba="0.85 0.25 0.2 1" />
    </body>
    <body name="goal" mocap="true" pos="0.5 0 0.2">
      <geom class="goal" fromto="-0.035 -0.035 -0.035 -0.035 -0.035 0.035" />
      <geom class="goal" fromto="-0.035 -0.035 -0.035 -0.035 0.035 -0.035" />
      <geom class="goal" fromto="-0.035 -0.035 -0.035 0.035 -0.035 -0.035" />
      <geom class="goal" fromto="-0.035 -0.035 0.035 -0.035 0.035 0.035" />
      <geom class="goal" fromto="-0.035 -0.035 0.035 0.035 -0.035 0.035" />
      <geom class="goal" fromto="-0.035 0.035 -0.035 -0.035 0.035 0.035" />
      <geom class="goal" fromto="-0.035 0.035 -0.035 0.035 0.035 -0.035" />
      <geom class="goal" fromto="-0.035 0.035 0.035 0.035 0.035 0.035" />
      <geom class="goal" fromto="0.035 -0.035 -0.035 0.035 -0.035 0.035" />
      <geom class="goal" fromto="0.035 -0.035 -0.035 0.035 0.035 -0.035" />
      <geom class="goal" fromto="0.035 -0.035 0.035 0.035 0.035 0.035" />
      <geom class="goal" fromto="0.035 0.035 -0.035 0.035 0.035 0.035" />
    </body>
  </worldbody>
  <equality>
    <joint joint1="finger_joint1" joint2="finger_joint2" solimp="0.95 0.99 0.001" solref="0.005 1" />
  </equality>
  <actuator>
    <position class="panda" name="actuator1" joint="joint1" kp="1000" kv="20" ctrlrange="-2.8973 2.8973" />
    <position class="panda" name="actuator2" joint="joint2" kp="1000" kv="20" ctrlrange="-1.7628 1.7628" />
    <position class="panda" name="actuator3" joint="joint3" kp="750" kv="4" ctrlrange="-2.8973 2.8973" />
    <position class="panda" name="actuator4" joint="joint4" kp="750" kv="4" ctrlrange="-3.0718 -0.0698" />
    <position class="panda" name="actuator5" joint="joint5" kp="300" kv="16" forcerange="-12 12" ctrlrange="-2.8973 2.8973" />
    <position class="panda" name="actuator6" joint="joint6" kp="300" kv="16" forcerange="-12 12" ctrlrange="-0.0175 3.7525" />
    <position class="panda" name="actuator7" joint="joint7" kp="300" kv="16" forcerange="-12 12" />
    <general class="panda" name="actuator8" joint="finger_joint1" ctrlrange="0 0.04" gainprm="350 0 0" biasprm="0 -350 -10" forcerange="-200 200" />
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0 -2 0 2 0.7854 0.04 0.04 0.5 0 0.02 1 0 0 0" ctrl="0 0 0 -2 0 2 0.7854 0.04" />
  </keyframe>
</mujoco>
