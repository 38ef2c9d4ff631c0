"""The modules of `sb3_contrib.common.recurrent`."""
