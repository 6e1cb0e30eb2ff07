"""Closed loops in simulation, without ROS: collecting demonstrations and scoring policies."""
