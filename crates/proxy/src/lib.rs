//! Streaming HTTP serving and forwarding.
