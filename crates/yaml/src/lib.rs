//! YAML documents that remember their text.
