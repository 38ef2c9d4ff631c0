use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{ACTION_MASK, Layout};
use tolman_store::{Format, Reader, Writer};

use crate::{
    Critic, CustomSpec, Error, Graph, Network, NetworkSpec, Op, Predictor, Result, format_1,
};

/// The format of policy files.
pub const POLICY_FORMAT: Format = Format::own("policy");

/// The format of checkpoints. Each begins with its policy, so it loads as one.
pub const CHECKPOINT_FORMAT: Format = Format::own("checkpoint");

/// Where a policy came from. Acting does not depend on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The algorithm that trained it.
    pub algo: String,
    /// The environment steps that it was trained for.
    pub steps: u64,
    /// Any other notes, by name.
    pub labels: BTreeMap<String, String>,
}

/// A trained policy: all that it takes to get from an observation to an action. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    origin: Arc<Origin>,
    preparer: Arc<Preparer>,
    network: Arc<Network>,
    critic: Option<Arc<Critic>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description<N = NetworkSpec> {
    origin: Origin,
    observations: Preparer,
    actions: Layout,
    network: N,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    critic: Option<Graph>,
}

impl Policy {
    /// Joins the preparation of observations to a network that reads them.
    pub fn new(origin: Origin, preparer: Preparer, network: Arc<Network>) -> Result<Self> {
        network.spec().graph.expect(preparer.layout(), 0)?;
        let given = preparer.mask_width();
        let needed = network.distribution().mask_width();
        if given != 0 && given != needed {
            return Err(Error::Setting(format!(
                "the observation's `{ACTION_MASK}` has {given} entries, but the action space {} needs \
                 {needed}: one for each choice, and two for each bit",
                network.distribution().layout().space()
            )));
        }
        Ok(Self { origin: Arc::new(origin), preparer: Arc::new(preparer), network, critic: None })
    }

    /// The same with a critic, so that it can be [asked](Predictor::assess) for values. Its files
    /// then hold that too.
    pub fn with_critic(self, critic: Critic) -> Result<Self> {
        let action_width = self.network.distribution().sample_width();
        critic.graph().expect(self.preparer.layout(), action_width)?;
        Ok(Self { critic: Some(Arc::new(critic)), ..self })
    }

    /// The same for observations that have been normalised already.
    #[must_use]
    pub fn without_normalizer(&self) -> Self {
        Self { preparer: Arc::new(self.preparer().clone().without_normalizer()), ..self.clone() }
    }

    /// Loads a policy file, or the policy in a checkpoint.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_whole(Reader::open(path)?, Self::read)
    }

    /// Like [`load`](Self::load), for a file that is already in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read_whole(Reader::from_bytes(bytes)?, Self::read)
    }

    /// The same by way of `V`, a tree that holds any value. A program is smaller if the file's
    /// decoder is compiled for that one type, and not for each type of a policy's description.
    pub fn from_bytes_through<V>(bytes: &[u8]) -> Result<Self>
    where
        V: DeserializeOwned,
        for<'a> &'a V: Deserializer<'a>,
    {
        Self::read_whole(Reader::from_bytes(bytes)?, |file| {
            let tree: V = file.value("policy")?;
            let damaged = |error| file.damaged(error);
            match file.version() {
                1 => Self::finish::<format_1::NetworkSpec>(
                    Description::deserialize(&tree).map_err(damaged)?,
                    file,
                ),
                _ => Self::finish::<NetworkSpec>(
                    Description::deserialize(&tree).map_err(damaged)?,
                    file,
                ),
            }
        })
    }

    fn read_whole(
        mut file: Reader<'_>,
        read: impl FnOnce(&mut Reader<'_>) -> Result<Self>,
    ) -> Result<Self> {
        file.check_format(&[POLICY_FORMAT, CHECKPOINT_FORMAT])?;
        let policy = read(&mut file)?;
        file.finish()?;
        Ok(policy)
    }

    /// Reads the sections that [`write`](Self::write) wrote.
    pub fn read(file: &mut Reader<'_>) -> Result<Self> {
        match file.version() {
            1 => Self::finish::<format_1::NetworkSpec>(file.value("policy")?, file),
            _ => Self::finish::<NetworkSpec>(file.value("policy")?, file),
        }
    }

    /// Reads the weights that follow a description.
    fn finish<N>(description: Description<N>, file: &mut Reader<'_>) -> Result<Self>
    where
        N: TryInto<NetworkSpec, Error: Into<Error>>,
    {
        let Description { origin, observations, actions, network, critic } = description;
        let weights = file.array("weights")?;
        let of_critic = critic.is_some().then(|| file.array("critic_weights")).transpose()?;
        (network.try_into().map_err(Into::into))
            .and_then(|network| Network::new(network, &actions, &weights))
            .and_then(|network| Self::new(origin, observations, Arc::new(network)))
            .and_then(|policy| match critic.zip(of_critic) {
                Some((graph, weights)) => policy.with_critic(Critic::new(graph, weights)?),
                None => Ok(policy),
            })
            .map_err(|error| file.damaged(error).into())
    }

    /// Writes a policy file, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(tolman_store::save(path, POLICY_FORMAT, |file| self.write(file))?)
    }

    /// Adds the policy's sections to a file.
    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        let description = Description {
            origin: self.origin().clone(),
            observations: self.preparer().clone(),
            actions: self.action_layout().clone(),
            network: self.network.spec().clone(),
            critic: self.critic().map(|critic| critic.graph().clone()),
        };
        file.value("policy", &description)?;
        file.array("weights", self.network.weights())?;
        self.critic.iter().try_for_each(|critic| file.array("critic_weights", critic.weights()))
    }

    /// The same with the code of the custom encoder that its file names, so that it can act.
    pub fn with_encoder(mut self, encoder: &CustomSpec) -> Result<Self> {
        Arc::make_mut(&mut self.network).set_encoder(encoder)?;
        if let Some(critic) = self.critic().filter(|critic| critic.graph().custom().is_some()) {
            let saved = critic.graph().custom().expect("it has one");
            let own = CustomSpec { code: encoder.code.clone(), ..saved.clone() };
            if own != *encoder {
                return Err(Error::Setting(
                    "the critic's custom encoder reads other fields".into(),
                ));
            }
            let graph = critic.graph().with_op(0, Op::Custom(own))?;
            self.critic = Some(Arc::new(Critic::new(graph, critic.weights().into())?));
        }
        Ok(self)
    }

    /// Acts in one environment, always with the most likely action.
    pub fn predictor(&self) -> Predictor {
        Predictor::deterministic(self, 1)
    }

    /// Where the policy came from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The layout of the observations that it takes.
    pub fn observation_layout(&self) -> &Layout {
        self.preparer.raw_layout()
    }

    /// The layout of the actions that it gives.
    pub fn action_layout(&self) -> &Layout {
        self.network.distribution().layout()
    }

    /// How it prepares observations.
    pub fn preparer(&self) -> &Preparer {
        &self.preparer
    }

    /// Its network.
    pub fn network(&self) -> &Arc<Network> {
        &self.network
    }

    /// Its critic, if it was given one.
    pub fn critic(&self) -> Option<&Critic> {
        self.critic.as_deref()
    }

    /// The SHA-256, in hexadecimal, of the network's weights as little-endian `f32`.
    pub fn weights_hash(&self) -> String {
        let mut hash = Sha256::new();
        self.network.weights().iter().for_each(|weight| hash.update(weight.to_le_bytes()));
        format!("{:x}", hash.finalize())
    }
}
