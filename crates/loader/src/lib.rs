//! Reads a package from disk and resolves it.
