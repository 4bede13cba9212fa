# Two hours for each alert. `1x9` is ten minutes at 1, and `0+2x9` counts up by 2. JOB is the controller's job label.
# The quiet histories come close: a short episode, a harmless value of a label, or another job in trouble.
TrimtabNoLeader:
  fires:
    - {'trimtab_leader{JOB, pod="a"}': 0x120, 'trimtab_leader{JOB, pod="b"}': 1x60 0x59}
    - {'trimtab_leader{JOB}': 1x60, 'trimtab_leader{job="other"}': 1x120}
  quiet: {'trimtab_leader{JOB, pod="a"}': 1x60 stale, 'trimtab_leader{JOB, pod="b"}': 0x65 1x54}
TrimtabReconcilesFailing:
  fires:
    - {'trimtab_reconciles_total{JOB, result="error"}': 0+1x120}
  quiet:
    'trimtab_reconciles_total{JOB, result="error"}': 0+5x10 50x109
    'trimtab_reconciles_total{JOB, result="success"}': 0+1x120
    'trimtab_reconciles_total{job="other", result="error"}': 0+1x120
TrimtabCannotWatch:
  fires:
    - {'trimtab_api_requests_total{JOB, verb="list", code="403"}': 0+2x120}
  quiet:
    'trimtab_api_requests_total{JOB, verb="list", code="403"}': 0+2x3 6x116
    'trimtab_api_requests_total{JOB, verb="list", code="404"}': 0+2x120
    'trimtab_api_requests_total{JOB, verb="patch", code="403"}': 0+2x120
TrimtabWebhookUnreachable:
  fires:
    - 'trimtab_webhook_expected_calls_total{JOB}': 0x109 1x10
      'trimtab_webhook_requests_total{JOB, result="allowed"}': 0x120
  quiet:
    'trimtab_webhook_expected_calls_total{JOB, pod="a"}': 0x60 1x59
    'trimtab_webhook_requests_total{JOB, pod="a", result="allowed"}': 0x120
    'trimtab_webhook_requests_total{JOB, pod="b", result="allowed"}': 0x59 1x60
TrimtabWebhookUntrusted:
  fires:
    - {'trimtab_webhook_trusted{JOB, pod="a"}': 1x120, 'trimtab_webhook_trusted{JOB, pod="b"}': 1x99 0x20}
  quiet: {'trimtab_webhook_trusted{JOB}': 1x60 0x5 1x53}
TrimtabWebhookCertificateExpiring:
  fires:
    - {'trimtab_webhook_cert_expiry_timestamp_seconds{JOB}': 606000x120}
  quiet: {'trimtab_webhook_cert_expiry_timestamp_seconds{JOB}': 691200x120}

TrimtabWorkloadsNotScaled:
  fires:
    - {'kubedownscaler_scaling_errors{JOB, namespace="shop", type="generic_errors"}': 0x99 1x20}
  quiet: {'kubedownscaler_scaling_errors{JOB, namespace="shop", type="conflict_errors"}': 0x60 3x10 0x48}

TrimtabDrainBlocked:
  fires:
    - {'pdb_operator_drain_blocked{JOB, namespace="shop", deployment="db", kind="StatefulSet"}': 1x120}
  quiet: {'pdb_operator_drain_blocked{JOB, namespace="shop", deployment="db", kind="StatefulSet"}': 1x45 stale}
TrimtabBudgetNotKept:
  fires:
    - {'pdb_operator_compliance_status{JOB, namespace="shop", deployment="a", kind="Deployment", reason="selector_overlap"}': 0x120}
  quiet:
    'pdb_operator_compliance_status{JOB, namespace="shop", deployment="a", kind="Deployment", reason="managed"}': 1x120
    'pdb_operator_compliance_status{JOB, namespace="shop", deployment="b", kind="Deployment", reason="insufficient_replicas"}': 0x120

TrimtabEvictionLoop:
  fires:
    - {'vpa_updater_skipped_pods{JOB, vpa_namespace="shop", vpa_name="web", reason="EvictionBackoff"}': 2x120}
  quiet:
    'vpa_updater_skipped_pods{JOB, vpa_namespace="shop", vpa_name="web", reason="EvictionBackoff"}': 2x30 stale
    'vpa_updater_skipped_pods{JOB, vpa_namespace="shop", vpa_name="db", reason="BelowMinReplicas"}': 1x120
TrimtabVpaAdmissionUnavailable:
  fires:
    - 'vpa_updater_skipped_pods{JOB, vpa_name="web", reason="AdmissionControllerUnavailable"}': 2x120
      'vpa_updater_skipped_pods{JOB, vpa_name="db", reason="AdmissionControllerUnavailable"}': 1x120
  quiet:
    'vpa_updater_skipped_pods{JOB, vpa_name="web", reason="AdmissionControllerUnavailable"}': 2x5 stale
    'vpa_updater_skipped_pods{JOB, vpa_name="db", reason="UpToDate"}': 1x120

TrimtabRollbackStuck:
  fires:
    - 'trimtab_resource_canary_phase{JOB, pod="a", namespace="shop", name="web", phase="RollbackStuck"}': _x115 1x5
      'trimtab_resource_canary_phase{JOB, pod="b", namespace="shop", name="web", phase="RollbackStuck"}': _x115 1x5
  quiet:
    'trimtab_resource_canary_phase{JOB, namespace="shop", name="web", phase="RollingBack"}': 1x9 stale
    'trimtab_resource_canary_phase{JOB, namespace="shop", name="web", phase="Failed"}': _x10 1x110
TrimtabCanaryBlocked:
  fires:
    - {'trimtab_resource_canary_phase{JOB, namespace="shop", name="web", phase="Blocked"}': 1x120}
  quiet:
    'trimtab_resource_canary_phase{JOB, namespace="shop", name="web", phase="Blocked"}': 1x30 stale
    'trimtab_resource_canary_phase{JOB, namespace="shop", name="db", phase="Waiting"}': 1x120

TrimtabPoolNotChecked:
  fires:
    - {'trimtab_nodepool_last_check_timestamp_seconds{JOB, pool="apps"}': 0+60x99 6000x20}
  quiet: {'trimtab_nodepool_last_check_timestamp_seconds{JOB, pool="apps"}': 0+60x59 3540x9 4200+60x50}
TrimtabPoolBackingOff:
  fires:
    - {'trimtab_nodepool_backoff{JOB, pool="apps"}': 0x59 1x15 0 1x31 0 1x10}
  quiet: {'trimtab_nodepool_backoff{JOB, pool="apps"}': 0x59 1x7 0x52}
TrimtabProviderFailing:
  fires:
    - 'trimtab_nodepool_provider_requests_total{JOB, pool="apps", operation="list", result="Success"}': 0+2x59 120x60
      'trimtab_nodepool_provider_requests_total{JOB, pool="apps", operation="list", result="Auth"}': _x60 1+1x60
  quiet:
    'trimtab_nodepool_provider_requests_total{JOB, pool="apps", operation="list", result="Success"}': 0+1x120
    'trimtab_nodepool_provider_requests_total{JOB, pool="apps", operation="list", result="Throttled"}': 0+1x120
TrimtabPoolPodsPending:
  fires:
    - {'trimtab_nodepool_pending_pods{JOB, pool="apps"}': 0x79 4x40}
  quiet: {'trimtab_nodepool_pending_pods{JOB, pool="apps"}': 0x59 4x15 0x44}
TrimtabPoolAboveTarget:
  fires:
    - 'trimtab_nodepool_usage_percent{JOB, pool="apps", resource="cpu"}': 71x120
      'trimtab_nodepool_target_percent{JOB, pool="apps", resource="cpu"}': 70x120
  quiet:
    'trimtab_nodepool_usage_percent{JOB, pool="apps", resource="cpu"}': 90x20 70x99
    'trimtab_nodepool_target_percent{JOB, pool="apps", resource="cpu"}': 70x120
    'trimtab_nodepool_usage_percent{JOB, pool="apps", resource="memory"}': 74x120
    'trimtab_nodepool_target_percent{JOB, pool="apps", resource="memory"}': 75x120
