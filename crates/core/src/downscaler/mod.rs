//! Sleeping and waking workloads on a schedule.
