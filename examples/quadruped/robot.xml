<!-- A quadruped of 6 kg, made for rldb. No such robot has been built. x is forward and y is left. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>

  <default>
    <default class="robot">
      <!-- Each shape meets the floor and no other shape, which keeps the simulation quick. -->
      <geom contype="0" conaffinity="1" rgba="0.22 0.25 0.3 1"/>
      <joint axis="0 1 0" armature="0.004" damping="0.02"/>
      <default class="shell">
        <geom rgba="0.96 0.6 0.14 1"/>
      </default>
      <default class="motor">
        <geom type="capsule" size="0.036" mass="0.35"/>
      </default>
      <default class="hip">
        <joint axis="1 0 0" range="-0.8 0.8"/>
      </default>
      <default class="thigh">
        <joint range="-0.8 2.4"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.16" size="0.021" mass="0.22" rgba="0.96 0.6 0.14 1"/>
      </default>
      <default class="knee">
        <joint range="-2.6 -0.3"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.14" size="0.011" mass="0.06"/>
      </default>
      <default class="foot">
        <geom type="sphere" pos="0 0 -0.16" size="0.02" mass="0.02" rgba="0.1 0.11 0.13 1"/>
      </default>
    </default>
    <position kp="30" kv="0.6" forcerange="-10 10"/>
  </default>

  <worldbody>
    <light pos="0 0 3" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.1" contype="1" conaffinity="0" rgba="0.85 0.87 0.9 1"/>

    <body name="base" pos="0 0 0.35" childclass="robot">
      <freejoint/>
      <geom name="trunk" class="shell" type="box" pos="0 0 0.01" size="0.18 0.058 0.038" mass="2.4"/>
      <geom name="battery" type="box" pos="-0.04 0 0.06" size="0.09 0.042 0.013" mass="0.7"/>
      <geom name="head" class="shell" type="box" pos="0.205 0 0.06" size="0.045 0.045 0.032" mass="0.25"/>
      <geom name="visor" type="capsule" fromto="0.247 -0.026 0.066 0.247 0.026 0.066" size="0.015" mass="0.04"/>
      <geom name="aerial" type="capsule" fromto="-0.17 0 0.05 -0.22 0 0.13" size="0.006" mass="0.01"/>

      <body name="FL_hip" pos="0.15 0.05 0">
        <joint name="FL_hip" class="hip"/>
        <geom class="motor" fromto="0 0.005 0 0 0.035 0"/>
        <body name="FL_thigh" pos="0 0.05 0">
          <joint name="FL_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="FL_shin" pos="0 0 -0.16">
            <joint name="FL_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="FR_hip" pos="0.15 -0.05 0">
        <joint name="FR_hip" class="hip"/>
        <geom class="motor" fromto="0 -0.005 0 0 -0.035 0"/>
        <body name="FR_thigh" pos="0 -0.05 0">
          <joint name="FR_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="FR_shin" pos="0 0 -0.16">
            <joint name="FR_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RL_hip" pos="-0.15 0.05 0">
        <joint name="RL_hip" class="hip"/>
        <geom class="motor" fromto="0 0.005 0 0 0.035 0"/>
        <body name="RL_thigh" pos="0 0.05 0">
          <joint name="RL_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="RL_shin" pos="0 0 -0.16">
            <joint name="RL_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="RL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RR_hip" pos="-0.15 -0.05 0">
        <joint name="RR_hip" class="hip"/>
        <geom class="motor" fromto="0 -0.005 0 0 -0.035 0"/>
        <body name="RR_thigh" pos="0 -0.05 0">
          <joint name="RR_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="RR_shin" pos="0 0 -0.16">
            <joint name="RR_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="RR_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <!-- For train.py and MuJoCo's viewer. rldb drives the joints with the gains in task.yaml. -->
  <actuator>
    <position name="FL_hip" joint="FL_hip"/>
    <position name="FL_thigh" joint="FL_thigh"/>
    <position name="FL_knee" joint="FL_knee"/>
    <position name="FR_hip" joint="FR_hip"/>
    <position name="FR_thigh" joint="FR_thigh"/>
    <position name="FR_knee" joint="FR_knee"/>
    <position name="RL_hip" joint="RL_hip"/>
    <position name="RL_thigh" joint="RL_thigh"/>
    <position name="RL_knee" joint="RL_knee"/>
    <position name="RR_hip" joint="RR_hip"/>
    <position name="RR_thigh" joint="RR_thigh"/>
    <position name="RR_knee" joint="RR_knee"/>
  </actuator>
</mujoco>
