//! Which nodes a step means: by name, or by the role that they have at that moment.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, TextOr};
use crate::node::NodeName;
use crate::text::{closest, list};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "TextOr<Lookup>", into = "TextOr<Lookup>")]
pub enum Target {
    Node(NodeName),
    EtcdLeader,
    EtcdFollower,
    /// The node that a rollout is working on.
    Upgrading,
    /// Every node that has etcd.
    ControlPlanes,
    Workers,
    /// The harness itself, as a network peer.
    Observers,
    /// The node whose component holds this lease in kube-system.
    HolderOf(Name),
    /// The nodes that an earlier step, known by its `id`, acted on.
    OfStep(Name),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Lookup {
    HolderOf(Name),
    TargetOf(Name),
}

const ROLES: [(&str, Target); 7] = [
    ("etcd-leader", Target::EtcdLeader),
    ("etcd-follower", Target::EtcdFollower),
    ("upgrading", Target::Upgrading),
    ("control-planes", Target::ControlPlanes),
    ("members", Target::ControlPlanes),
    ("workers", Target::Workers),
    ("observers", Target::Observers),
];

impl Target {
    pub fn roles() -> [&'static str; 7] {
        ROLES.map(|(name, _)| name)
    }

    pub fn name(&self) -> Option<NodeName> {
        match self {
            Self::Node(node) => Some(*node),
            _ => None,
        }
    }
}

impl JsonSchema for Target {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Target".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let named = schemars::json_schema!({"type": "string", "examples": Self::roles()});
        schemars::json_schema!({"anyOf": [named, generator.subschema_for::<Lookup>()]})
    }
}

impl TryFrom<TextOr<Lookup>> for Target {
    type Error = String;

    fn try_from(written: TextOr<Lookup>) -> Result<Self, String> {
        let text = match written {
            TextOr::Map(Lookup::HolderOf(lease)) => return Ok(Self::HolderOf(lease)),
            TextOr::Map(Lookup::TargetOf(step)) => return Ok(Self::OfStep(step)),
            TextOr::Text(text) => text,
        };
        let role = ROLES.into_iter().find(|(name, _)| *name == text).map(|(_, role)| role);
        role.or_else(|| text.parse().ok().map(Self::Node)).ok_or_else(|| {
            let names = Self::roles();
            let help = closest(&text, &names).map_or_else(
                || format!("write a name like cp-1, {{holderOf: LEASE}}, {{targetOf: ID}}, or one of: {}", list(names)),
                |role| format!("did you mean `{role}`?"),
            );
            format!("`{text}` is neither a node nor a role\n{help}")
        })
    }
}

impl From<Target> for TextOr<Lookup> {
    fn from(target: Target) -> Self {
        match target {
            Target::HolderOf(lease) => Self::Map(Lookup::HolderOf(lease)),
            Target::OfStep(step) => Self::Map(Lookup::TargetOf(step)),
            other => Self::Text(other.to_string()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => node.fmt(f),
            Self::HolderOf(lease) => write!(f, "the holder of {lease}"),
            Self::OfStep(step) => write!(f, "the target of {step}"),
            role => f.write_str(ROLES.iter().find(|(_, known)| known == role).map_or("", |(name, _)| name)),
        }
    }
}
