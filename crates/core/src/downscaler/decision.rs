//! What the downscaler makes of one workload at one instant.

use super::change::Change;
use jiff::Timestamp;
use std::fmt;

/// What should be true of a workload. Only `Down` and `Up` ever write.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Action {
    /// It should be asleep, whether or not it already is.
    Down,
    /// It should be awake, whether or not it already is.
    Up,
    /// Nothing has an opinion, or nothing can be done.
    Ignore,
    /// A rule shields it.
    Excluded,
    /// Its configuration or state is unusable.
    Error,
}

/// Why, in one stable word.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// Its namespace is not among those named.
    NamespaceNotIncluded,
    /// None of its labels matches.
    LabelsNotMatched,
    /// A pattern excludes its namespace.
    NamespaceExcluded,
    /// A pattern excludes its name.
    NameExcluded,
    /// Another object controls it.
    Owned,
    /// It is being deleted.
    Terminating,
    /// An annotation does not parse.
    InvalidAnnotation,
    /// One scope holds values that contradict each other.
    IncompatibleValues,
    /// An `exclude` holds.
    Excluded,
    /// An `exclude-until` is still to come.
    ExcludedUntil,
    /// It is excluded, and excluded workloads are to be woken.
    UpscaleExcluded,
    /// Spans for waking and for sleeping both hold.
    Overlap,
    /// A forced downtime holds.
    ForceDowntime,
    /// A forced uptime holds.
    ForceUptime,
    /// Its downtime holds.
    Downtime,
    /// Its downtime does not hold.
    OutsideDowntime,
    /// Its uptime holds.
    Uptime,
    /// Its uptime does not hold.
    OutsideUptime,
    /// Its downscale period holds.
    DownscalePeriod,
    /// Its upscale period holds.
    UpscalePeriod,
    /// Neither period holds.
    OutsidePeriods,
    /// No scope has a schedule.
    NoSchedule,
    /// It is too new to sleep.
    GracePeriod,
    /// A ScaledObject would undo its sleep.
    ManagedByKEDA,
    /// An HPA would undo its sleep.
    ManagedByHPA,
    /// It has nothing that sleeping could change.
    NotScalable,
    /// Its kind cannot sleep at a percentage.
    InvalidReplicas,
    /// Its saved state is not valid for its kind.
    InvalidState,
    /// It is a Job that follows its CronJob, down or up.
    Parent,
    /// What it scales cannot be read, and so could be excluded or could lose its claims.
    TargetUnreadable,
    /// Scaling it down would make Kubernetes delete PersistentVolumeClaims.
    ClaimsWouldBeDeleted,
}

/// The outcome for one workload.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// What should be true of it.
    pub action: Action,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, for people.
    pub message: String,
    /// The write that makes it so, if one is needed.
    pub change: Option<Change>,
    /// When `action` next differs with all objects unchanged; `None` if not within 366 days.
    pub next_change: Option<Timestamp>,
    /// When to decide again if nothing else happens.
    pub recheck_at: Timestamp,
    /// What is allowed but unlikely to be meant.
    pub warnings: Vec<String>,
    /// False if its kind is not included and it does not follow a CronJob: then nothing is to be done or said.
    pub included: bool,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Down => "down",
            Self::Up => "up",
            Self::Ignore => "ignore",
            Self::Excluded => "excluded",
            Self::Error => "error",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
