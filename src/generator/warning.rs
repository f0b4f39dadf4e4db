//! What a DBA should see to although IDs can be made. No warning quotes a secret.

use super::shared::{self, Binding};
use crate::pg::process;
use crate::settings::define::Definition;
use crate::settings::lines::Lines;
use crate::settings::{self, COORDINATOR, LAYOUT, define};

/// One sentence for each.
pub fn all(binding: &Binding) -> Option<String> {
    let lines = Lines::read();
    let mut warnings = lines.mistakes();
    if lines.is_complete {
        let has_changed = |definition: &&Definition| {
            let configured = definition.digest(lines.value_of(definition.setting));
            fixed_digest(definition, binding).is_some_and(|fixed| fixed != configured)
        };
        warnings.extend(define::TEXTS.iter().filter(has_changed).map(|definition| {
            format!("{} has changed, which takes effect at the next restart.", definition.setting)
        }));
    }
    if COORDINATOR.get().is_some() && !process::is_preloaded() {
        warnings.push(format!("{COORDINATOR} needs snowflake_id in shared_preload_libraries."));
    }
    let gain = shared::read_state(|state| state.clock_watch.gain_millis());
    // Steps under a second are within what is always tolerated.
    if settings::max_lag_millis().is_some_and(|lag| gain > lag.max(1000)) {
        warnings.push(format!(
            "The clock has jumped ahead by {} s, which is more than snowflake_id.max_clock_lag. \
             If it is wrong, correcting it will stop inserts.",
            gain / 1000
        ));
    }
    (!warnings.is_empty()).then(|| warnings.join(" "))
}

/// Of the value that the server keeps to, if a reload can no longer change that.
fn fixed_digest(definition: &Definition, binding: &Binding) -> Option<u32> {
    let setting = definition.setting;
    if !definition.is_reloadable() {
        Some(definition.digest(&setting.get().unwrap_or_default()))
    } else if setting.name == LAYOUT.name {
        binding.layout.map(|(layout, _)| definition.digest(&layout.to_string()))
    } else {
        let place = settings::IDENTITY.iter().position(|other| other.name == setting.name)?;
        binding.identity.map(|identity| identity.digests[place])
    }
}
