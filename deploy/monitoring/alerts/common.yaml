# For every controller. `cargo xtask generate` copies these files into the components, with its name for CONTROLLER.
- alert: TrimtabNoLeader
  expr: |
    max by (job) (trimtab_leader{job="trimtab-CONTROLLER"}) == 0
    or absent(trimtab_leader{job="trimtab-CONTROLLER"})
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.job }} is not acting"
    description: No replica leads, or none is scraped. A pod that runs but is not ready logs what it waits for.
- alert: TrimtabReconcilesFailing
  expr: |
    sum by (job) (rate(trimtab_reconciles_total{job="trimtab-CONTROLLER", result="error"}[15m])) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.job }} keeps failing to reconcile"
    description: Reconciles fail, and retries do not mend it. The log names the object and the error.
- alert: TrimtabCannotWatch
  expr: |
    sum by (job) (rate(trimtab_api_requests_total{job="trimtab-CONTROLLER", verb=~"list|watch", code=~"401|403"}[5m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.job }} may not read a kind that it needs"
    description: The API server refuses a list or a watch. The log names the kind; add it to the controller's role.
