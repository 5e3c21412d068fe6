<!-- A box that lies on the floor and waves two arms. It cannot walk, and nothing but a push tips it. -->
<mujoco model="box">
  <compiler angle="radian"/>
  <worldbody>
    <body name="base" pos="0 0 0.05">
      <freejoint/>
      <geom type="box" size="0.2 0.2 0.05" mass="5" friction="0.5"/>
      <body pos="0 0.1 0.1">
        <joint name="left" axis="0 1 0" armature="0.01"/>
        <geom type="capsule" size="0.01" fromto="0 0 0 0 0 0.1" mass="0.1"/>
      </body>
      <body pos="0 -0.1 0.1">
        <joint name="right" axis="0 1 0" armature="0.01"/>
        <geom type="capsule" size="0.01" fromto="0 0 0 0 0 0.1" mass="0.1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="left servo" joint="left" kp="20" kv="0.5"/>
    <position name="right servo" joint="right" kp="20" kv="0.5"/>
    <motor name="right motor" joint="right"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0.05 1 0 0 0 0 0" ctrl="0 0 0"/>
  </keyframe>
</mujoco>
