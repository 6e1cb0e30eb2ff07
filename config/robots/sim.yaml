# Two ViperX 300 followers in MuJoCo. A simulated operator plays the leaders.
driver: sim
rate_hz: 50
arms: [left, right]

# Radians and radians per second. The gripper runs from 0 (closed) to 1 (open).
joints:
  waist: {min: -3.14158, max: 3.14158, max_speed: 3.14}
  shoulder: {min: -1.85005, max: 1.25664, max_speed: 3.14}
  elbow: {min: -1.76278, max: 1.6057, max_speed: 3.14}
  forearm_roll: {min: -3.14158, max: 3.14158, max_speed: 3.14}
  wrist_angle: {min: -1.8675, max: 2.23402, max_speed: 3.14}
  wrist_rotate: {min: -3.14158, max: 3.14158, max_speed: 3.14}
  gripper: {min: 0, max: 1, max_speed: 3.14}

cameras:
  top: {height: 480, width: 640}
  angle: {height: 480, width: 640}
  left_wrist: {height: 480, width: 640}
  right_wrist: {height: 480, width: 640}
