//! The entries of `--include-resources`.

use super::kind::{AWS_BALANCER_TYPE, WorkloadKind};
use super::workload::Workload;
use crate::object::Kind;
use std::str::FromStr;

/// One entry of `--include-resources`: a kind or, for Services, a part of one.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Resource {
    kind: &'static WorkloadKind,
    /// Only Services that are, or are not, AWS network load balancers.
    nlb: Option<bool>,
}

/// An id that names no kind.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{:?} is not one of {}", .0, Resource::all().map(|(id, _)| id).collect::<Vec<_>>().join(", "))]
pub struct UnknownResource(String);

impl Resource {
    /// The kind of its objects.
    pub fn kind(self) -> &'static WorkloadKind {
        self.kind
    }

    pub(super) fn includes(self, workload: &Workload) -> bool {
        let is_nlb = || workload.annotation(AWS_BALANCER_TYPE).is_some_and(|text| text.eq_ignore_ascii_case("nlb"));
        self.kind == workload.kind && self.nlb.is_none_or(|nlb| nlb == is_nlb())
    }

    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let services = |nlb| Self { kind: WorkloadKind::of(&Kind::SERVICE), nlb: Some(nlb) };
        let whole_kinds = WorkloadKind::all().iter().map(|known| (&*known.kind.plural, known.into()));
        whole_kinds.chain([("awsnlbservices", services(true)), ("awselbservices", services(false))])
    }
}

impl From<&'static WorkloadKind> for Resource {
    fn from(kind: &'static WorkloadKind) -> Self {
        Self { kind, nlb: None }
    }
}

impl FromStr for Resource {
    type Err = UnknownResource;

    fn from_str(id: &str) -> Result<Self, UnknownResource> {
        let found = Self::all().find_map(|(known, resource)| id.eq_ignore_ascii_case(known).then_some(resource));
        found.ok_or_else(|| UnknownResource(id.to_owned()))
    }
}
