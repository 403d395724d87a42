//! Replays one client's messages on the vendor's OpenCL driver.
//!
//! `session` reads requests, `requests` makes things, `commands` enqueues, `reports`
//! waits and answers, and `transfers` serves the bulk lanes. Only `driver` touches C.

#![deny(unsafe_code)]

mod commands;
mod describe;
#[expect(unsafe_code, reason = "the foreign boundary")]
mod driver;
mod extensions;
mod helpers;
mod includes;
mod memory;
mod objects;
mod output;
mod parameters;
mod programs;
mod reports;
mod requests;
mod session;
mod transfers;

use std::convert::Infallible;
use std::time::Duration;

use ldgpu_link::Acceptor;
use ldgpu_opencl_protocol::VERSION;
use ldgpu_stream::{Ending, Server};

pub use describe::describe;

/// What a worker offers, and on what terms.
#[derive(Debug)]
pub struct Settings {
    /// The platform's position among the loader's.
    pub platform: usize,
    /// The devices' positions within the platform.
    pub devices: Vec<usize>,
    /// Every device is a CPU, so the driver's threads share the worker's cores.
    pub on_cpu: bool,
    /// How long a client may be without a connection.
    pub grace: Duration,
    /// The most bytes of device memory that the session may hold.
    pub memory_limit: Option<usize>,
}

/// Why a worker could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no ICD loader.
    #[error(
        "cannot load libOpenCL.so.1: {}\nhint: install ocl-icd-libopencl1 and the GPU's OpenCL driver, or pocl-opencl-icd to offer the CPU",
        std::error::Error::source(.0).unwrap_or(.0)
    )]
    NoLoader(libloading::Error),
    /// The driver lists less than it did when the provider started.
    #[error("the OpenCL driver no longer lists the devices on offer\nhint: restart the provider")]
    DevicesChanged,
    /// The system refused something.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Loads the driver, serves one session, and exits the process.
pub fn serve(settings: Settings) -> Result<Infallible, Error> {
    let acceptor = Acceptor::inherited()?;
    let output = output::Output::capture()?;
    let (platform, devices) = match settings.on_cpu {
        true => driver::with_batch_threads(|| load(&settings)),
        false => load(&settings),
    }?;
    // Compilers search the working folder, and the client's headers are laid out beneath it.
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    let session = session::Session::start(platform, devices, settings.memory_limit, output);
    let held = || session.budget.used() as u64;
    let ending = Server::run(
        acceptor,
        VERSION,
        settings.grace,
        held,
        move |number, lane| {
            let Err(lost) = if number == 0 {
                session.serve(&lane)
            } else {
                session.serve_bulk(&lane)
            };
            lane.lose(lost);
        },
    )?;
    drop(folder);
    let complaint = match ending {
        Ending::Left | Ending::Dismissed => driver::exit(0),
        Ending::Vanished => format!(
            "its client was away for the grace period of {:?}",
            settings.grace
        ),
        Ending::Failed(lost) => lost.0,
    };
    eprintln!("ldgpu: the session was ended: {complaint}");
    driver::exit(1)
}

fn load(settings: &Settings) -> Result<(driver::Platform, Vec<driver::Device>), Error> {
    let platforms = driver::platforms().map_err(Error::NoLoader)?;
    let platform = platforms
        .into_iter()
        .nth(settings.platform)
        .ok_or(Error::DevicesChanged)?;
    let devices: Vec<_> = (describe::devices(&platform).into_iter().enumerate())
        .filter_map(|(position, device)| settings.devices.contains(&position).then_some(device))
        .collect();
    if devices.len() != settings.devices.len() {
        return Err(Error::DevicesChanged);
    }
    Ok((platform, devices))
}
