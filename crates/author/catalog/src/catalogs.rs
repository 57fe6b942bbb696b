//! Matches what a package needs with what the user grants, and finds entries in the outcome.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use funi_host::engine::Image;
use funi_model::{CATALOGS_ANNOTATION, printable};
use funi_yaml::Node;

use crate::fetch::fetch;
use crate::index::Key;
use crate::trust::unpinned;
use crate::{
    Cache, Catalog, Digest, Entry, Grant, Reference, Summary, Trust, Version, builtin, range, reference,
    schema,
};

/// The annotation by which a Kptfile or a Function names the catalogs that it needs.
pub fn named_catalogs(resource: &Node) -> Option<&Node> {
    let annotation = resource.at(&["metadata", "annotations", CATALOGS_ANNOTATION])?;
    let may_name = matches!(resource.get("kind")?.as_str()?, "Kptfile" | "Function" | "FunctionRun");
    (may_name && !annotation.is_null()).then_some(annotation)
}

/// One version of a configuration function.
#[derive(Debug)]
pub struct Found {
    pub entry: Entry,
    pub version: Version,
}

/// So many catalogs that are not granted are downloaded for their digests, however many a package names.
const MOST_LOOKS: usize = 4;

type Opened = HashMap<Reference, Result<Arc<Catalog>, String>>;

/// The catalogs of one command. Each is opened when it is first wanted.
#[derive(Debug, Default)]
pub struct Catalogs {
    pub cache: Cache,
    flags: Vec<Reference>,
    standing: OnceLock<Result<Trust, String>>,
    opened: Mutex<Opened>,
    /// Those that the package names, in order.
    named: Mutex<Vec<Arc<Catalog>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Catalogs {
    /// `flags` are the values of `--trusted-catalog`.
    pub fn new(flags: &[String], cache: Cache) -> Result<Self> {
        let flags = flags.iter().map(|flag| {
            let reference = Reference::parse(flag, Path::new(""))?;
            if reference.pin.is_none() && !reference.is_local() {
                bail!(unpinned(&reference, "--trusted-catalog")?);
            }
            ensure!(
                reference.path().is_none_or(Path::exists),
                "there is no catalog at {}",
                reference.location
            );
            Ok(reference)
        });
        Ok(Self { cache, flags: flags.collect::<Result<_>>()?, ..Self::default() })
    }

    /// Opens the catalogs that an annotation in `folder` lists, or says how to grant them.
    pub fn need(&self, annotation: &Node, folder: &Path) -> Result<Vec<Arc<Catalog>>> {
        let text = annotation.as_str().with_context(|| {
            format!("`{CATALOGS_ANNOTATION}` must be text, with a reference on each line")
        })?;
        let references = reference::split(text);
        let opened = references.iter().map(|text| self.open(&Reference::parse(text, folder)?));
        let (catalogs, refusals): (Vec<_>, Vec<_>) = opened.partition(Result::is_ok);
        let refusals: Vec<_> =
            refusals.into_iter().filter_map(|it| Some(format!("{:#}", it.err()?))).collect();
        if !refusals.is_empty() {
            bail!(refusals.join("\n\n"));
        }
        let (catalogs, mut named): (Vec<_>, _) =
            (catalogs.into_iter().flatten().collect(), lock(&self.named));
        for catalog in &catalogs {
            if named.iter().all(|known| known.digest != catalog.digest) {
                named.push(Arc::clone(catalog));
            }
        }
        Ok(catalogs)
    }

    pub fn are_named(&self) -> bool {
        !lock(&self.named).is_empty()
    }

    /// The files whose change may change an answer: local catalogs, and standing trust if it was read.
    pub fn files(&self) -> Vec<PathBuf> {
        let opened = lock(&self.opened);
        let matters = |path: &PathBuf| path.exists() || opened.values().any(Result::is_err);
        let trust = self.standing.get().and_then(|_| Trust::path().ok()).filter(matters);
        opened.keys().filter_map(Reference::path).map(Path::to_owned).chain(trust).collect()
    }

    fn standing(&self) -> Result<&[Grant]> {
        let trust = self.standing.get_or_init(|| Trust::read().map_err(|error| format!("{error:#}")));
        Ok(&trust.as_ref().map_err(|error| anyhow!("{error}"))?.catalogs)
    }

    fn open(&self, wanted: &Reference) -> Result<Arc<Catalog>> {
        let mut opened = lock(&self.opened);
        let may_look = opened.values().filter(|it| it.is_err()).take(MOST_LOOKS).count() < MOST_LOOKS;
        // An error may quote a server that nobody trusts.
        let open =
            || self.granted(wanted, may_look).map(Arc::new).map_err(|it| printable(&format!("{it:#}")));
        opened.entry(wanted.clone()).or_insert_with(open).clone().map_err(|error| anyhow!(error))
    }

    fn granted(&self, wanted: &Reference, may_look: bool) -> Result<Catalog> {
        let agrees = |granted: Option<Digest>| wanted.pin.zip(granted).is_none_or(|(a, b)| a == b);
        if let Some(flag) =
            self.flags.iter().find(|flag| flag.location == wanted.location && agrees(flag.pin))
        {
            return self.cache.open(&flag.pinned(flag.pin.or(wanted.pin)));
        }
        // A digest is granted wherever its content comes from, so a mirror or a file can stand in.
        let mirrors = self.flags.iter().filter(|flag| wanted.pin.is_some() && agrees(flag.pin));
        if let Some(catalog) =
            mirrors.into_iter().find_map(|flag| self.cache.open(&flag.pinned(wanted.pin)).ok())
        {
            return Ok(catalog);
        }
        let is_pinned = |grant: &&Grant| wanted.pin == Some(grant.digest);
        let covers = |grant: &&Grant| grant.is_for(wanted) && (wanted.pin.is_none() || grant.key.is_some());
        let grants = self.standing()?;
        match grants.iter().find(is_pinned).or_else(|| grants.iter().find(covers)) {
            Some(grant) if wanted.pin.is_none_or(|pin| pin == grant.digest) => {
                grant.open(wanted.pin, &self.cache)
            }
            Some(grant) => grant.open(wanted.pin, &self.cache).map_err(|error| {
                anyhow!(
                    "{error:#}\nTo trust what the package pins, this once, add\n  --trusted-catalog {}",
                    wanted.quoted()
                )
            }),
            None => Err(refusal(wanted, may_look)),
        }
    }

    /// The first that `pick` takes, from `first`, the package's other catalogs, and the flags'. Standing trust is
    /// searched too unless `as_named` is set and the package says what it needs.
    fn find<T>(
        &self,
        first: &[Arc<Catalog>],
        as_named: bool,
        mut pick: impl FnMut(&Catalog) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let named = lock(&self.named).clone();
        let standing = std::iter::once_with(|| match self.standing() {
            _ if as_named && !named.is_empty() => Vec::new(),
            Ok(grants) => {
                grants.iter().map(|grant| Reference::parse(&grant.reference, Path::new("/"))).collect()
            }
            Err(error) => vec![Err(error)],
        });
        let standing = standing.flatten().map(|reference| {
            let reference = reference?;
            let mend = format!("`funi catalog untrust {}` drops this catalog.", reference.quoted());
            self.open(&reference).map_err(|error| anyhow!("{error}\n{mend}"))
        });
        let granted = self.flags.iter().map(|flag| self.open(flag)).chain(standing);
        let mut seen = HashSet::new();
        for catalog in first.iter().chain(&named).cloned().map(Ok).chain(granted) {
            let catalog = catalog?;
            if seen.insert(catalog.digest)
                && let Some(found) = pick(&catalog)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Every entry that is built in or trusted, each name once.
    pub fn summaries(&self) -> Result<Vec<Summary>> {
        let mut all: Vec<_> = builtin::entries().iter().map(Entry::summary).collect();
        self.find(&[], false, |catalog| {
            all.append(&mut catalog.summaries()?);
            Ok(None::<()>)
        })?;
        let mut names = HashSet::new();
        all.retain(|summary| names.insert(summary.name.clone()));
        Ok(all)
    }

    /// The entry `PUBLISHER/ENTRY`, in its newest release within `range`, and all releases beside it.
    pub fn entry(
        &self,
        first: &[Arc<Catalog>],
        name: &str,
        range: Option<&str>,
    ) -> Result<(Entry, Vec<String>)> {
        let (mut others, range) = (Vec::new(), range.filter(|range| *range != range::LATEST));
        let mut choose = |mut entries: Vec<Entry>| -> Result<_> {
            entries.retain(|entry| entry.id() == name);
            entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.precedence()));
            let releases: Vec<_> =
                entries.iter().filter(|it| it.is_template()).map(|it| it.release.clone()).collect();
            others.extend_from_slice(&releases);
            let chosen = range.map(|range| range::newest(range, releases.clone())).transpose()?;
            let is_chosen =
                |entry: &Entry| chosen.as_ref().is_none_or(|it| it.as_ref() == Some(&entry.release));
            Ok(entries.into_iter().find(is_chosen).map(|entry| (entry, releases)))
        };
        let found = if name.split('/').next() == Some(builtin::PUBLISHER) {
            choose(builtin::entries().to_vec())?
        } else {
            self.find(first, true, |catalog| choose(catalog.find(Key::Name(name))?))?
        };
        match (found, range) {
            (Some(found), _) => Ok(found),
            (None, Some(range)) if !others.is_empty() => bail!(
                "`{name}` has no release in `{range}`, only {}; `funi catalog update` looks for newer ones",
                others.join(", ")
            ),
            (None, _) => Err(self.missing(name, range)),
        }
    }

    fn missing(&self, name: &str, range: Option<&str>) -> anyhow::Error {
        let summaries = self.summaries().unwrap_or_default();
        let names = || summaries.iter().map(|summary| summary.name.as_str());
        let in_full = names().find(|known| known.rsplit('/').next() == Some(name));
        match (
            summaries.iter().find(|it| it.name == name),
            in_full.or_else(|| schema::closest(name, names())),
        ) {
            (Some(it), _) if it.kind != "template" && range.is_some() => {
                anyhow!("`{name}` is a configuration function, which has no releases")
            }
            (Some(_), _) => anyhow!(
                "`{name}` is in none of this package's catalogs; add its own to `{CATALOGS_ANNOTATION}`"
            ),
            (_, Some(close)) => anyhow!("no trusted catalog has `{name}`; did you mean `{close}`?"),
            _ => anyhow!("no trusted catalog has `{name}`; `funi catalog search` lists what they have"),
        }
    }

    fn version(
        &self,
        first: &[Arc<Catalog>],
        key: Key<'_>,
        is_wanted: impl Fn(&Entry, &Version) -> bool,
    ) -> Result<Option<Found>> {
        self.find(first, matches!(key, Key::Kind { .. }), |catalog| Ok(pick(catalog.find(key)?, &is_wanted)))
    }

    /// The function whose configuration has this group, version and kind. A built-in one comes first.
    pub fn function(&self, first: &[Arc<Catalog>], api_version: &str, kind: &str) -> Result<Option<Found>> {
        let is_wanted = |entry: &Entry, version: &Version| {
            entry.kind() == kind && entry.api_version(version) == api_version
        };
        if api_version.starts_with(builtin::GROUP)
            && let Some(found) = pick(builtin::entries().to_vec(), is_wanted)
        {
            return Ok(Some(found));
        }
        self.version(first, Key::Kind { api_version, kind }, is_wanted)
    }

    /// The function that runs as this image: by its digest if it has one, and otherwise by its tag.
    pub fn image(&self, first: &[Arc<Catalog>], image: &Image) -> Result<Option<Found>> {
        let digest =
            image.as_str().split_once('@').map(|(_, digest)| digest.parse::<Digest>()).transpose()?;
        self.version(first, Key::Image(image.repository()), |_, version| {
            let Some(container) = &version.runtime.container else { return false };
            container.image.parse::<Image>().is_ok_and(|listed| {
                let has_tag = listed.tag().unwrap_or("latest") == image.tag().unwrap_or("latest");
                listed.repository() == image.repository()
                    && digest.map_or(has_tag, |it| container.digest() == Some(it))
            })
        })
    }

    /// The tags that trusted catalogs list for a repository.
    pub fn tags(&self, repository: &str) -> Result<Vec<String>> {
        let mut tags = Vec::new();
        self.find(&[], false, |catalog| {
            let versions =
                catalog.find::<Entry>(Key::Image(repository))?.into_iter().flat_map(|it| it.versions);
            let images = versions.filter_map(|it| it.runtime.container?.image.parse::<Image>().ok());
            tags.extend(
                images.filter(|it| it.repository() == repository).filter_map(|it| Some(it.tag()?.to_owned())),
            );
            Ok(None::<()>)
        })?;
        Ok(tags)
    }

    /// The function whose executable this file is.
    pub fn program(&self, first: &[Arc<Catalog>], file: &Path) -> Result<Option<Found>> {
        let Ok(digest) = crate::fetch::read(file).map(Digest::of) else { return Ok(None) };
        self.version(first, Key::Program(digest), |_, version| {
            version.platform().is_some_and(|platform| platform.sha256.parse().ok() == Some(digest))
        })
    }
}

fn pick(entries: Vec<Entry>, is_wanted: impl Fn(&Entry, &Version) -> bool) -> Option<Found> {
    entries.into_iter().find_map(|entry| {
        let version = entry.versions.iter().find(|version| is_wanted(&entry, version))?.clone();
        Some(Found { entry, version })
    })
}

/// Names the grant to type. To learn its digest, an unpinned catalog is downloaded, but it is neither parsed nor kept.
fn refusal(wanted: &Reference, may_look: bool) -> anyhow::Error {
    let refusal = format!("this package needs the catalog {}, which you have not trusted", wanted.location);
    let pin = match wanted.pin {
        None if wanted.runs_a_program() || !may_look && !wanted.is_local() => {
            return anyhow!(
                "{refusal}\nTo fetch it, and see the digest to grant:\n  funi catalog trust {}",
                wanted.quoted()
            );
        }
        None if !wanted.is_local() => fetch(wanted, false).map(|fetched| Some(Digest::of(fetched.bytes))),
        pin => Ok(pin),
    };
    match pin.map(|pin| wanted.pinned(pin).quoted()) {
        Ok(grant) => anyhow!(
            "{refusal}\nTo trust it once, add\n  --trusted-catalog {grant}\nor from now on:\n  funi catalog trust {grant}"
        ),
        Err(error) => anyhow!("{refusal}\nA grant needs its digest, but funi {error:#}"),
    }
}
