//! pdb-operator on a real cluster, under its shipped RBAC.

mod budgets;
mod callers;
mod certificates;
mod guard;
mod lag;
mod policies;
mod sets;
mod takeover;
