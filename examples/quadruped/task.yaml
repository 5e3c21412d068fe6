# How policy.onnx meets the robot, and what it is judged on. docs/tasks.md has every key.
# train.py was written for these terms, gains and rates, so a change to them is a different robot.

robot: robot.xml          # MJCF with a floor, relative to this file
timestep: 0.004           # seconds for each step of the physics
decimation: 5             # steps of the physics for each action, which makes 50 Hz
integrator: implicitfast

# In the policy's order, which is that of every list below.
joints: [FL_hip, FL_thigh, FL_knee, FR_hip, FR_thigh, FR_knee,
         RL_hip, RL_thigh, RL_knee, RR_hip, RR_thigh, RR_knee]
default_pose: [0, 0.75, -1.5, 0, 0.75, -1.5, 0, 0.75, -1.5, 0, 0.75, -1.5]

# A joint's torque is kp (target - angle) - kd speed, in N m, and its target is
# default_pose + scale * action.
kp: 30
kd: 0.6
torque_limit: 10
action: {scale: 0.25}

# The policy's 50 inputs, in order. Vectors are in the base's frame.
observation:
  terms:
  - {name: base_lin_vel}                       # 3
  - {name: base_ang_vel, scale: 0.25}          # 3
  - {name: gravity}                            # 3: which way is down
  - {name: command}                            # 3: vx, vy and the yaw rate
  - {name: joint_pos}                          # 12, less the default pose
  - {name: joint_vel, scale: 0.05}             # 12
  - {name: last_action}                        # 12
  - {name: clock, hz: 2.5, phases: [0, 0.25]}  # 2: the sine and cosine of the gait's phase

# The return is for following the commands, and is at most 15. A fall ends the episode.
episode:
  seconds: 10
  start_height: 0.27
  joint_noise: 0.05       # radians, at the start
  velocity_noise: 0.1     # m/s and rad/s, at the start
  commands:               # drawn evenly from these ranges, in m/s and rad/s
    vx: [-0.6, 1.0]
    vy: [-0.4, 0.4]
    yaw_rate: [-1, 1]
  command_every: 2.5
  push_speed: 0.5         # the most that a push adds to the base's speed, along x and along y
  push_every: 2
  fall_height: 0.12
  fall_tilt: 1.0          # radians
