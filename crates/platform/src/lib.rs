//! The traits that a backend implements.
