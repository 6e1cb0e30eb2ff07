"""What a robot and a task are: joints, limits, cameras and durations, read from YAML."""
