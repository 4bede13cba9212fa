//! Availability classes, workload functions and enforcement modes, and the percentage that each class keeps up.

use super::named::named;

named! {
    /// How much of a workload must stay up. Classes compare by rank.
    #[non_exhaustive]
    pub enum Class {
        /// 20%.
        NonCritical = "non-critical",
        /// 50%.
        Standard = "standard",
        /// 75%.
        HighAvailability = "high-availability",
        /// 90%.
        MissionCritical = "mission-critical",
        /// Whatever the policy's `customPDBConfig` says.
        Custom = "custom",
    }
}

named! {
    /// What a workload is for.
    #[non_exhaustive]
    pub enum Function {
        /// Anything else.
        Core = "core",
        /// Operators, controllers and webhooks.
        Management = "management",
        /// Authentication and authorization. It raises the two lowest classes by a step.
        Security = "security",
    }
}

named! {
    /// How far a workload's annotation may depart from its policy.
    #[non_exhaustive]
    pub enum Enforcement {
        /// Not at all.
        Strict = "strict",
        /// To any class from the policy's floor up.
        Flexible = "flexible",
        /// To any class.
        Advisory = "advisory",
    }
}

impl Class {
    /// The share of replicas that must stay up. `custom` has none of its own.
    ///
    /// ```
    /// use trimtab_core::pdb::{Class, Function};
    /// assert_eq!(Class::Standard.percent(Function::Core), Some(50));
    /// assert_eq!(Class::Standard.percent(Function::Security), Some(75));
    /// ```
    pub fn percent(self, function: Function) -> Option<u8> {
        let security = function == Function::Security;
        match self {
            Self::NonCritical => Some(if security { 50 } else { 20 }),
            Self::Standard => Some(if security { 75 } else { 50 }),
            Self::HighAvailability => Some(75),
            Self::MissionCritical => Some(90),
            Self::Custom => None,
        }
    }
}

impl Function {
    pub(super) fn guess(name: &str) -> Self {
        let mentions = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if mentions(&["auth", "security", "identity", "keycloak", "jwt", "rbac"]) {
            Self::Security
        } else if mentions(&["operator", "controller", "manager", "webhook", "admission"]) {
            Self::Management
        } else {
            Self::Core
        }
    }
}
