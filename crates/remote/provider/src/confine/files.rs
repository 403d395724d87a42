//! Enforces a policy with Landlock.

use std::io;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};

use super::policy::{Grant, OWN_THREADS, Policy};

/// PoCL renames its kernels from one folder to another, which ABI 1 forbids outright.
const REQUIRED: ABI = ABI::V2;
/// What later ABIs add is used where the kernel has it, and is also covered by seccomp.
const WANTED: ABI = ABI::V6;

pub(super) fn restrict(policy: &Policy) -> io::Result<()> {
    // Tests stand in for an older kernel with this.
    let ceiling = std::env::var("LDGPU_LANDLOCK_ABI")
        .ok()
        .and_then(|abi| abi.parse().ok());
    let abi = ceiling.map_or(WANTED, |ceiling: i32| ABI::from(ceiling).min(WANTED));
    let unavailable = || io::Error::other("this kernel has no Landlock of ABI 2 or later");
    if abi < REQUIRED {
        return Err(unavailable());
    }
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = required
        .handle_access(AccessFs::from_all(REQUIRED))
        .map_err(|_| unavailable())?;
    // A rule holds an inode, and procfs makes a new one for a folder that nothing keeps open.
    // This descriptor keeps `/proc/self` too.
    let threads = rustix::fs::open(OWN_THREADS, OFlags::PATH, Mode::empty())?;
    std::mem::forget(threads);
    enforce(ruleset, abi, policy).map_err(io::Error::other)
}

fn enforce(ruleset: Ruleset, abi: ABI, policy: &Policy) -> Result<(), RulesetError> {
    let mut ruleset = ruleset.set_compatibility(CompatLevel::BestEffort);
    ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V4 {
        ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
    }
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut ruleset = ruleset.create()?;
    for (grant, path) in &policy.0 {
        let access = match grant {
            Grant::List => AccessFs::ReadDir.into(),
            Grant::Read => AccessFs::from_read(abi),
            Grant::Use => {
                AccessFs::ReadDir
                    | AccessFs::ReadFile
                    | AccessFs::WriteFile
                    | AccessFs::Truncate
                    | AccessFs::IoctlDev
            }
            Grant::Write => !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::MakeSock),
        };
        ruleset =
            ruleset.add_rules(path_beneath_rules([path], access & AccessFs::from_all(abi)))?;
    }
    ruleset.restrict_self().map(drop)
}
