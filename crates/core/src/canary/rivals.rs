//! Detects who else sets the target's resources: another canary, a VPA, or the user.

use super::pass::Pass;
use super::snapshot::Target;
use super::{Canary, Reason};

/// The conflict with another canary or an active VPA, if there is one.
pub fn contender(pass: &Pass<'_>, target: &Target<'_>) -> Option<(Reason, String)> {
    if let Some(rival) = rival(pass, target) {
        let (name, template_owner) = (&rival.metadata.name, &target.template_owner_ref);
        return Some((
            Reason::Conflict,
            format!("canary {name} has precedence on {template_owner}; delete one of the two"),
        ));
    }
    let vpa = pass.snapshot.active_vpa(target).filter(|_| !pass.spec.safety.allow_active_vpa)?;
    let (name, target) = (&vpa.metadata.name, &target.reference);
    let message = format!("VPA {name} also resizes {target}; set its updateMode to \"Off\", or safety.allowActiveVPA");
    Some((Reason::ActiveVPA, message))
}

pub fn rival<'a>(pass: &Pass<'a>, target: &Target<'_>) -> Option<&'a Canary> {
    pass.snapshot.first_for(&target.template_owner_ref).filter(|first| first.metadata.name != pass.canary.metadata.name)
}

/// Keeps this generation of the canary from fighting the user over the template's resources.
pub fn yield_to_user(pass: &mut Pass<'_>) {
    let recommendation = &mut pass.status.recommendation;
    recommendation.last_validation_time = Some(pass.now);
    recommendation.superseded_generation = pass.canary.status.observed_generation;
}
