//! The needs of the opencl tests.

pub(super) const AREA: super::Area = super::Area {
    name: "opencl",
    tests: &[],
    prepare: |_, _| Ok(()),
    check: |_, _| Ok(()),
};
