//! Admission webhooks: the server and its certificates.
