//! A copy of the objects of one kind in one namespace. It keeps only a view of each object.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;

/// The part of an object that the platform reads.
pub(crate) trait View: PartialEq + Sized {
    /// Returns `None` for an object that counts as absent.
    fn of(object: &DynamicObject) -> Option<Self>;
}

pub(crate) enum Update {
    Watched(Event<DynamicObject>),
    /// The reply to one of this process's writes, which is taken in before the watch shows the same change.
    Written(DynamicObject),
}

/// The name of an object whose view is new, different or gone, and the view that it had before.
pub(crate) type Changed<T> = (String, Option<T>);

pub(crate) struct Mirror<T> {
    objects: HashMap<String, (u64, T)>,
    /// The newest resource version that the watch has given.
    watched_version: u64,
    /// During a list, the objects that it has not named yet. Those that remain at its end have been deleted.
    unlisted: HashSet<String>,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self { objects: HashMap::new(), watched_version: 0, unlisted: HashSet::new() }
    }
}

impl<T: View> Mirror<T> {
    pub(crate) fn get(&self, name: &str) -> Option<&T> {
        self.objects.get(name).map(|(_, view)| view)
    }

    pub(crate) fn version(&self, name: &str) -> Option<u64> {
        self.objects.get(name).map(|(version, _)| *version)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.objects.iter().map(|(name, (_, view))| (name, view))
    }

    /// Returns the objects whose views have changed.
    pub(crate) fn update(&mut self, update: &Update) -> Vec<Changed<T>> {
        let (object, is_deleted) = match update {
            Update::Watched(Event::Init) => {
                self.watched_version = 0;
                self.unlisted = self.objects.keys().cloned().collect();
                return Vec::new();
            }
            Update::Watched(Event::InitDone) => {
                return std::mem::take(&mut self.unlisted)
                    .into_iter()
                    .filter_map(|name| self.set(name, 0, None))
                    .collect();
            }
            // A list is believed even if it is older, as it is after the cluster was restored from a backup.
            Update::Watched(Event::InitApply(object)) => {
                let (name, version) = identify(object);
                self.unlisted.remove(&name);
                self.watched_version = self.watched_version.max(version);
                return self.set(name, version, T::of(object)).into_iter().collect();
            }
            Update::Written(object) if identify(object).1 <= self.watched_version => return Vec::new(),
            Update::Written(object) => (object, false),
            Update::Watched(event @ (Event::Apply(object) | Event::Delete(object))) => {
                self.watched_version = identify(object).1;
                (object, matches!(event, Event::Delete(_)))
            }
        };
        let (name, version) = identify(object);
        if self.version(&name).is_some_and(|known| known > version) {
            return Vec::new();
        }
        self.set(name, version, T::of(object).filter(|_| !is_deleted)).into_iter().collect()
    }

    fn set(&mut self, name: String, version: u64, view: Option<T>) -> Option<Changed<T>> {
        let old = match view {
            Some(view) => self.objects.insert(name.clone(), (version, view)),
            None => self.objects.remove(&name),
        };
        let old = old.map(|(_, view)| view);
        (old.as_ref() != self.get(&name)).then_some((name, old))
    }
}

pub(crate) fn created(object: &DynamicObject) -> Timestamp {
    let second = object.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
    Timestamp::from_second(second).unwrap_or_default()
}

/// Returns the object's name and resource version. Within one kind, resource versions are numbers that grow.
fn identify(object: &DynamicObject) -> (String, u64) {
    let version = object.metadata.resource_version.as_ref().and_then(|version| version.parse().ok());
    (object.metadata.name.clone().unwrap_or_default(), version.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kind::Kind;

    impl View for u64 {
        fn of(object: &DynamicObject) -> Option<Self> {
            Some(identify(object).1)
        }
    }

    fn object(name: &str, version: u64) -> DynamicObject {
        let mut object = DynamicObject::new(name, &Kind::Pod.resource());
        object.metadata.resource_version = Some(version.to_string());
        object
    }

    #[test]
    fn a_late_event_does_not_undo_our_own_write() {
        let mut mirror = Mirror::<u64>::default();
        mirror.update(&Update::Written(object("a", 7)));
        assert_eq!(mirror.update(&Update::Watched(Event::Delete(object("a", 5)))), []);
        assert_eq!(mirror.get("a"), Some(&7));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_was_deleted() {
        let mut mirror = Mirror::<u64>::default();
        mirror.update(&Update::Watched(Event::Apply(object("a", 7))));
        mirror.update(&Update::Watched(Event::Delete(object("a", 8))));
        mirror.update(&Update::Written(object("a", 7)));
        assert_eq!(mirror.get("a"), None);
    }

    #[test]
    fn a_new_list_removes_what_went_while_the_watch_was_broken() {
        let mut mirror = Mirror::<u64>::default();
        for event in [Event::Apply(object("a", 1)), Event::Apply(object("b", 2)), Event::Init] {
            mirror.update(&Update::Watched(event));
        }
        assert_eq!(mirror.update(&Update::Watched(Event::InitApply(object("b", 2)))), []);
        assert_eq!(mirror.get("a"), Some(&1));
        assert_eq!(mirror.update(&Update::Watched(Event::InitDone)), [("a".into(), Some(1))]);
    }
}
