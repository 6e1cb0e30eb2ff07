"""The ROS 2 graph: its one description, its two starters, and a file for each node."""
