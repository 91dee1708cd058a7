//! Who sends a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, TextOr};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "TextOr<Fields>", into = "TextOr<Fields>")]
pub enum Identity {
    #[default]
    Admin,
    Anonymous,
    /// With a client certificate.
    User {
        name: String,
        group: Option<String>,
    },
    /// With a token. The account must exist.
    ServiceAccount {
        namespace: Name,
        name: Name,
    },
    /// With the token that the step of this id was granted.
    Token(Name),
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Fields {
    user: Option<String>,
    group: Option<String>,
    service_account: Option<String>,
    token: Option<Name>,
}

impl TryFrom<TextOr<Fields>> for Identity {
    type Error = String;

    fn try_from(written: TextOr<Fields>) -> Result<Self, String> {
        match written {
            TextOr::Text(name) if name == "admin" => Ok(Self::Admin),
            TextOr::Text(name) if name == "anonymous" => Ok(Self::Anonymous),
            TextOr::Text(name) => Ok(Self::User { name, group: None }),
            TextOr::Map(Fields { user: Some(name), group, service_account: None, token: None }) => Ok(Self::User { name, group }),
            TextOr::Map(Fields { user: None, group: None, service_account: None, token: Some(step) }) => Ok(Self::Token(step)),
            TextOr::Map(Fields { user: None, group: None, service_account: Some(account), token: None }) => {
                let (namespace, name) = account.split_once('/').unwrap_or(("default", &account));
                Ok(Self::ServiceAccount { namespace: namespace.parse()?, name: name.parse()? })
            }
            TextOr::Map(_) => {
                Err("this is no identity\nwrite {user: NAME, group: GROUP}, {serviceAccount: NAMESPACE/NAME} or {token: ID}".into())
            }
        }
    }
}

impl From<Identity> for TextOr<Fields> {
    fn from(identity: Identity) -> Self {
        match identity {
            Identity::Admin => Self::Text("admin".into()),
            Identity::Anonymous => Self::Text("anonymous".into()),
            Identity::User { name, group } => Self::Map(Fields { user: Some(name), group, ..Fields::default() }),
            Identity::Token(step) => Self::Map(Fields { token: Some(step), ..Fields::default() }),
            Identity::ServiceAccount { namespace, name } => {
                Self::Map(Fields { service_account: Some(format!("{namespace}/{name}")), ..Fields::default() })
            }
        }
    }
}
