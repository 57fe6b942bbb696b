//! The call path.
