//! The needs of the audit tests.

pub(super) const AREA: super::Area = super::Area {
    name: "audit",
    tests: &[],
    prepare: |_, _| Ok(()),
    check: |_, _| Ok(()),
};
