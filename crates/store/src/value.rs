use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result};

/// Deep enough for any real value, and shallow enough that a crafted one cannot overflow the stack.
const MAX_DEPTH: usize = 128;

/// Encodes a value as MessagePack with named fields, so that later releases can add fields.
pub fn encode_value<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| Error::Value(error.to_string()))
}

/// Decodes what [`encode_value`] encoded.
pub fn decode_value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut deserializer).map_err(|error| Error::Value(error.to_string()))
}
