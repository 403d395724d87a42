//! The system calls that a worker may make. A refused call fails, and kills nothing.
//!
//! One filter lists the calls that are known to be harmless, so that a call which a later kernel
//! adds is refused too. Others refuse those uses of them that reach outside the worker.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Memory.
    SYS_brk, SYS_get_mempolicy, SYS_madvise, SYS_mbind, SYS_membarrier, SYS_memfd_create, SYS_mincore,
    SYS_mlock, SYS_mlock2, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_msync, SYS_munlock, SYS_munmap,
    SYS_set_mempolicy,
    // Paths, which Landlock judges.
    SYS_chdir, SYS_faccessat, SYS_faccessat2, SYS_fchdir, SYS_getcwd, SYS_linkat, SYS_mkdirat,
    SYS_newfstatat, SYS_openat, SYS_readlinkat, SYS_renameat, SYS_renameat2, SYS_statfs, SYS_statx,
    SYS_symlinkat, SYS_umask, SYS_unlinkat,
    // Open descriptors.
    SYS_close, SYS_close_range, SYS_copy_file_range, SYS_dup, SYS_dup3, SYS_fallocate, SYS_fcntl,
    SYS_fdatasync, SYS_flock, SYS_fstat, SYS_fstatfs, SYS_fsync, SYS_ftruncate, SYS_getdents64, SYS_ioctl,
    SYS_lseek, SYS_pipe2, SYS_pread64, SYS_preadv, SYS_pwrite64, SYS_pwritev, SYS_read, SYS_readv,
    SYS_write, SYS_writev,
    // Connections that the provider has passed on, and pairs within the worker.
    SYS_getpeername, SYS_getsockname, SYS_getsockopt, SYS_recvfrom, SYS_recvmsg, SYS_sendmsg, SYS_sendto,
    SYS_setsockopt, SYS_shutdown, SYS_socketpair,
    // NVIDIA's driver will not start unless it can listen on a Unix socket. Nothing can be accepted
    // there, and a filter of its own makes `connect` fail.
    SYS_bind, SYS_connect, SYS_listen, SYS_socket,
    // Waiting and time.
    SYS_clock_getres, SYS_clock_gettime, SYS_clock_nanosleep, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_pwait, SYS_eventfd2, SYS_futex, SYS_getitimer, SYS_gettimeofday, SYS_nanosleep, SYS_ppoll,
    SYS_pselect6, SYS_restart_syscall, SYS_setitimer, SYS_timer_create, SYS_timer_delete, SYS_timer_settime,
    SYS_epoll_pwait2, SYS_timerfd_create, SYS_timerfd_gettime, SYS_timerfd_settime,
    // Threads and children, since PoCL runs a linker. None can leave the worker's process group.
    SYS_clone, SYS_execve, SYS_exit, SYS_exit_group, SYS_prctl, SYS_rseq, SYS_sched_yield,
    SYS_sched_setscheduler, SYS_set_robust_list, SYS_set_tid_address, SYS_wait4, SYS_waitid,
    // Signals and limits.
    SYS_kill, SYS_prlimit64, SYS_rt_sigaction, SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_sched_setaffinity, SYS_sigaltstack, SYS_tgkill,
    // Facts.
    SYS_capget, SYS_getcpu, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getgroups, SYS_getpgid, SYS_getpid,
    SYS_getppid, SYS_getpriority, SYS_getrandom, SYS_getresgid, SYS_getresuid, SYS_getrusage, SYS_gettid,
    SYS_getuid, SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_sched_getaffinity,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sysinfo, SYS_times, SYS_uname,
];

/// Older forms of the calls above, which later architectures do not have.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const ALLOWED_HERE: &[c_long] = &[
    SYS_access, SYS_alarm, SYS_arch_prctl, SYS_creat, SYS_dup2, SYS_epoll_wait, SYS_fadvise64, SYS_fork,
    SYS_getpgrp, SYS_getrlimit, SYS_link, SYS_lstat, SYS_mkdir, SYS_open, SYS_pause, SYS_pipe, SYS_poll,
    SYS_readlink, SYS_rename, SYS_rmdir, SYS_select, SYS_stat, SYS_symlink, SYS_time, SYS_unlink, SYS_vfork,
];
#[cfg(not(target_arch = "x86_64"))]
const ALLOWED_HERE: &[c_long] = &[];

/// The kinds of `ioctl` request that file systems and sockets answer, such as setting a file's flags.
const FOREIGN_IOCTLS: [c_int; 4] = [b'f' as c_int, b'X' as c_int, 0x89, 0x94];
const F_SETOWN_EX: c_int = 15;

pub(super) fn restrict() -> io::Result<()> {
    let allowed = ALLOWED
        .iter()
        .chain(ALLOWED_HERE)
        .map(|&call| (call, Vec::new()));
    // C libraries fall back to an older call, such as from `clone3` to `clone`, only on ENOSYS.
    let missing = SeccompAction::Errno(ENOSYS.cast_unsigned());
    let denied = SeccompAction::Errno(EPERM.cast_unsigned());
    // That driver looks for its multi-process service, and goes on if there is none.
    let absent = SeccompAction::Errno(ENOENT.cast_unsigned());
    apply(
        [(SYS_connect, Vec::new())].into(),
        SeccompAction::Allow,
        absent,
    )?;
    // The list comes last, because it does not allow the call that adds a filter.
    apply(
        misuses().map_err(io::Error::other)?,
        SeccompAction::Allow,
        denied,
    )?;
    apply(allowed.collect(), missing, SeccompAction::Allow)
}

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

fn misuses() -> Result<Rules, BackendError> {
    let mut rules = Rules::new();
    let mut deny = |call, tests: &[(u8, SeccompCmpOp, c_int)]| {
        let test = |(argument, operator, value): &(u8, SeccompCmpOp, c_int)| {
            SeccompCondition::new(
                *argument,
                Dword,
                operator.clone(),
                value.cast_unsigned().into(),
            )
        };
        let rule = SeccompRule::new(tests.iter().map(test).collect::<Result<_, _>>()?)?;
        rules.entry(call).or_default().push(rule);
        Ok::<_, BackendError>(())
    };
    let masked = |mask: c_int| MaskedEq(mask.cast_unsigned().into());
    let own = rustix::process::getpid().as_raw_pid();
    for call in [SYS_kill, SYS_tgkill] {
        deny(call, &[(0, Ne, own)])?;
    }
    for call in [SYS_prlimit64, SYS_sched_setaffinity] {
        deny(call, &[(0, Ne, own), (0, Ne, 0)])?;
    }
    deny(SYS_sched_setscheduler, &[(0, Ne, 0)])?;
    deny(
        SYS_sched_setscheduler,
        &[(1, Ne, SCHED_OTHER), (1, Ne, SCHED_BATCH)],
    )?;
    // A descriptor's owner gets its signals, and a lease holds up whoever opens the file next.
    for command in [F_SETOWN, F_SETOWN_EX, F_SETLEASE] {
        deny(SYS_fcntl, &[(1, Eq, command)])?;
    }
    for kind in FOREIGN_IOCTLS {
        deny(SYS_ioctl, &[(1, masked(0xff00), kind << 8)])?;
    }
    for flag in [CLONE_NEWUSER, CLONE_PARENT] {
        deny(SYS_clone, &[(0, masked(flag), flag)])?;
    }
    // The worker must die with its provider.
    deny(SYS_prctl, &[(0, Eq, PR_SET_PDEATHSIG)])?;
    // Before ABI 3, the right to read a file is enough to empty it.
    let opens = [
        (SYS_openat, 2),
        #[cfg(target_arch = "x86_64")]
        (SYS_open, 1),
    ];
    for (call, flags) in opens {
        for mode in [O_RDONLY, O_ACCMODE] {
            deny(
                call,
                &[(flags, masked(O_TRUNC | O_ACCMODE), O_TRUNC | mode)],
            )?;
        }
    }
    // A datagram can be sent to any address, and Fast Open connects a TCP socket.
    for call in [SYS_socket, SYS_socketpair] {
        deny(call, &[(0, Ne, AF_UNIX)])?;
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            deny(call, &[(1, masked(0xf), kind)])?;
        }
    }
    for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2)] {
        deny(call, &[(flags, masked(MSG_FASTOPEN), MSG_FASTOPEN)])?;
    }
    Ok(rules)
}

fn apply(rules: Rules, otherwise: SeccompAction, matched: SeccompAction) -> io::Result<()> {
    let compile = || {
        let machine = std::env::consts::ARCH.try_into()?;
        BpfProgram::try_from(SeccompFilter::new(rules, otherwise, matched, machine)?)
    };
    let program = compile().map_err(io::Error::other)?;
    seccompiler::apply_filter(&program)
        .map_err(|error| io::Error::other(format!("seccomp: {error}")))
}
