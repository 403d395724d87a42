//! The needs of the finder tests.

pub(super) const AREA: super::Area = super::Area {
    name: "finder",
    tests: &[],
    prepare: |_, _| Ok(()),
    check: |_, _| Ok(()),
};
