//! The components files of Cluster API's releases. The project publishes no checksums for them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use rollproof_core::version::Version;

use super::{Site, Sources};
use crate::image::cache::{cannot_write, part_of};
use crate::image::download::Downloader;

impl Sources {
    pub async fn cluster_api(&self, version: &Version, files: &[&str]) -> Result<PathBuf> {
        let name = format!("cluster-api-{version}");
        let _lock = self.cache.lock(&name).await?;
        let folder = self.cache.folder("releases")?.join(name);
        for file in files.iter().filter(|file| !folder.join(file).is_file()) {
            let url = self.sites.url(Site::ClusterApi, &format!("v{version}/{file}"));
            let text = Downloader::new(self.progress.clone()).text(&url).await.with_context(|| {
                format!(
                    "cannot get Cluster API {version}; set {} to a mirror, or give the provider as a folder",
                    Site::ClusterApi.variable()
                )
            })?;
            // A proxy's page must not stay in the cache.
            ensure!(
                text.contains("kind: Deployment"),
                "what came for {file} of Cluster API {version} is no components file"
            );
            let path = self.cache.folder(&folder)?.join(file);
            std::fs::write(part_of(&path), text)
                .and_then(|()| std::fs::rename(part_of(&path), &path))
                .with_context(|| cannot_write(&path))?;
        }
        Ok(folder)
    }
}
