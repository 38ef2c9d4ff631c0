"""The modules of `sb3_contrib.common.maskable`. Here any evaluation obeys a model's masks."""
