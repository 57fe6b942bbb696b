//! The backend for one machine.
