"""Training ACT on a folder of episodes."""
