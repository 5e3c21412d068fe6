robot: robot.xml
add_floor: true
timestep: 0.005
decimation: 4
integrator: implicitfast
joints: [left, right]
default_pose: [0.1, -0.1]
kp: [20, 15]
kd: 0.5
torque_limit: 1
action: {joints: [right], mode: position, scale: 0.5, clip: 2, target_clip: {low: -0.4, high: 0.3}}
imu_position: [0.1, 0, 0]
observation:
- input: body
  terms:
  - {name: base_lin_vel, clip: 0.05}
  - {name: base_ang_vel, scale: 0.25}
  - {name: gravity}
  - {name: last_action, history: {length: 2, order: newest_first, fill: zeros}}
- input: past
  terms:
  - {name: command, scale: [2, 2, 0.25]}
  - {name: joint_pos, joints: [left]}
  - {name: joint_vel, scale: 0.05}
  - {name: clock, hz: 1.25, phases: [0, 0.25], standing: [0, 0]}
  clip: 1.5
  history: {length: 2, layout: by_step, order: oldest_first, fill: first}
episode:
  seconds: 0.2
  start_height: 0.05
  joint_noise: 0.05
  velocity_noise: 0.1
  commands: {vx: [-1, 1], vy: 0, yaw_rate: [-1, 1]}
  command_every: 0.1
  push_speed: 0.2
  push_every: 0.08
  fall_height: 0.02
  fall_tilt: 1.0
  sensor_noise: {base_lin_vel: 0.1, base_ang_vel: 0.2, gravity: 0.05, joint_pos: 0.01, joint_vel: 1.5}
  friction: [0.5, 1.25]
  payload: [-1, 3]
