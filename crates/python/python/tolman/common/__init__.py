"""The modules of `stable_baselines3.common`, under the same names."""
