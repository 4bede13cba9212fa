//! The metrics that every controller has.

crate::declare_metrics! {
    /// Always 1.
    pub(crate) BUILD_INFO: Gauge = trimtab_build_info { controller, version };
    /// 1 on the replica that acts.
    pub(crate) LEADER: Gauge = trimtab_leader {};
    /// Reconciles, with the result `success` or `error`.
    pub(crate) RECONCILES: Counter = trimtab_reconciles_total { result };
    /// Time of a reconcile.
    pub(crate) RECONCILE_DURATION: Histogram = trimtab_reconcile_duration_seconds { result };
    /// Requests to the API server. The code is `error` if there was no answer.
    pub(crate) API_REQUESTS: Counter = trimtab_api_requests_total { verb, code };
}
