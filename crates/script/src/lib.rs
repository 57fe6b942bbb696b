//! Starlark: the dialect, its modules and its limits.
