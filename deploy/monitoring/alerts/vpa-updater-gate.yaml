- alert: TrimtabEvictionLoop
  expr: |
    max by (job, vpa_namespace, vpa_name) (vpa_updater_skipped_pods{job="trimtab-CONTROLLER", reason="EvictionBackoff"}) > 0
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: Pods of the VPA {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} come back unchanged
    description: Evicted pods come back unchanged, and the eviction back-off holds them. Check the VPA's admission webhook.
- alert: TrimtabVpaAdmissionUnavailable
  expr: |
    sum by (job) (vpa_updater_skipped_pods{job="trimtab-CONTROLLER", reason="AdmissionControllerUnavailable"}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: No pod is updated while the VPA's admission controller seems down
    description: The admission controller's Lease is missing or stale. Check that it runs, and the Lease's namespace.
