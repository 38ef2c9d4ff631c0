//! A burn module from outside as an algorithm's encoder.

use serde::{Deserialize, Serialize};
use tolman_algos::{CustomEncoder, Fields, Ppo, WithEncoder, attach_encoder};
use tolman_env::Batch;
use tolman_nn::burn::nn::{Linear, LinearConfig};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_policy::Policy;
use tolman_spaces::Leaf;
use tolman_train::{Algorithm, Result, Settings, Trainer};

use crate::networks::Aim;
use crate::resuming::assert_resumes_exactly;
use crate::{copies, learn, ppo, sac, start};

/// One layer on the sums of a picture's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowSums {
    key: String,
    features: usize,
}

impl CustomEncoder for RowSums {
    const NAME: &'static str = "row sums";
    type Module = Linear;

    fn init(&self, fields: &[&Leaf], device: &Device) -> Linear {
        LinearConfig::new(fields[0].shape[0] * fields[0].shape[1], self.features).init(device)
    }

    fn forward(&self, module: &Linear, fields: &Fields<'_>) -> Result<Tensor<2>> {
        Ok(module.forward(fields.image(&self.key)?.mean_dim(3).flatten(1, 3)).tanh())
    }
}

pub fn with_row_sums<A>(algorithm: A) -> WithEncoder<A, RowSums> {
    WithEncoder { algorithm, encoder: RowSums { key: "picture".into(), features: 6 } }
}

fn assert_learns_and_resumes(algorithm: impl Algorithm, steps: u64) {
    let algorithm = with_row_sums(algorithm);
    let mut trainer = start(&algorithm, copies(Aim::default(), 4), steps);
    let first = trainer.agent_mut().weights().unwrap();
    let mut trainer = learn(trainer);
    let name = "actor.encoder.custom";
    assert_eq!(first[name].len(), 8 * 6 + 6);
    assert_ne!(first[name], trainer.agent_mut().weights().unwrap()[name]);

    let mut obs = Batch::new(trainer.agent().observation_layout(), 1);
    for (half, aim) in [(0..32, -0.5), (32..64, 0.5)] {
        obs.planes_mut().bytes.fill(0);
        obs.planes_mut().bytes[half].fill(255);
        let action = trainer.policy().predictor().predict(obs.row(0)).unwrap().floats().unwrap()[0];
        assert!((action - aim).abs() < 0.25, "{action} for {aim}");
    }
    assert_resumes_exactly(&algorithm, || copies(Aim::default(), 3), false);
}

#[test]
fn a_custom_encoder_learns_and_resumes_exactly() {
    assert_learns_and_resumes(ppo(), 12_000);
    assert_learns_and_resumes(sac(), 6000);
}

#[test]
fn its_files_say_that_they_need_its_code() {
    let (algorithm, file) = (with_row_sums(ppo()), tempfile::NamedTempFile::new().unwrap());
    let mut trainer = learn(start(&algorithm, copies(Aim::default(), 4), 100));
    trainer.save(file.path()).unwrap();
    let error = Trainer::load::<Ppo>(file.path(), copies(Aim::default(), 4)).unwrap_err();
    assert!(error.to_string().contains(r#"custom encoder "row sums""#), "{error}");

    let (bare, obs) = (Policy::load(file.path()).unwrap(), trainer.latest_step().obs.row(0));
    let act =
        |policy: &Policy| policy.predictor().predict(obs).map(|action| action.floats().unwrap()[0]);
    assert!(act(&bare).unwrap_err().to_string().contains(r#"custom encoder "row sums""#));
    let whole = attach_encoder(bare.clone(), &algorithm.encoder).unwrap();
    assert_eq!(act(&whole).unwrap(), act(&trainer.policy()).unwrap());
    assert!(attach_encoder(bare, &RowSums { features: 7, ..algorithm.encoder }).is_err());
}

#[test]
fn it_cannot_read_a_key_that_is_missing_or_the_critics() {
    let mut algorithm = with_row_sums(ppo());
    algorithm.algorithm.policy.critic_only_keys = vec!["secret".into()];
    algorithm.encoder.key = "secret".into();
    let error = Trainer::new(&algorithm, copies(Aim::default(), 1), &Settings::new(1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"the encoder reads the field "secret", but has only ["picture"]"#
    );
}
