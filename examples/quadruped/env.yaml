# The same policy as Isaac Lab would describe it, for trying `rldb task`. A real params/env.yaml has
# hundreds of lines more, which are passed over.
sim: {dt: 0.004}
decimation: 5
scene:
  robot:
    init_state:
      joint_pos: {.*_hip: 0.0, .*_thigh: 0.75, .*_knee: -1.5}
    actuators:
      legs:
        class_type: isaaclab.actuators.actuator_pd:ImplicitActuator
        joint_names_expr: [.*]
        effort_limit_sim: 10.0
        stiffness: 30.0
        damping: 0.6
actions:
  joint_pos:
    class_type: isaaclab.envs.mdp.actions.joint_actions:JointPositionAction
    joint_names: &leg_by_leg [FL_.*, FR_.*, RL_.*, RR_.*]
    preserve_order: true
    scale: 0.25
    use_default_offset: true
observations:
  policy:
    base_lin_vel:
      func: isaaclab.envs.mdp.observations:base_lin_vel
    base_ang_vel:
      func: isaaclab.envs.mdp.observations:base_ang_vel
      scale: 0.25
    projected_gravity:
      func: isaaclab.envs.mdp.observations:projected_gravity
    velocity_commands:
      func: isaaclab.envs.mdp.observations:generated_commands
      params: {command_name: base_velocity}
    joint_pos:
      func: isaaclab.envs.mdp.observations:joint_pos_rel
      params: {asset_cfg: {joint_names: *leg_by_leg, preserve_order: true}}
    joint_vel:
      func: isaaclab.envs.mdp.observations:joint_vel_rel
      params: {asset_cfg: {joint_names: *leg_by_leg, preserve_order: true}}
      scale: 0.05
    actions:
      func: isaaclab.envs.mdp.observations:last_action
    gait_phase:
      func: quadruped.mdp:gait_phase
      params: {period: 0.4}
commands:
  base_velocity:
    ranges: {lin_vel_x: [-0.6, 1.0], lin_vel_y: [-0.4, 0.4], ang_vel_z: [-1.0, 1.0]}
