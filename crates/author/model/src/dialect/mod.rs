//! Other ways to declare a function, each translated to a `functionSpec`.

pub(crate) mod envsubst;
pub(crate) mod openfaas;
pub(crate) mod rest;
pub(crate) mod stack;
pub(crate) mod v1beta2;
