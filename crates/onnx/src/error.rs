/// Why a policy cannot be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model is past the limit of protocol buffers, so no runtime could read it.
    #[error("the ONNX model would take {bytes} bytes, but must be smaller than 2 GiB")]
    TooLarge {
        /// The size that it would have.
        bytes: usize,
    },
    /// A part of the policy has no form in ONNX.
    #[error("cannot export {0} to ONNX")]
    Unsupported(String),
    /// No [`Output`](crate::Output) has this name. The second text lists those that there are.
    #[error("there is no output {0:?}; the optional ones are {1}")]
    UnknownOutput(String, String),
    /// The file could not be written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
}
