//! The pool's platforms and devices. Listing them starts no session.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ldgpu_link::{Offer, Pool, PoolError, lock};
use ldgpu_opencl_protocol::{
    API, DeviceDescription, DeviceId, FIRST_ID, Facts, Outcome, PlatformDescription, Request,
    VERSION, cl, require, settings,
};
use ldgpu_stream::Lost;

use super::handle::handle;
use super::{Header, Session, address, find};
use crate::host::{self, Process};

/// Every OpenCL program on the machine lists platforms, so a dead hub must cost little.
const GUEST_PATIENCE: Duration = Duration::from_millis(900);
/// Under `ldgpu run` the hub has just answered, and the program has no other devices.
const PATIENCE: Duration = Duration::from_secs(10);

#[repr(C)]
pub(crate) struct Platform {
    header: Header,
    pub(crate) facts: Facts,
    pub(crate) devices: Vec<Arc<Device>>,
    pub(crate) offer: Offer,
    pub(crate) pool: &'static Pool,
    pub(crate) cores: usize,
    pub(crate) memory_limit: Option<usize>,
}
handle!(Platform, CL_INVALID_PLATFORM);

#[repr(C)]
pub(crate) struct Device {
    header: Header,
    pub(crate) id: DeviceId,
    platform: usize,
    pub(crate) facts: Facts,
    pub(crate) default: bool,
    /// A sub-device has a parent, and exists in one session only.
    pub(crate) parent: Option<(Arc<Self>, &'static Session)>,
}
handle!(Device, CL_INVALID_DEVICE);

impl Platform {
    /// Platforms and their devices last for the life of the process, and survive a fork.
    pub(crate) fn all() -> &'static [Self] {
        static ALL: OnceLock<Vec<Platform>> = OnceLock::new();
        ALL.get_or_init(|| match Self::list() {
            Ok(platforms) => platforms,
            Err(PoolError::NoTicket) => Vec::new(),
            Err(error) => {
                host::warn(error);
                Vec::new()
            }
        })
    }

    fn list() -> Result<Vec<Self>, PoolError> {
        if std::env::var_os(settings::INSIDE_PROVIDER).is_some() {
            return Ok(Vec::new());
        }
        let pool = &*Box::leak(Box::new(Pool::from_environment()?));
        let (provider, device) = (
            std::env::var(settings::PROVIDER),
            std::env::var(settings::DEVICE).unwrap_or_default(),
        );
        // `run` always sets this variable, if only to nothing.
        let patience = if provider.is_ok() {
            PATIENCE
        } else {
            GUEST_PATIENCE
        };
        let provider = provider.unwrap_or_default();
        let mut platforms = Vec::new();
        for offer in pool.offers(API, patience)? {
            if !settings::names(&provider, &offer.provider) {
                continue;
            }
            match PlatformDescription::decode(&offer.platform.description) {
                Ok(description) => platforms.extend(Self::new(
                    pool,
                    offer,
                    description,
                    platforms.len(),
                    &device,
                )),
                Err(Some(version)) => host::warn(format_args!(
                    "cannot use {}: {}",
                    offer.provider,
                    Lost::version(VERSION, version)
                )),
                Err(None) => host::warn(format_args!(
                    "cannot use {}: its description is damaged",
                    offer.provider
                )),
            }
        }
        Ok(platforms)
    }

    fn new(
        pool: &'static Pool,
        offer: Offer,
        description: PlatformDescription,
        index: usize,
        wanted: &str,
    ) -> Option<Self> {
        let PlatformDescription {
            mut facts,
            devices,
            cores,
            memory_limit,
        } = description;
        let version = format!(
            "{} (ldgpu: {})\0",
            facts.text(cl::CL_PLATFORM_VERSION),
            offer.provider
        );
        facts.amend(cl::CL_PLATFORM_VERSION, version.as_bytes());
        let devices: Vec<_> = (devices
            .into_iter()
            .zip(0..FIRST_ID)
            .zip(&offer.platform.devices))
        .filter(|(_, summary)| settings::picks(wanted, &summary.name, &summary.kind))
        .map(|((device, number), _)| Device::new(DeviceId(number), index, device, None))
        .collect();
        let header = Header::default();
        (!devices.is_empty()).then_some(Self {
            header,
            facts,
            devices,
            offer,
            pool,
            cores,
            memory_limit,
        })
    }

    /// Null stands for the first platform.
    pub(crate) fn find(handle: usize) -> Outcome<&'static Self> {
        Self::all()
            .iter()
            .find(|platform| handle == 0 || address(*platform) == handle)
            .ok_or(cl::CL_INVALID_PLATFORM)
    }

    pub(crate) fn devices_of(&self, kind: u64) -> Outcome<Vec<Arc<Device>>> {
        let known = (cl::CL_DEVICE_TYPE_CUSTOM << 1) - 1;
        // OpenCV keeps the type in an `int`, which sets the upper bits too.
        let all = kind & cl::CL_DEVICE_TYPE_ALL == cl::CL_DEVICE_TYPE_ALL;
        require(
            all || kind != 0 && kind & !known == 0,
            cl::CL_INVALID_DEVICE_TYPE,
        )?;
        let default = self
            .devices
            .iter()
            .position(|device| device.default)
            .unwrap_or(0);
        let kind = if all {
            known & !cl::CL_DEVICE_TYPE_CUSTOM
        } else {
            kind
        };
        let matches = |(position, device): &(usize, &Arc<Device>)| {
            let own = device.facts.value::<u64>(cl::CL_DEVICE_TYPE) & !cl::CL_DEVICE_TYPE_DEFAULT;
            kind & (own | u64::from(*position == default)) != 0
        };
        let devices: Vec<_> = self
            .devices
            .iter()
            .enumerate()
            .filter(matches)
            .map(|(_, device)| device.clone())
            .collect();
        require(!devices.is_empty(), cl::CL_DEVICE_NOT_FOUND).map(|()| devices)
    }

    /// This process's session, which is opened now if there is none or the last was lost.
    pub(crate) fn session(&'static self) -> Outcome<&'static Session> {
        let process = Process::current();
        let _alone = lock(&process.opening);
        let usable =
            |session: &&Session| std::ptr::eq(session.platform, self) && session.check().is_ok();
        if let Some(session) = lock(&process.sessions).iter().copied().rfind(usable) {
            return Ok(session);
        }
        let session = Session::open(self).map_err(|cause| {
            host::warn(format_args!(
                "cannot start a session on {}: {cause}",
                self.offer.provider
            ));
            cl::CL_DEVICE_NOT_AVAILABLE
        })?;
        lock(&process.sessions).push(session);
        Ok(session)
    }
}

impl Device {
    fn new(
        id: DeviceId,
        platform: usize,
        description: DeviceDescription,
        parent: Option<(Arc<Self>, &'static Session)>,
    ) -> Arc<Self> {
        let DeviceDescription { facts, default } = description;
        Arc::new(Self {
            header: Header::default(),
            id,
            platform,
            facts,
            default,
            parent,
        })
    }

    pub(crate) fn find(handle: cl::cl_device_id) -> Outcome<Arc<Self>> {
        let mut roots = Platform::all()
            .iter()
            .flat_map(|platform| &platform.devices);
        roots
            .find(|device| address(&***device) == handle as usize)
            .map_or_else(|| find(handle), |root| Ok(root.clone()))
    }

    pub(crate) fn platform(&self) -> &'static Platform {
        &Platform::all()[self.platform]
    }

    pub(crate) fn size(&self, name: u32) -> usize {
        self.facts.value(name)
    }

    pub(crate) fn has(&self, name: u32) -> bool {
        self.facts.value::<u32>(name) != 0
    }

    /// Whether this is `other` or a part of it.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self
                .parent
                .as_ref()
                .is_some_and(|(parent, _)| parent.is_within(other))
    }

    /// Returns how many parts there are, and the parts unless `room` is zero.
    pub(crate) fn partition(
        self: &Arc<Self>,
        properties: Vec<isize>,
        room: usize,
    ) -> Outcome<(u32, Vec<Arc<Self>>)> {
        let session = self.platform().session()?;
        let most = self
            .facts
            .value::<u32>(cl::CL_DEVICE_MAX_COMPUTE_UNITS)
            .clamp(1, 1 << 16);
        let ids: Vec<_> = (0..room.min(most as usize))
            .map(|_| DeviceId(session.name()))
            .collect();
        let (total, parts): (u32, Vec<DeviceDescription>) =
            session.ask(Request::CreateSubDevices(self.id, properties, ids.clone()))?;
        let part = |(id, part)| Self::new(id, self.platform, part, Some((self.clone(), session)));
        Ok((total, ids.into_iter().zip(parts).map(part).collect()))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if let Some((_, session)) = self.parent {
            session.release(self.id);
        }
    }
}
