/// Why a policy cannot be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A part of the policy has no form in C.
    #[error("cannot export {0} to C")]
    Unsupported(String),
    /// Its state is too large for the 32-bit indices of the C code.
    #[error("the policy would need {bytes} bytes of RAM in C, but must need less than 2 GiB")]
    TooLarge {
        /// The size that its state would have.
        bytes: usize,
    },
    /// The policy acted on none of the observations that were tried for its self-test.
    #[error("cannot record a self-test: {0}")]
    SelfTest(#[from] tolman_policy::Error),
    /// The file could not be written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
}
