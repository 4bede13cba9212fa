//! The metrics of a controller that serves a webhook.

crate::declare_metrics! {
    /// Admission requests, with the result `allowed`, `patched`, `denied` or `malformed`.
    pub(crate) REQUESTS: Counter = trimtab_webhook_requests_total { result };
    /// Writes seen in the cluster for which the API server should have called some replica of the webhook.
    pub(crate) EXPECTED_CALLS: Counter = trimtab_webhook_expected_calls_total {};
    /// TLS handshakes that either side refused, as when the caller does not trust the certificate.
    pub(crate) REFUSED_HANDSHAKES: Counter = trimtab_webhook_refused_handshakes_total {};
    /// 1 if the webhook configuration exists and its `caBundle` vouches for the certificate. Absent with
    /// `--webhook-cert-dir`.
    pub(crate) TRUSTED: Gauge = trimtab_webhook_trusted {};
    /// When the certificate being served expires.
    pub(crate) CERT_EXPIRY: Gauge = trimtab_webhook_cert_expiry_timestamp_seconds {};
}
