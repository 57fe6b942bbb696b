//! Checks that the images and downloads that entries name still exist and are unchanged.

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;

use super::manifest::Problem;
use super::{Listed, Registry};
use crate::entry::{Container, Platform};
use crate::fetch::oci::image_digest;
use crate::fetch::{block_on, web};
use crate::urls::is_url;

const CONCURRENT_CHECKS: usize = 8;

enum Artifact<'a> {
    Image(&'a str),
    Container(&'a Container),
    Download(&'a Platform),
}

impl Artifact<'_> {
    async fn check(&self) -> Result<()> {
        let find = async |image: &str| {
            image_digest(image).await.with_context(|| format!("cannot find the image {image}"))
        };
        match self {
            Self::Image(image) => find(image).await.map(drop),
            Self::Container(container) => {
                find(container.pinned()?.as_str()).await?;
                let now = find(&container.image).await?;
                ensure!(Some(now) == container.digest(), "the tag of {} has moved to {now}", container.image);
                Ok(())
            }
            Self::Download(platform) => {
                let bytes = web::download(&platform.uri.parse()?).await;
                let bytes = bytes.with_context(|| format!("cannot download {}", platform.uri))?;
                platform.verify(&bytes)?;
                platform.extract(bytes).map(drop)
            }
        }
    }
}

/// Lists an entry's artifacts, each with the maintainers who are responsible for it.
fn artifacts(Listed { entry, images, .. }: &Listed) -> Vec<(Artifact<'_>, &[String])> {
    let mut all: Vec<_> =
        images.iter().map(|image| (Artifact::Image(image), &entry.maintainers[..])).collect();
    for version in &entry.versions {
        let maintainers =
            if version.maintainers.is_empty() { &entry.maintainers } else { &version.maintainers };
        let platforms = version.runtime.exec.iter().flat_map(|exec| &exec.platforms);
        let downloads = platforms.filter(|platform| is_url(&platform.uri)).map(Artifact::Download);
        let own = version.runtime.container.iter().map(Artifact::Container).chain(downloads);
        all.extend(own.map(|artifact| (artifact, &maintainers[..])));
    }
    all
}

async fn check(listed: &Listed, artifact: Artifact<'_>, maintainers: &[String]) -> Option<Problem> {
    let error = artifact.check().await.err()?;
    let message = format!("{}: {error:#}; tell {}", listed.entry.full_id(), maintainers.join(", "));
    Some(Problem::error(&listed.place, message))
}

impl Registry {
    /// Checks the artifacts of every entry that has no errors.
    pub fn check_online(&self) -> Result<Vec<Problem>> {
        let mut checks = Vec::new();
        for listed in self.entries.iter().filter(|listed| listed.is_valid) {
            checks.extend(
                artifacts(listed)
                    .into_iter()
                    .map(|(artifact, maintainers)| check(listed, artifact, maintainers)),
            );
        }
        let found = futures_util::stream::iter(checks).buffered(CONCURRENT_CHECKS).collect::<Vec<_>>();
        block_on(async { Ok(found.await.into_iter().flatten().collect()) })
    }
}
