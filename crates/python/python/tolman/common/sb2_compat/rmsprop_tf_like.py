"""An optimizer to name in `policy_kwargs`."""


class RMSpropTFLike:
    """As `optimizer_class`, picks RMSprop as TensorFlow has it."""
