//! The `set-image` function, which changes the name, tag or digest of container images.

use anyhow::{Result, ensure};

use crate::builtins::Call;
use crate::builtins::config::{only_keys, text};
use crate::builtins::field_spec::FieldSpec;
use crate::builtins::fields::with_value;

const SETTINGS: [&str; 5] = ["name", "newName", "newTag", "digest", "tagSuffix"];

/// Splits an image reference into its name, tag and digest.
fn split(image: &str) -> [&str; 3] {
    let (named, digest) = image.split_once('@').unwrap_or((image, ""));
    let (name, tag) = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, ""));
    [name, tag, digest]
}

pub(crate) fn run(call: &mut Call<'_>) -> Result<()> {
    let config = call.config()?;
    let settings = config.data_or("image");
    only_keys(settings, &SETTINGS)?;
    let [wanted, new_name, new_tag, new_digest, suffix] = SETTINGS.map(|key| text(settings, key));
    let (wanted, new_name, new_tag, new_digest, suffix) =
        (wanted?, new_name?, new_tag?, new_digest?, suffix?);
    ensure!(!wanted.is_empty(), "`name` must say which image to change");
    let keeps_version = new_tag.is_empty() && new_digest.is_empty();
    ensure!(!keeps_version || !new_name.is_empty(), "one of `newName`, `newTag` and `digest` must be given");

    let mut specs = Vec::new();
    for list in ["containers", "initContainers"] {
        specs.push(FieldSpec::of("v1/Pod", &format!("spec/{list}[]/image"))?);
        for kind in ["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"] {
            specs.push(FieldSpec::of(
                &format!("apps/v1/{kind}"),
                &format!("spec/template/spec/{list}[]/image"),
            )?);
        }
    }
    specs.extend(FieldSpec::additional(config, "additionalImageFields")?);

    let replace = |image: &str| {
        let [name, tag, digest] = split(image);
        (name == wanted || image == wanted).then(|| {
            let (tag, digest) = match (keeps_version, suffix.is_empty()) {
                (true, true) => (tag.into(), digest),
                (true, false) => (format!("{tag}{suffix}"), ""),
                (false, _) => (new_tag.clone(), new_digest.as_str()),
            };
            let part =
                |sign, text: &str| if text.is_empty() { String::new() } else { format!("{sign}{text}") };
            format!(
                "{}{}{}",
                if new_name.is_empty() { name } else { &new_name },
                part(':', &tag),
                part('@', digest)
            )
        })
    };
    let counts = call.each(|item| {
        let mut count = 0;
        FieldSpec::update_all(&specs, item, &mut |field, _| {
            let image = field.as_str().and_then(replace);
            count += usize::from(image.is_some());
            Ok(image.map(|image| with_value(field, image)))
        })?;
        Ok(count)
    })?;
    call.info(format!("summary: updated a total of {} image(s)", counts.iter().sum::<usize>()));
    Ok(())
}
