//! The autoscaler and the REST API.
