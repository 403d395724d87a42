//! What wakes the thread that stands by for a lane which nobody else is reading.

use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

pub(crate) struct Duty {
    epoll: OwnedFd,
    timer: OwnedFd,
}

impl Duty {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        epoll::add(&epoll, &timer, EventData::new_u64(0), EventFlags::IN)?;
        Ok(Self { epoll, timer })
    }

    /// Wakes the thread once, when `socket` is ready for `interest`.
    pub(crate) fn watch(&self, socket: &TcpStream, interest: EventFlags) {
        let (data, flags) = (EventData::new_u64(0), interest | EventFlags::ONESHOT);
        // If both fail for want of memory, the keeper still looks once a second.
        let _ = epoll::modify(&self.epoll, socket, data, flags)
            .or_else(|_| epoll::add(&self.epoll, socket, data, flags));
    }

    pub(crate) fn wake_after(&self, delay: Duration) {
        self.set_timer(delay.subsec_nanos().max(1));
    }

    pub(crate) fn stop_timer(&self) {
        self.set_timer(0);
    }

    fn set_timer(&self, delay: u32) {
        let nanoseconds = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let setting = Itimerspec {
            it_interval: nanoseconds(0),
            it_value: nanoseconds(delay.into()),
        };
        let _ = time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting);
    }

    pub(crate) fn sleep(&self) {
        let mut events = [std::mem::MaybeUninit::uninit(); 2];
        let _ = epoll::wait(&self.epoll, &mut events, None);
    }

    /// Whether the timer has fired since this was last asked.
    pub(crate) fn timer_fired(&self) -> bool {
        rustix::io::read(&self.timer, &mut [0; 8]).is_ok()
    }
}
