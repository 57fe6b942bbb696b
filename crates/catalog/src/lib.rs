//! Catalogs of functions.
