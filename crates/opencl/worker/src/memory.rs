//! Memory objects: their share of the session's limit, and the rule that new ones read as zeros.
//!
//! Zeros are written at first use, and not at all when that use overwrites everything, so a driver's
//! lazy allocation stays lazy.

use std::sync::{Arc, Mutex};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Area, Budget, Charge, Outcome, QueueId, Shape, Target, cl, require};

use crate::driver::{self, Enqueue, Event, Spot};
use crate::objects::{Context, Queue};
use crate::transfers::Transfer;

pub(crate) struct Memory {
    pub(crate) handle: driver::Memory,
    /// The size of a pixel, for an image.
    pub(crate) pixel: Option<usize>,
    /// What it takes of the device's memory, beyond what its parent does.
    pub(crate) bytes: usize,
    /// Its whole size in bytes or pixels.
    region: [usize; 3],
    /// The object that owns the bytes, if this one does not.
    root: Option<Arc<Self>>,
    contents: Mutex<Contents>,
    _charge: Option<Charge>,
    _context: Arc<Context>,
}

pub(crate) enum Contents {
    /// Whatever the device's last user left there.
    Stale,
    /// Defined once this command has run.
    Coming(Arc<Event>, QueueId),
    /// Defined if this transfer succeeds.
    Arriving(Arc<Transfer>),
    Defined,
}

impl Memory {
    /// `parent` is the object that `shape` names, if it names one.
    pub(crate) fn new(
        context: Arc<Context>,
        flags: u64,
        shape: &Shape,
        parent: Option<Arc<Self>>,
        contents: &[u8],
        budget: &'static Budget,
    ) -> Outcome<Self> {
        let (driver, within) = (
            &context.staging.context,
            parent.as_ref().map(|parent| &parent.handle),
        );
        let mut stale = false;
        let (handle, region, pixel, bytes) = match *shape {
            Shape::Buffer(size) => {
                stale = contents.is_empty();
                (
                    driver.buffer(flags, size, contents)?,
                    [size, 1, 1],
                    None,
                    size,
                )
            }
            Shape::OverSvm(address, size) => {
                context
                    .check_svm(address, size)
                    .map_err(|_| cl::CL_INVALID_BUFFER_SIZE)?;
                (
                    driver.buffer_over_svm(flags, address, size)?,
                    [size, 1, 1],
                    None,
                    0,
                )
            }
            Shape::Part(_, origin, size) => (
                within
                    .ok_or(cl::CL_INVALID_MEM_OBJECT)?
                    .part(flags, origin, size)?,
                [size, 1, 1],
                None,
                0,
            ),
            Shape::Image(image) => {
                let handle = driver.image(flags, &image, within, contents)?;
                let (region, pixel) = (image.region(), handle.pixel_size()?);
                stale = parent.is_none() && contents.is_empty();
                let bytes = region.into_iter().fold(pixel, usize::saturating_mul);
                (
                    handle,
                    region,
                    Some(pixel),
                    if parent.is_none() { bytes } else { 0 },
                )
            }
            Shape::Pipe(packet, packets) => (
                driver.pipe(flags, packet, packets)?,
                [0; 3],
                None,
                packet as usize * packets as usize,
            ),
        };
        // The driver frees an object only after its last command, and a limit must hold until then.
        let mut charge = Some(budget.charge(bytes)?);
        if budget.limit().is_some() {
            handle.keep(charge.take())?;
        }
        Ok(Self {
            handle,
            pixel,
            bytes,
            region,
            root: parent.map(|parent| parent.root.clone().unwrap_or(parent)),
            contents: Mutex::new(if stale {
                Contents::Stale
            } else {
                Contents::Defined
            }),
            _charge: charge,
            _context: context,
        })
    }

    /// Makes the contents defined for a command on `queue`, adding to its `waits`. Returns true if
    /// they are left stale because the command `overwrites` them all; the caller then calls
    /// [`Self::define`].
    pub(crate) fn prepare(
        &self,
        queue: &Queue,
        overwrites: Option<&Area>,
        waits: &mut Vec<Arc<Event>>,
    ) -> Outcome<bool> {
        if let Some(root) = &self.root {
            return root.prepare(queue, None, waits);
        }
        let mut contents = lock(&self.contents);
        if let Contents::Arriving(transfer) = &*contents {
            *contents = transfer
                .outcome()
                .map_or(Contents::Stale, |()| Contents::Defined);
        }
        if let Contents::Stale = *contents {
            let all = |area: &Area| {
                area.region == self.region && !matches!(area.place.target, Target::Rectangle(..))
            };
            if overwrites.is_some_and(all) {
                return Ok(true);
            }
            let event = self.zero(queue.handle.plainly().with_event())?;
            *contents = Contents::Coming(event.ok_or(cl::CL_OUT_OF_RESOURCES)?, queue.id);
        }
        if let Contents::Coming(event, source) = &*contents
            && (*source != queue.id || !queue.in_order)
        {
            let status = event.status()?;
            require(status >= cl::CL_COMPLETE, status)?;
            if status == cl::CL_COMPLETE {
                *contents = Contents::Defined;
            } else {
                waits.push(event.clone());
            }
        }
        Ok(false)
    }

    pub(crate) fn define(&self, contents: Contents) {
        *lock(&self.contents) = contents;
    }

    fn zero(&self, command: Enqueue) -> Outcome<Option<Arc<Event>>> {
        match self.pixel {
            Some(_) => command.fill(Spot::Image(&self.handle, [0; 3]), self.region, &[0; 16]),
            None => command.fill(
                Spot::Buffer(&self.handle, 0),
                self.region,
                zeros(self.region[0]),
            ),
        }
    }
}

/// The longest pattern of zeros that fills `size` bytes exactly.
pub(crate) fn zeros(size: usize) -> &'static [u8] {
    &[0; 128][..1 << size.trailing_zeros().min(7)]
}
