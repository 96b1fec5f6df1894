//! The shaders' side of [`crate::testing`].

use super::Wgsl;
use super::tuning::{Abilities, ScanMethod, USUAL_WORKGROUP_BYTES};
use crate::Device;

impl Wgsl {
    /// It shares this device's queue and memory, so that its tensors serve both.
    fn forced(&self, abilities: Abilities) -> Device {
        Self::device(self.driver.clone(), abilities)
    }

    pub fn forced_paths(&self) -> Vec<(&'static str, Device)> {
        let workgroup_bytes = self.abilities.workgroup_bytes.min(USUAL_WORKGROUP_BYTES);
        let paths = [
            (
                "no-subgroups",
                Abilities { subgroups: false, long_integers: false, workgroup_bytes, ..self.abilities },
            ),
            ("stalled", Abilities { scan_method: ScanMethod::Stalling, ..self.abilities }),
        ];
        let forced = paths.into_iter().filter(|(_, abilities)| *abilities != self.abilities);
        forced.map(|(name, abilities)| (name, self.forced(abilities))).collect()
    }

    pub fn classic_scans(&self) -> Vec<(&'static str, Device)> {
        let methods =
            [("scan-then-fan", ScanMethod::ScanThenFan), ("reduce-then-scan", ScanMethod::ReduceThenScan)];
        methods
            .map(|(name, scan_method)| (name, self.forced(Abilities { scan_method, ..self.abilities })))
            .into()
    }

    pub fn binding_limit(&self) -> usize {
        self.abilities.binding_bytes
    }

    pub fn with_binding_limit(&self, binding_bytes: usize) -> Device {
        self.forced(Abilities {
            binding_bytes: binding_bytes.min(self.abilities.binding_bytes),
            ..self.abilities
        })
    }
}
