use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The widths of hidden layers. In a run file, one list for both actor and critic, or a table such
/// as `{ shared = [128], pi = [64], vf = [64] }`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetArch {
    /// The first layers, which actor and critic share.
    pub shared: Vec<usize>,
    /// The actor's own layers.
    pub pi: Vec<usize>,
    /// The critic's own layers.
    pub vf: Vec<usize>,
}

impl NetArch {
    /// An actor and a critic with the same widths and no layer in common.
    pub fn separate(widths: &[usize]) -> Self {
        Self { shared: Vec::new(), pi: widths.to_vec(), vf: widths.to_vec() }
    }

    /// The actor's and the critic's widths, for an algorithm whose networks cannot share layers.
    pub(crate) fn unshared(&self) -> tolman_train::Result<(&[usize], &[usize])> {
        let allowed = "empty: only on-policy networks share layers";
        tolman_train::check::that(
            self.shared.is_empty(),
            "net_arch.shared",
            &self.shared,
            allowed,
        )?;
        Ok((&self.pi, &self.vf))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "NetArch", deny_unknown_fields)]
struct Table {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shared: Vec<usize>,
    pi: Vec<usize>,
    #[serde(alias = "qf")]
    vf: Vec<usize>,
}

impl Serialize for NetArch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.shared.is_empty() && self.pi == self.vf {
            return self.pi.serialize(serializer);
        }
        Table::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for NetArch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListOrTable)
    }
}

struct ListOrTable;

impl<'de> Visitor<'de> for ListOrTable {
    type Value = NetArch;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of widths, such as [64, 64], or { pi, vf }")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<NetArch, A::Error> {
        Ok(NetArch::separate(&Vec::deserialize(SeqAccessDeserializer::new(list))?))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<NetArch, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(table))
    }
}
