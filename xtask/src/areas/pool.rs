//! The needs of the pool tests.

pub(super) const AREA: super::Area = super::Area {
    name: "pool",
    tests: &[
        "--package=ldgpu-link",
        "--package=ldgpu-provider",
        "--lib",
        "--test=pool",
    ],
    prepare: |_, _| Ok(()),
    check: |_, _| Ok(()),
};
