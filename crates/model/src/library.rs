//! What Functions refer to by name: templates and components.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use crate::report::{Fault, Faults};
use crate::resource::{Kind, Resource};
use crate::source::Span;
use crate::template::params::Signature;
use crate::tree::Value;
use crate::workload::Id;

/// A body with the parameters that it declares.
pub(crate) struct Definition {
    pub name: Value,
    pub signature: Signature,
    pub body: Value,
    pub digest: String,
    /// Whether its own check found no error.
    pub is_sound: bool,
    pub is_used: Cell<bool>,
}

impl Definition {
    pub(crate) fn new(resource: &Resource, signature: Signature, body: Value) -> Self {
        let digest = format!("sha256:{}", digest(resource.spec.to_json()));
        Self {
            name: resource.name.clone(),
            signature,
            body,
            digest,
            is_sound: true,
            is_used: Cell::new(false),
        }
    }
}

#[derive(Default)]
pub(crate) struct Library {
    /// `None` for one that is too broken to use.
    definitions: IndexMap<(Kind, Id), Option<Definition>>,
    /// Text that could not be read, and so may define what seems to be missing.
    pub unread: Vec<Span>,
    unread_words: OnceCell<HashSet<String>>,
}

impl Library {
    pub(crate) fn insert(&mut self, resource: &Resource, definition: Option<Definition>) {
        self.definitions.insert((resource.kind, resource.id.clone()), definition);
    }

    pub(crate) fn contains(&self, kind: Kind, id: &Id) -> bool {
        self.definitions.contains_key(&(kind, id.clone()))
    }

    /// Marks the definition as used, if there is one.
    pub(crate) fn touch(&self, kind: Kind, id: &Id) -> Option<&Definition> {
        let definition = self.definitions.get(&(kind, id.clone()))?.as_ref()?;
        definition.is_used.set(true);
        Some(definition)
    }

    /// Counts a failure unless it returns a sound definition.
    pub(crate) fn find(
        &self,
        kind: Kind,
        name: &Value,
        namespace: &str,
        faults: &mut Faults,
    ) -> Option<&Definition> {
        let id = Id::new(name.text()?, namespace);
        let definition = self.touch(kind, &id);
        if !self.contains(kind, &id) && !self.may_be_unread(&id.name) {
            faults.add(self.not_found(kind, &id, name, faults.affords_search()));
        } else if definition.is_none_or(|definition| !definition.is_sound) {
            faults.fail();
        }
        definition
    }

    pub(crate) fn may_be_unread(&self, name: &str) -> bool {
        let is_separator = |character: char| !character.is_alphanumeric() && !"-_.".contains(character);
        let words = || {
            self.unread.iter().flat_map(|span| span.text().split(is_separator)).map(str::to_owned).collect()
        };
        self.unread_words.get_or_init(words).contains(name)
    }

    fn not_found(&self, kind: Kind, id: &Id, site: &Value, search: bool) -> Fault {
        let fault = Fault::error(site, format!("there is no {} named `{}`", kind.name(), id.name));
        let all = || self.definitions.keys().take(if search { usize::MAX } else { 0 });
        let neighbours = || all().filter(|other| other.0 == kind && other.1.namespace == id.namespace);
        match all().find(|other| other.1.name == id.name) {
            Some((other, _)) if *other != kind => fault.help(format!("`{}` is a {}", id.name, other.name())),
            Some((_, other)) => fault.help(format!(
                "there is one in namespace `{}`, but a reference stays in its own, `{}`",
                other.namespace, id.namespace
            )),
            None => {
                let names = || neighbours().map(|other| other.1.name.as_str());
                // The one that was meant is not unused as well.
                if let Some(meant) = crate::report::closest(&id.name, names()) {
                    self.touch(kind, &Id::new(meant, &id.namespace));
                }
                fault.suggest(&id.name, names())
            }
        }
    }

    pub(crate) fn report_unused(&self, faults: &mut Faults) {
        for ((kind, id), definition) in &self.definitions {
            if let Some(definition) = definition.as_ref().filter(|definition| !definition.is_used.get())
                && matches!(kind, Kind::Binding | Kind::PubSub | Kind::Trigger)
            {
                faults.add(Fault::warning(
                    &definition.name,
                    format!("no function uses {} `{}`", kind.name(), id.name),
                ));
            }
        }
    }
}

/// The SHA-256 of compact JSON with sorted keys.
pub(crate) fn digest(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}
