//! The settings that hold for every workload.

use super::named::named;

/// The controller's flags, as far as they bear on decisions.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// Only policies in these namespaces reach beyond their own. With `None`, all do.
    pub global_policy_namespaces: Option<Vec<String>>,
    /// What to do where a class's percentage would allow no eviction.
    pub zero_disruption: ZeroDisruption,
    /// For every class but `custom`, which has its own.
    pub unhealthy_pod_eviction: UnhealthyPodEviction,
}

named! {
    /// What to do where a class's percentage would allow no eviction.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum ZeroDisruption {
        /// Ask for all replicas but one.
        #[default]
        Clamp = "clamp",
        /// Write the percentage, and warn.
        Keep = "keep",
    }
}

named! {
    /// A PDB's `unhealthyPodEvictionPolicy`.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum UnhealthyPodEviction {
        /// A pod that is not Ready may go only while the budget is met.
        #[default]
        IfHealthyBudget,
        /// A pod that is not Ready may always go.
        AlwaysAllow,
    }
}
