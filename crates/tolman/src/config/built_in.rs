//! The table of built-in algorithms. To add one, add its row.

use tolman_algos as algos;
use tolman_train::Schedule;

use super::Registered;
use super::any_algorithm::AnyAlgorithm;

/// A name that `algo` can take.
pub(super) struct Named {
    pub name: &'static str,
    pub defaults: fn() -> Algo,
    /// TOML with a table for each environment. A later text's replaces an earlier one's.
    pub presets: &'static [&'static str],
}

/// Each row has a type of `tolman_algos` and its fields that are schedules. Each of its names then
/// has the constructor of its defaults and the files of its presets.
macro_rules! built_in {
    ($(
        $type:ident [$($($field:ident).+),*] {
            $($name:literal: $defaults:ident $(, $presets:literal)*;)+
        }
    )*) => {
        /// An algorithm with its settings: a built-in one, or one that the program has registered.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Algo {
            $(
                /// In a run file:
                $(#[doc = concat!("- `", $name, "`")])+
                $type(algos::$type),
            )*
            /// One that was given to [`register_algorithm`](crate::register_algorithm).
            Registered(Registered),
        }

        pub(super) const NAMED: &[Named] = &[$($(Named {
            name: $name,
            defaults: || Algo::$type(algos::$type::$defaults()),
            presets: &[$(include_str!(concat!("../../presets/", $presets))),*],
        },)+)*];

        impl Algo {
            pub(super) fn settings(&self) -> &dyn AnyAlgorithm {
                match self {
                    $(Self::$type(settings) => settings,)*
                    Self::Registered(Registered(settings)) => &**settings,
                }
            }

            pub(super) fn settings_mut(&mut self) -> &mut dyn AnyAlgorithm {
                match self {
                    $(Self::$type(settings) => settings,)*
                    Self::Registered(Registered(settings)) => &mut **settings,
                }
            }

            /// A built-in algorithm's schedule, by its key within its table of a run file, such as
            /// `learning_rate` or `beta`. There is none for a setting that is turned off.
            pub fn schedule_mut(&mut self, key: &str) -> Option<&mut Schedule> {
                match self {
                    $(Self::$type(_settings) => {
                        $(if [$(stringify!($field)),+].ends_with(&[key]) {
                            return (&mut _settings$(.$field)+).into();
                        })*
                        None
                    })*
                    Self::Registered(_) => None,
                }
            }
        }
    };
}

built_in! {
    Ppo [learning_rate, clip_range, clip_range_vf] {
        "ppo": default, "ppo.toml";
        "ppo-lstm": recurrent, "ppo-lstm.toml";
        "te-ppo": task_embedded, "te-ppo.toml";
        "appo": appo, "appo.toml";
    }
    A2c [learning_rate] {
        "a2c": default, "a2c.toml";
        "impala": impala, "impala.toml";
    }
    Trpo [learning_rate] {
        "trpo": default, "trpo.toml";
        "npg": npg, "trpo.toml";
    }
    Reps [learning_rate] {
        "reps": default, "reps.toml";
    }
    Dqn [learning_rate, replay.beta] {
        "dqn": default, "dqn.toml";
        "qrdqn": qrdqn, "qrdqn.toml";
        "iqn": iqn, "iqn.toml";
        "rainbow": rainbow, "rainbow.toml";
    }
    Pqn [learning_rate] {
        "pqn": default, "pqn.toml";
    }
    Acer [learning_rate] {
        "acer": default, "acer.toml";
    }
    Td3 [learning_rate, critic_learning_rate, replay.beta] {
        "ddpg": ddpg, "td3.toml";
        "td3": default, "td3.toml";
    }
    Sac [learning_rate, critic_learning_rate, replay.beta] {
        "sac": default, "sac.toml", "sac-discrete.toml";
        "tqc": tqc, "sac.toml", "tqc.toml";
        "crossq": crossq;
        "droq": droq;
    }
    Cem [extra_std] {
        "cem": default, "cem.toml";
    }
    CmaEs [] {
        "cma-es": default, "cma-es.toml";
    }
    Ars [learning_rate, delta_std] {
        "ars": default, "ars.toml";
    }
    Maml [learning_rate] {
        "maml": default, "maml.toml";
    }
    Pearl [learning_rate] {
        "pearl": default, "pearl.toml";
    }
    Bc [learning_rate] {
        "bc": default;
    }
    Td3Bc [learning_rate, critic_learning_rate] {
        "td3-bc": default;
    }
    Iql [learning_rate, critic_learning_rate] {
        "iql": default;
    }
    Cql [learning_rate, critic_learning_rate] {
        "cql": default;
    }
}
