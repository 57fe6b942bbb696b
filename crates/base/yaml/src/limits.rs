//! The limits that protect the parser from oversized or malicious input.

/// The size limit of a text.
pub const MAX_BYTES: usize = 256 << 20;

/// How deep maps and lists may nest.
pub const MAX_DEPTH: usize = 200;

/// The most values that the aliases of one text may expand to. Every 64 bytes of a string count as
/// one more value.
pub const MAX_ALIAS_NODES: usize = 500_000;
