- alert: TrimtabPoolNotChecked
  expr: |
    time() - max by (job, pool) (trimtab_nodepool_last_check_timestamp_seconds{job="trimtab-CONTROLLER"}) > 600
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The pool {{ $labels.pool }} is not being checked
    description: A pool's last check is over ten minutes old, so it neither grows nor shrinks. See its conditions and the log.
- alert: TrimtabPoolBackingOff
  expr: |
    max by (job, pool) (avg_over_time(trimtab_nodepool_backoff{job="trimtab-CONTROLLER"}[30m])) > 0.5
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The pool {{ $labels.pool }} cannot add nodes
    description: Scale-ups were paused for most of half an hour, after failed launches or joins. See `status.backoff`.
- alert: TrimtabProviderFailing
  expr: |
    sum by (job, pool) (rate(trimtab_nodepool_provider_requests_total{job="trimtab-CONTROLLER", operation="list", result!="Success"}[15m])) > 0
    unless sum by (job, pool) (rate(trimtab_nodepool_provider_requests_total{job="trimtab-CONTROLLER", operation="list", result="Success"}[15m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The provider of the pool {{ $labels.pool }} does not list its VMs
    description: Every attempt to list a pool's VMs fails. The pool's condition `ProviderReady` has the provider's answer.
- alert: TrimtabPoolPodsPending
  expr: |
    max by (job, pool) (trimtab_nodepool_pending_pods{job="trimtab-CONTROLLER"}) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: Pods of the pool {{ $labels.pool }} stay Pending
    description: The pool is at its maximum, cannot grow, or has stuck pods. `nodepool-autoscaler explain` says which.
- alert: TrimtabPoolAboveTarget
  expr: |
    max by (job, pool, resource) (
      trimtab_nodepool_usage_percent{job="trimtab-CONTROLLER"} - trimtab_nodepool_target_percent{job="trimtab-CONTROLLER"}
    ) > 0
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: The pool {{ $labels.pool }} stays above its {{ $labels.resource }} target
    description: A pool is above a target and should have grown. Its last decision says why it has not, such as `AtMaximum`.
