# The right arm picks up a cube and hands it to the left arm.
name: transfer_cube
scene: transfer_cube
cameras: [top]
duration_s: 8
stages: [touched, lifted, reached, transferred]
# waist, shoulder, elbow, forearm_roll, wrist_angle, wrist_rotate, gripper
start_pose: [0, -0.96, 1.16, 0, -0.3, 0, 0.09985]
