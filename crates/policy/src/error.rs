/// The result of building, loading or using a policy.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a policy cannot be built, loaded or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description of the network, or a request to it, cannot work.
    #[error("{0}")]
    Setting(String),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
    /// An observation does not belong to the policy's space, or is not finite.
    #[error(transparent)]
    Space(#[from] tolman_spaces::Error),
    /// The action space cannot have the distribution asked for.
    #[error(transparent)]
    Distribution(#[from] tolman_distributions::Error),
    /// The policy was read from a file, which cannot hold the code of a program's own encoder.
    #[error(
        "the policy has the custom encoder {0:?}, and acts only in a program that has its code"
    )]
    CustomEncoder(String),
    /// Values were asked of a policy that has no critic.
    #[error("the policy has no critic: take it with one from a model or a checkpoint")]
    NoCritic,
    /// A weight is NaN or infinite.
    #[error("the policy's weights are not finite")]
    Weights,
    /// A loss or a gradient is NaN or infinite.
    #[error("the {0} is not finite")]
    NotFinite(&'static str),
    /// An action mask leaves no choice.
    #[error("the action mask of environment {row} allows nothing")]
    Mask {
        /// The row of the batch.
        row: usize,
    },
    /// The network's output is NaN or infinite.
    #[error("the policy's action for environment {row} is not finite")]
    Action {
        /// The row of the batch.
        row: usize,
    },
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
