"""What Stable-Baselines3 keeps for scripts from its second version."""
