//! Disruption budgets from policies.
