//! Proving new resources on live pods.
