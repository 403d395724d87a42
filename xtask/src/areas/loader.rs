//! The needs of the loader tests.

pub(super) const AREA: super::Area = super::Area {
    name: "loader",
    tests: &[],
    prepare: |_, _| Ok(()),
    check: |_, _| Ok(()),
};
