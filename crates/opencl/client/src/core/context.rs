//! Contexts.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Mutex, Weak};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{ByteBuf, ContextId, DeviceId, Outcome, Query, Request, cl, require};
use rustc_hash::FxHashMap;

use super::handle::handle;
use super::session::Memo;
use super::svm::Allocation;
use super::{Destructors, Device, Header, Platform, Queue, Session};
use crate::host::Process;

pub(crate) type Notify = Arc<dyn Fn(CString) + Send + Sync>;

#[repr(C)]
pub(crate) struct Context {
    header: Header,
    pub(crate) id: ContextId,
    pub(crate) session: &'static Session,
    pub(crate) devices: Vec<Arc<Device>>,
    /// The list that the program gave, with its terminator.
    pub(crate) properties: Vec<isize>,
    /// The error of a write that was reported early, or zero.
    pub(super) spoiled: AtomicI32,
    pub(super) svm: Mutex<BTreeMap<usize, Allocation>>,
    /// The flags, format and type of the images that the driver has made.
    pub(super) images: Memo<(u64, [u32; 2], u32)>,
    pub(super) samplers: Memo<[u32; 3]>,
    formats: Memo<(u64, u32), ByteBuf>,
    default_queues: Mutex<FxHashMap<DeviceId, Weak<Queue>>>,
    notify: Option<Notify>,
    pub(crate) destructors: Destructors,
}
handle!(Context, CL_INVALID_CONTEXT);

impl Context {
    /// The platform that `properties` name, if any, and the rest of them.
    pub(crate) fn read_properties(
        properties: &[isize],
    ) -> Outcome<(Option<&'static Platform>, Vec<isize>)> {
        let (mut platform, mut rest) = (None, Vec::new());
        for pair in properties.chunks_exact(2) {
            match *pair {
                [cl::CL_CONTEXT_PLATFORM, 0] => return Err(cl::CL_INVALID_PLATFORM),
                [cl::CL_CONTEXT_PLATFORM, handle] if platform.is_none() => {
                    platform = Some(Platform::find(handle.cast_unsigned())?)
                }
                [cl::CL_CONTEXT_INTEROP_USER_SYNC, _] if rest.is_empty() => rest.extend(pair),
                // Any other may hold a pointer.
                _ => return Err(cl::CL_INVALID_PROPERTY),
            }
        }
        Ok((platform, rest))
    }

    pub(crate) fn new(
        properties: Vec<isize>,
        listed: Vec<Arc<Device>>,
        notify: Option<Notify>,
    ) -> Outcome<Arc<Self>> {
        let (platform, rest) = Self::read_properties(&properties)?;
        let platform = platform.unwrap_or(listed.first().ok_or(cl::CL_INVALID_VALUE)?.platform());
        let mut devices: Vec<Arc<Device>> = Vec::new();
        for device in listed {
            require(
                std::ptr::eq(device.platform(), platform),
                cl::CL_INVALID_DEVICE,
            )?;
            if !devices.iter().any(|known| Arc::ptr_eq(known, &device)) {
                devices.push(device);
            }
        }
        let session = platform.session()?;
        let id = ContextId(session.name());
        let request =
            Request::CreateContext(id, devices.iter().map(|device| device.id).collect(), rest);
        session
            .ask::<()>(request)
            .inspect_err(|_| session.release(id))?;
        let context = Arc::new(Self {
            header: Header::default(),
            id,
            session,
            devices,
            properties,
            spoiled: AtomicI32::new(cl::CL_SUCCESS),
            svm: Mutex::default(),
            images: Memo::default(),
            samplers: Memo::default(),
            formats: Memo::default(),
            default_queues: Mutex::default(),
            notify,
            destructors: Destructors::default(),
        });
        lock(&session.contexts).insert(id, Arc::downgrade(&context));
        Ok(context)
    }

    /// Fails unless `other` is this context.
    pub(crate) fn same(&self, other: &Self) -> Outcome {
        require(std::ptr::eq(self, other), cl::CL_INVALID_CONTEXT)
    }

    /// The largest value of a size that any of the devices has.
    pub(crate) fn most(&self, name: u32) -> usize {
        self.devices
            .iter()
            .map(|device| device.size(name))
            .max()
            .unwrap_or(0)
    }

    pub(crate) fn image_formats(&self, flags: u64, kind: u32) -> Outcome<ByteBuf> {
        self.formats.ask_once((flags, kind), || {
            self.session
                .query(Query::ImageFormats(self.id, flags, kind))
        })
    }

    pub(crate) fn default_queue(&self, device: &Device) -> Option<Arc<Queue>> {
        lock(&self.default_queues).get(&device.id)?.upgrade()
    }

    pub(crate) fn set_default_queue(&self, queue: &Arc<Queue>) {
        lock(&self.default_queues).insert(queue.device.id, Arc::downgrade(queue));
    }

    pub(super) fn notify(&self, text: &[u8]) {
        if let Some((notify, text)) = self.notify.clone().zip(CString::new(text).ok()) {
            Process::current()
                .callbacks
                .run(Box::new(move || notify(text)));
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        lock(&self.session.contexts).remove(&self.id);
        self.session.release(self.id);
    }
}
