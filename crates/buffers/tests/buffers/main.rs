//! The buffers against worked cases and naive models.

mod rollout;
