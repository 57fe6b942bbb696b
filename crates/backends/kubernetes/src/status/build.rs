//! What a status says of a function's builds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fault, Status};

/// The reason of the fault that only needs waiting for.
pub(crate) const BUILDING: &str = "Building";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Build {
    /// Building, Succeeded, Failed or Timeout.
    pub state: State,
    /// A hash of all that the image is made from, but for the repository's contents.
    pub inputs: String,
    /// Its Job, which is kept as long as the history limits say.
    pub job: String,
    /// The commit that was fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The image that was pushed, with its digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// What it waits for, or the end of a failed build's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum State {
    #[default]
    Building,
    Succeeded,
    Failed,
    Timeout,
}

impl Status {
    /// The build of these inputs, if it has succeeded.
    pub(crate) fn built(&self, inputs: &str) -> Option<&Build> {
        let mut builds = self.build.iter().chain(&self.last_good_build);
        builds.find(|build| build.inputs == inputs && build.state == State::Succeeded)
    }

    /// Why there is no image of these inputs.
    pub(crate) fn build_fault(&self, inputs: &str) -> Fault {
        let Some(Build { state, job, message, .. }) =
            self.build.as_ref().filter(|build| build.inputs == inputs)
        else {
            return Fault::new(BUILDING, "its image is being built");
        };
        let detail = message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        match state {
            State::Building | State::Succeeded => {
                Fault::new(BUILDING, format!("its image is being built by the Job {job}{detail}"))
            }
            State::Failed => Fault::new("BuildFailed", format!("the build {job} failed{detail}")),
            State::Timeout => {
                Fault::new("BuildTimeout", format!("the build {job} took longer than its timeout"))
            }
        }
    }
}
