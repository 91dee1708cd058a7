//! A collection of the Kubernetes API: `configmaps`, or `apps/v1/deployments`.

use std::fmt;
use std::str::FromStr;

use super::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// With its version. `None` for the core group.
    group: Option<(String, String)>,
    plural: String,
}

impl Resource {
    pub fn core(plural: &str) -> Self {
        Self { group: None, plural: plural.to_owned() }
    }

    pub fn path(&self) -> String {
        format!("{}/{self}", if self.group.is_some() { "/apis" } else { "/api/v1" })
    }

    /// Where an apiserver keeps it in etcd.
    pub fn prefix(&self) -> String {
        let is_built_in = |group: &str| {
            let is_aside = [
                "apiextensions.k8s.io",
                "apiregistration.k8s.io",
                "gateway.networking.k8s.io",
                "snapshot.storage.k8s.io",
            ];
            (!group.contains('.') || group.ends_with(".k8s.io")) && !is_aside.contains(&group)
        };
        match (&self.group, self.plural.as_str()) {
            (Some((group, _)), plural) if !is_built_in(group) => format!("/registry/{group}/{plural}/"),
            (_, "services") => "/registry/services/specs/".into(),
            (_, "endpoints") => "/registry/services/endpoints/".into(),
            (_, "nodes") => "/registry/minions/".into(),
            (_, "replicationcontrollers") => "/registry/controllers/".into(),
            (_, "ingresses") => "/registry/ingress/".into(),
            (_, plural) => format!("/registry/{plural}/"),
        }
    }
}

impl FromStr for Resource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split('/').collect();
        let is_sound = parts.iter().all(|part| part.parse::<Name>().is_ok());
        match parts[..] {
            [plural] | ["v1", plural] if is_sound => Ok(Self::core(plural)),
            [group, version, plural] if is_sound => {
                Ok(Self { group: Some((group.into(), version.into())), plural: plural.into() })
            }
            _ => Err(format!("`{text}` is no resource\nwrite one like configmaps or apps/v1/deployments")),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.group.iter().try_for_each(|(group, version)| write!(f, "{group}/{version}/"))?;
        f.write_str(&self.plural)
    }
}

super::serde_as_text!(Resource);
