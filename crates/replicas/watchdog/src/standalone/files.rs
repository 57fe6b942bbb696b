//! The static mode: the files of one folder.

use std::io;
use std::path::Path;

use funi_proxy::{Handler, Outcome, Request};
use futures_util::future::BoxFuture;
use http::header::LOCATION;
use http_body_util::BodyExt;
use tower_http::services::ServeDir;
use tower_service::Service;

pub(super) struct Files(ServeDir);

impl Files {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        if folder.is_dir() {
            Ok(Self(ServeDir::new(folder)))
        } else {
            Err(io::Error::other(format!("static_path {} is not a folder", folder.display())))
        }
    }
}

impl Handler for Files {
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
            let relative =
                format!("./{}/{query}", request.uri().path().rsplit('/').next().unwrap_or_default());
            let Ok(mut response) = self.0.clone().call(request).await;
            // The redirect that adds a slash to a folder must keep the gateway's `/function/NAME`.
            if let (Some(location), Ok(relative)) =
                (response.headers_mut().get_mut(LOCATION), relative.try_into())
            {
                *location = relative;
            }
            Ok(response.map(BodyExt::boxed_unsync))
        })
    }
}
