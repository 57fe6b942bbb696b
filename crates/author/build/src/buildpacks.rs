//! Runs buildpacks locally, with the builder's lifecycle as a step of a Dockerfile.
//!
//! The lifecycle's own export needs either a registry to push to or the engine's socket inside the
//! builder. This approach needs neither, and works with every engine.

use anyhow::Context;
use funi_host::engine::Image;
use funi_model::Build;
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::files::Files;
use crate::tools::Tools;

const METADATA: &str = "io.buildpacks.builder.metadata";
/// The minor versions of the buildpacks Platform API that the script supports.
const PLATFORM_APIS: std::ops::RangeInclusive<u32> = 4..=13;

pub(crate) async fn wrap(
    build: &Build,
    source: Files,
    engine: Engine,
    tools: &Tools,
) -> anyhow::Result<Files> {
    let image: Image = build.builder.as_deref().unwrap_or_default().parse()?;
    let labels = engine.labels(&image, tools).await?;
    let metadata = labels[METADATA].as_str().and_then(|text| serde_json::from_str(text).ok());
    let metadata = metadata
        .with_context(|| format!("{} is no builder: it lacks the label {METADATA}", image.as_str()))?;

    let mut files = Files::default();
    files.add_under("source", source);
    files.put("buildpacks.sh", crate::BUILDPACKS_SCRIPT);
    files.put("Dockerfile", dockerfile(build, &image, &metadata)?);
    // The environment variables go in a script, because the engine would expand `$NAME` in a
    // Dockerfile.
    let quoted =
        build.environment.iter().map(|(name, value)| format!("{name}={value}").replace('\'', r"'\''"));
    let words: Vec<_> = quoted.map(|variable| format!(" '{variable}'")).collect();
    files.put("build.sh", format!("exec sh /funi/buildpacks.sh /funi/source ''{}\n", words.concat()));
    Ok(files)
}

fn dockerfile(build: &Build, builder: &Image, metadata: &Value) -> anyhow::Result<String> {
    let run_image =
        metadata["images"][0]["image"].as_str().or(metadata["stack"]["runImage"]["image"].as_str());
    let run_image: Image =
        run_image.with_context(|| format!("{} names no run image", json!(build.builder)))?.parse()?;
    let supported = metadata["lifecycle"]["apis"]["platform"]["supported"].as_array().into_iter().flatten();
    let minors = supported.filter_map(|version| version.as_str()?.strip_prefix("0.")?.parse().ok());
    let api = minors.filter(|minor| PLATFORM_APIS.contains(minor)).max().unwrap_or(*PLATFORM_APIS.start());
    Ok(format!(
        "FROM {} AS build\n\
         ENV CNB_PLATFORM_API=0.{api}\n\
         COPY . /funi/\n\
         RUN sh /funi/build.sh\n\
         FROM {}\n\
         COPY --from=build /tmp/cnb/ /cnb/\n\
         COPY --from=build /layers/ /layers/\n\
         COPY --from=build /workspace/ /workspace/\n\
         ENV CNB_PLATFORM_API=0.{api} CNB_APP_DIR=/workspace CNB_LAYERS_DIR=/layers CNB_DEPRECATION_MODE=quiet\n\
         WORKDIR /workspace\n\
         ENTRYPOINT [\"/cnb/process/web\"]\n",
        builder.as_str(),
        run_image.as_str()
    ))
}
