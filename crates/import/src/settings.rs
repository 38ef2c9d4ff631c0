//! A model's attributes as the content of a run file.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::algorithm::Family;
use crate::data::OBJECT;
use crate::error::{Error, Fault, Result};
use crate::model::Sb3Model;
use crate::numpy::{Array, number};
use crate::pickle::Object;
use crate::schedule::Line;

/// The attributes that are settings under the same name, of whichever algorithm has them.
const PARAMS: &str = "alive_bonus_offset batch_size buffer_size cg_damping cg_max_steps ent_coef \
    exploration_final_eps exploration_fraction exploration_initial_eps gae_lambda gamma \
    gradient_steps learning_starts line_search_max_iter line_search_shrinking_factor max_grad_norm \
    n_critic_updates n_delta n_epochs n_eval_episodes n_steps n_top normalize_advantage policy_delay \
    sde_sample_freq sub_sampling_factor target_entropy target_kl target_noise_clip \
    target_policy_noise target_update_interval tau top_quantiles_to_drop_per_net use_sde \
    use_sde_at_warmup vf_coef";
const SCHEDULES: [&str; 4] = ["learning_rate", "clip_range", "clip_range_vf", "delta_std"];
/// The same among `policy_kwargs`.
const POLICY: [&str; 5] = ["clip_mean", "full_std", "log_std_init", "ortho_init", "use_expln"];

/// What a model was set to, and how far it had come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The content of a run file. `params` and `policy` may have keys that the algorithm lacks,
    /// as SB3's base classes have them too, and any value may be null.
    pub run: Value,
    /// For each schedule that could not be read, a sentence on what takes its place.
    pub unread: BTreeMap<String, String>,
    /// The steps, episodes and updates so far.
    pub counts: [u64; 3],
    /// How often a policy of action values explores.
    pub epsilon: f32,
}

impl Sb3Model {
    /// Its settings, unless Tolman could not learn as it did.
    pub fn settings(&self) -> Result<Settings, Error> {
        self.read_settings().map_err(|fault| fault.of_file(&self.path))
    }

    /// The part of a run file's content that shapes its networks.
    pub fn design(&self) -> Result<Value, Error> {
        let run = self.policy_table().map(|policy| json!({ "policy": policy, "params": { "use_sde": self.options.sde.is_some() } }));
        run.map_err(|fault| fault.of_file(&self.path))
    }

    fn policy_table(&self) -> Result<Value> {
        let options = &self.options;
        let mut table = self.sizes();
        for key in POLICY {
            table[key] = options.arguments.value(key)?;
        }
        table["activation"] = json!(options.activation);
        table["normalize_images"] = json!(options.scale_images);
        table["squash_output"] =
            json!(options.squash && (options.sde.is_some() || self.kind.family == Family::Search));
        Ok(table)
    }

    fn read_settings(&self) -> Result<Settings> {
        let data = &self.data;
        let family = self.kind.family;
        if matches!(family, Family::Sac | Family::Td3)
            && self.has("critic.features_extractor.")
            && !self.has_second_extractor()
        {
            return Err(Fault::Unsupported(
                "a feature extractor that actor and critic share off-policy, to learn on".into(),
            ));
        }
        let mut params = json!({ "stats_window_size": data.value("_stats_window_size")? });
        for key in PARAMS.split_whitespace() {
            params[key] = data.value(key)?;
        }
        let n_envs = data.number("n_envs")?.unwrap_or(1.0);
        if self.kind.algo == "ddpg" {
            // It is clipped to nothing.
            params["target_policy_noise"] = json!(0.0);
        }
        if family.actor() == "q_net" && self.version.starts_with("1.") {
            // Those versions kept it in steps of the whole vector.
            params["target_update_interval"] =
                json!(data.number("target_update_interval")?.map(|calls| calls * n_envs));
        }
        if data.is_pickled("train_freq") {
            params["train_freq"] = data.unpickle("train_freq", train_freq)?;
        }
        if data.has("action_noise") {
            params["action_noise"] = data.unpickle("action_noise", action_noise)?;
        }
        let mut unread = BTreeMap::new();
        for key in SCHEDULES.into_iter().filter(|key| data.has(key)) {
            params[key] = self.schedule(key, &mut unread)?;
        }
        let mut policy = self.policy_table()?;
        (policy["optimizer_class"], policy["optimizer_kwargs"]) = self.optimizer()?;

        let count = |key| Ok(data.number(key)?.unwrap_or(0.0) as u64);
        let run = json!({
            "algo": self.kind.algo,
            "steps": count("_total_timesteps").map(|steps| (steps > 0).then_some(steps))?,
            "seed": data.value("seed")?,
            "n_envs": n_envs,
            "params": params,
            "policy": policy,
            "replay": self.replay()?,
        });
        // On-policy, SB3 counts epochs and not minibatches.
        let updates = if family == Family::OnPolicy { 0 } else { count("_n_updates")? };
        let counts = [count("num_timesteps")?, count("_episode_num")?, updates];
        Ok(Settings { run, unread, counts, epsilon: self.options.epsilon })
    }

    fn schedule(&self, key: &str, unread: &mut BTreeMap<String, String>) -> Result<Value> {
        if !self.data.is_pickled(key) {
            return self.data.value(key);
        }
        let of_first = self.optimizers()?.first().and_then(|first| first.group["lr"].as_f64());
        let latest = of_first.filter(|_| key == "learning_rate");
        let remaining = self.data.number("_current_progress_remaining")?.unwrap_or(1.0);
        let line = self.data.unpickle(key, |schedule| Ok(Line::read(schedule))).ok().flatten();
        if let Some(line) =
            line.filter(|line| latest.is_none_or(|rate| line.gives(rate, remaining)))
        {
            return Ok(line.to_value());
        }
        // A schedule that has run down would let nothing be learned.
        let latest = latest.filter(|&rate| rate > 0.0);
        let instead = latest.map_or("its default".into(), |rate| format!("its last value, {rate}"));
        unread.insert(
            key.into(),
            format!(
                "{key} was a function of the script's own, which is not run, so it has {instead}"
            ),
        );
        Ok(json!(latest))
    }

    /// The class and the constants.
    fn optimizer(&self) -> Result<(Value, Value)> {
        let Some(first) = self.optimizers()?.first() else { return Ok(Default::default()) };
        let class = self.options.arguments.name("optimizer_class");
        let (name, decay) = match class.as_deref().unwrap_or("torch.optim.adam.Adam") {
            "torch.optim.adam.Adam" if first.group["decoupled_weight_decay"] != true => {
                ("adam", "betas")
            }
            "torch.optim.adam.Adam" | "torch.optim.adamw.AdamW" => ("adamw", "betas"),
            "torch.optim.rmsprop.RMSprop" => ("rmsprop", "alpha"),
            "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike" => {
                ("rmsprop-tf-like", "alpha")
            }
            other => {
                return Err(Fault::Unsupported(format!("the optimizer `{other}`, to learn on")));
            }
        };
        let group = &first.group;
        let is_on = |key: &&str| {
            group[key] == true || group[key].as_f64().is_some_and(|value| value != 0.0)
        };
        if let Some(key) = ["amsgrad", "centered", "maximize", "momentum"].into_iter().find(is_on) {
            return Err(Fault::Unsupported(format!("an optimizer with `{key}`, to learn on")));
        }
        Ok((
            json!(name),
            json!({ "eps": group["eps"], "weight_decay": group["weight_decay"], decay: group[decay] }),
        ))
    }

    fn replay(&self) -> Result<Value> {
        let class = self.data.value("replay_buffer_class")?;
        match class[OBJECT].as_str() {
            None => Ok(Value::Null),
            Some(name) if name.starts_with("stable_baselines3.common.buffers.") => Ok(Value::Null),
            Some("stable_baselines3.her.her_replay_buffer.HerReplayBuffer") => {
                let arguments = self.data.dict("replay_buffer_kwargs")?;
                let mut strategy = arguments.value("goal_selection_strategy")?;
                if strategy.is_object() {
                    strategy = self.data.unpickle("replay_buffer_kwargs", |all| {
                        let index = number(all.get("goal_selection_strategy")?.call()?.1.item(0)?)?;
                        Ok(json!(["future", "final", "episode"].get(index as usize)))
                    })?;
                }
                let n_sampled_goal = arguments.value("n_sampled_goal")?;
                Ok(
                    json!({ "kind": "hindsight", "goal_selection_strategy": strategy, "n_sampled_goal": n_sampled_goal }),
                )
            }
            Some(name) => {
                Err(Fault::Unsupported(format!("the replay buffer `{name}`, to learn on")))
            }
        }
    }
}

fn train_freq(object: Object<'_>) -> Result<Value> {
    let (_, fields) = object.call()?;
    let unit = fields.item(1)?.call()?.1;
    // Some versions of Python pickle a member of an enum by its name.
    let unit = unit.item(0).and_then(Object::text).or_else(|_| unit.item(1)?.text())?;
    Ok(json!([number(fields.item(0)?)? as u64, unit.to_lowercase()]))
}

fn action_noise(object: Object<'_>) -> Result<Value> {
    let noise = object.attribute("_base_noise").unwrap_or(object);
    let numbers = |name| {
        let given = noise.attribute(name)?;
        match Array::read(given).map(|array| array.values) {
            Ok(values) if values.len() > 1 => Ok(json!(values)),
            Ok(values) => Ok(json!(values.first())),
            Err(_) => crate::data::plain(given),
        }
    };
    let (mean, sigma) = (numbers("_mu"), numbers("_sigma"));
    match noise.call()?.0.name().as_str() {
        "stable_baselines3.common.noise.NormalActionNoise" => {
            Ok(json!({ "kind": "normal", "mean": mean?, "sigma": sigma? }))
        }
        "stable_baselines3.common.noise.OrnsteinUhlenbeckActionNoise" => Ok(json!({
            "kind": "ornstein-uhlenbeck", "mean": mean?, "sigma": sigma?, "theta": numbers("_theta")?, "dt": numbers("_dt")?,
        })),
        other => Err(Fault::Unsupported(format!("the action noise `{other}`, to learn on"))),
    }
}
