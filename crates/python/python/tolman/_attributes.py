"""The attributes of Stable-Baselines3's models that ours lack, or which a script must not set."""

NETWORKS = (
    "the networks are in Rust; shape them with policy_kwargs, and read and write their weights "
    "with the policy's `state_dict` and `load_state_dict`"
)
_LOOP = "collecting and updating are in Rust"
_ARGUMENT = "this algorithm has no such setting"

_REASONS = {
    "exploration_schedule": (
        "set exploration_initial_eps, exploration_final_eps and exploration_fraction"
    ),
    "delta_std_schedule": "set delta_std",
    "_stats_window_size": "set stats_window_size",
    "_logger _custom_logger": "use `set_logger`",
    "_vec_normalize_env": "use `set_env`",
    "ent_coef_optimizer ent_coef_tensor log_ent_coef": "set ent_coef",
    "policy_class actor actor_target critic critic_target q_net q_net_target quantile_net "
    "quantile_net_target n_quantiles weights n_params batch_norm_stats batch_norm_stats_target "
    "actor_batch_norm_stats actor_batch_norm_stats_target critic_batch_norm_stats "
    "critic_batch_norm_stats_target": NETWORKS,
    "rollout_buffer _last_obs _last_original_obs _last_episode_starts _last_lstm_states _n_calls "
    "_n_updates _episode_num _num_timesteps_at_start start_time": _LOOP,
    "action_noise use_sde sde_sample_freq policy_delay target_policy_noise target_noise_clip "
    "ent_coef vf_coef max_grad_norm pop_size curiosity": _ARGUMENT,
    "vtrace clip_rho_threshold clip_c_threshold": "IMPALA and APPO take V-trace's two thresholds",
}

#: What to do in place of setting each.
INSTEAD = {name: reason for names, reason in _REASONS.items() for name in names.split()}

#: The same for reading a policy's, where `NETWORKS` is not the answer.
INSTEAD_OF_POLICYS = {
    "optimizer": "learning is in Rust; set the model's learning_rate, or optimizer_kwargs in policy_kwargs",
    "log_std": "read `stds(obs)`, or `state_dict()['log_std']`",
    "action_dist": "use `get_distribution`",
}
