//! The needs of the pool tests.

pub(super) const AREA: super::Area = super::Area {
    name: "pool",
    tests: &[],
    prepare: |_, _| Ok(()),
    check: |_, _| Ok(()),
};
