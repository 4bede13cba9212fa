# For the controllers that can serve a webhook. Without one there are no series, and these stay quiet.
- alert: TrimtabWebhookUnreachable
  expr: |
    max by (job) (increase(trimtab_webhook_expected_calls_total{job="trimtab-CONTROLLER"}[15m])) > 0
    unless sum by (job) (increase(trimtab_webhook_requests_total{job="trimtab-CONTROLLER"}[20m])) > 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The webhook of {{ $labels.job }} is not being called
    description: Writes pass the webhook by, as it fails open. Check that the API server can reach port 9443 of the pods.
- alert: TrimtabWebhookUntrusted
  expr: |
    min by (job) (trimtab_webhook_trusted{job="trimtab-CONTROLLER"}) == 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The webhook of {{ $labels.job }} is not trusted
    description: The webhook's configuration is missing, or something keeps overwriting the `caBundle`.
- alert: TrimtabWebhookCertificateExpiring
  expr: |
    min by (job) (trimtab_webhook_cert_expiry_timestamp_seconds{job="trimtab-CONTROLLER"}) - time() < 7 * 86400
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The webhook certificate of {{ $labels.job }} is about to expire
    description: The certificate has under a week left, so renewal is failing. See the log, or cert-manager's Certificate.
