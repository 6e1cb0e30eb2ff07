# The left arm picks up a socket, the right arm a peg, and they join them in the air.
name: insertion
scene: insertion
cameras: [top]
duration_s: 8
stages: [grasped, lifted, contact, inserted]
# waist, shoulder, elbow, forearm_roll, wrist_angle, wrist_rotate, gripper
start_pose: [0, -0.96, 1.16, 0, -0.3, 0, 0.09985]
