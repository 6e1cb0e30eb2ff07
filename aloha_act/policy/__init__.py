"""The ACT network, its checkpoints, and running one."""
