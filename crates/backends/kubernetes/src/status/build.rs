//! What a status says of one build.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Reason;
use super::progress::Blocker;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Build {
    /// Building, Succeeded, Failed or Timeout.
    pub state: BuildState,
    /// A hash of everything that the image is built from, except the repository's contents.
    pub inputs: String,
    /// The build's Job, which is kept as long as the history limits say.
    pub job: String,
    /// The commit that was fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The image that was pushed, with its digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// What the build waits for, or the end of a failed build's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum BuildState {
    #[default]
    Building,
    Succeeded,
    Failed,
    Timeout,
}

impl Build {
    /// Says why this build has given no image.
    pub(super) fn blocker(&self) -> Blocker {
        let Self { state, job, message, .. } = self;
        let detail = message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        match state {
            BuildState::Building | BuildState::Succeeded => {
                Blocker::new(Reason::Building, format!("its image is being built by the Job {job}{detail}"))
            }
            BuildState::Failed => {
                Blocker::new(Reason::BuildFailed, format!("the build {job} failed{detail}"))
            }
            BuildState::Timeout => {
                Blocker::new(Reason::BuildTimeout, format!("the build {job} took longer than its timeout"))
            }
        }
    }
}
