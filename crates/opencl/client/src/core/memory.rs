//! Memory objects, and the rules for buffers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ldgpu_opencl_protocol::{
    Area, CHUNK, Charge, MemoryId, Outcome, Place, Request, Shape, Target, cl, require,
};
use ldgpu_stream::Payload;

use super::handle::handle;
use super::mapping::Mappings;
use super::{Context, Destructors, Header, Image, Order, Queue, Work};
use crate::host::{Layout, Region, Span};

const DEVICE_ACCESS: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 =
    cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
const FROM_HOST: u64 = cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;
const PLACEMENT: u64 = FROM_HOST | cl::CL_MEM_ALLOC_HOST_PTR;

/// Programs probe memory by allocating until it fails, so objects of this size get the driver's word.
pub(super) const LARGE: usize = 64 << 20;

#[repr(C)]
pub(crate) struct Memory {
    header: Header,
    pub(crate) id: MemoryId,
    pub(crate) flags: u64,
    pub(crate) size: usize,
    pub(crate) kind: Kind,
    /// The program's memory, under `CL_MEM_USE_HOST_PTR`.
    pub(crate) host: Option<Span>,
    /// The list that the program gave, with its terminator.
    pub(crate) properties: Vec<u64>,
    pub(super) mappings: Mutex<Mappings>,
    written: AtomicBool,
    _charge: Charge,
    pub(crate) destructors: Destructors,
    pub(crate) parent: Option<Arc<Self>>,
    pub(crate) context: Arc<Context>,
}
handle!(Memory, CL_INVALID_MEM_OBJECT);

pub(crate) enum Kind {
    /// Holds the offset within the parent, if there is one.
    Buffer(usize),
    Image(Image),
    /// The size and number of its packets.
    Pipe(u32, u32),
}

impl Kind {
    /// The `cl_mem_object_type`.
    pub(crate) fn code(&self) -> u32 {
        match self {
            Self::Buffer(_) => cl::CL_MEM_OBJECT_BUFFER,
            Self::Image(image) => image.shape.kind,
            Self::Pipe(..) => cl::CL_MEM_OBJECT_PIPE,
        }
    }
}

/// What the host does to a memory object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// A memory object before it exists.
pub(super) struct Plan {
    pub(super) flags: u64,
    pub(super) size: usize,
    pub(super) kind: Kind,
    pub(super) shape: Shape,
    pub(super) host: Option<Span>,
    pub(super) contents: Option<Arc<Region>>,
    pub(super) parent: Option<Arc<Memory>>,
    pub(super) properties: Vec<u64>,
    pub(super) in_doubt: bool,
}

/// Checks the flags of a new object, and that it has a host pointer exactly when they call for one.
pub(super) fn check_flags(flags: u64, has_host_pointer: bool) -> Outcome {
    let single = |group: u64| (flags & group).count_ones() <= 1;
    let placed = flags & cl::CL_MEM_USE_HOST_PTR == 0 || single(PLACEMENT);
    let known = flags & !(DEVICE_ACCESS | HOST_ACCESS | PLACEMENT) == 0;
    require(
        known && placed && single(DEVICE_ACCESS) && single(HOST_ACCESS),
        cl::CL_INVALID_VALUE,
    )?;
    require(
        (flags & FROM_HOST != 0) == has_host_pointer,
        cl::CL_INVALID_HOST_PTR,
    )
}

impl Memory {
    pub(crate) fn buffer(
        context: Arc<Context>,
        flags: u64,
        size: usize,
        source: Option<Span>,
        properties: Vec<u64>,
    ) -> Outcome<Arc<Self>> {
        check_flags(flags, source.is_some())?;
        require(size > 0, cl::CL_INVALID_BUFFER_SIZE)?;
        let host = source
            .clone()
            .filter(|_| flags & cl::CL_MEM_USE_HOST_PTR != 0);
        let over_svm = host
            .as_ref()
            .filter(|host| context.svm_span(host.address(), 0).is_some());
        let shape = over_svm.map_or(Shape::Buffer(size), |host| {
            Shape::OverSvm(host.address(), size)
        });
        let fits = size <= context.most(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        // NVIDIA's driver makes larger buffers than it says it can.
        require(
            fits || context.session.platform.memory_limit.is_none(),
            cl::CL_INVALID_BUFFER_SIZE,
        )?;
        let in_doubt = !fits || over_svm.is_some();
        let contents = source
            .filter(|_| over_svm.is_none())
            .map(|source| source.region(0, Layout::line(size)))
            .transpose()?;
        let flags = if flags == 0 {
            cl::CL_MEM_READ_WRITE
        } else {
            flags
        };
        Self::create(
            context,
            Plan {
                flags,
                size,
                kind: Kind::Buffer(0),
                shape,
                host,
                contents,
                parent: None,
                properties,
                in_doubt,
            },
        )
    }

    pub(crate) fn part(
        self: &Arc<Self>,
        flags: u64,
        offset: usize,
        size: usize,
    ) -> Outcome<Arc<Self>> {
        require(
            matches!(self.kind, Kind::Buffer(_)) && self.parent.is_none(),
            cl::CL_INVALID_MEM_OBJECT,
        )?;
        let flags = self.inherit(flags)?;
        require(size > 0, cl::CL_INVALID_BUFFER_SIZE)?;
        self.line(offset, size)?;
        let plan = Plan {
            flags,
            size,
            kind: Kind::Buffer(offset),
            shape: Shape::Part(self.id, offset, size),
            host: self
                .host
                .as_ref()
                .map(|host| host.part(offset, size))
                .transpose()?,
            contents: None,
            parent: Some(self.clone()),
            properties: Vec::new(),
            in_doubt: !self
                .context
                .devices
                .iter()
                .all(|device| is_aligned(offset, device)),
        };
        Self::create(self.context.clone(), plan)
    }

    pub(crate) fn pipe(
        context: Arc<Context>,
        flags: u64,
        packet: u32,
        packets: u32,
    ) -> Outcome<Arc<Self>> {
        require(
            flags & !(cl::CL_MEM_READ_WRITE | cl::CL_MEM_HOST_NO_ACCESS) == 0,
            cl::CL_INVALID_VALUE,
        )?;
        let plan = Plan {
            flags: if flags == 0 {
                cl::CL_MEM_READ_WRITE | cl::CL_MEM_HOST_NO_ACCESS
            } else {
                flags
            },
            size: packet as usize * packets as usize,
            kind: Kind::Pipe(packet, packets),
            shape: Shape::Pipe(packet, packets),
            host: None,
            contents: None,
            parent: None,
            properties: Vec::new(),
            in_doubt: true,
        };
        Self::create(context, plan)
    }

    /// The flags of an object that shares this one's bytes and asks for `flags`.
    pub(super) fn inherit(&self, flags: u64) -> Outcome<u64> {
        require(flags & PLACEMENT == 0, cl::CL_INVALID_VALUE)?;
        check_flags(flags, false)?;
        let mut inherited = flags | self.flags & PLACEMENT;
        for (group, widest, narrowest) in [
            (DEVICE_ACCESS, cl::CL_MEM_READ_WRITE, 0),
            (HOST_ACCESS, 0, cl::CL_MEM_HOST_NO_ACCESS),
        ] {
            let (own, asked) = (self.flags & group, flags & group);
            require(
                [0, widest, asked].contains(&own) || [0, narrowest].contains(&asked),
                cl::CL_INVALID_VALUE,
            )?;
            inherited |= if asked == 0 { own } else { 0 };
        }
        Ok(inherited)
    }

    pub(super) fn create(context: Arc<Context>, plan: Plan) -> Outcome<Arc<Self>> {
        let Plan {
            flags,
            size,
            kind,
            shape,
            host,
            contents,
            parent,
            properties,
            in_doubt,
        } = plan;
        let session = context.session;
        let owned = match shape {
            _ if parent.is_some() => 0,
            Shape::OverSvm(..) => 0,
            Shape::Image(image) => image.bytes().unwrap_or(usize::MAX),
            _ => size,
        };
        let memory = Arc::new(Self {
            header: Header::default(),
            id: MemoryId(session.name()),
            flags,
            size,
            kind,
            host,
            properties,
            mappings: Mutex::default(),
            written: AtomicBool::new(false),
            _charge: session.budget.charge(owned)?,
            destructors: Destructors::default(),
            parent,
            context,
        });
        let (mut inline, bulk) = match contents {
            Some(contents) if contents.bytes() <= CHUNK => (contents.to_vec(), None),
            other => (Vec::new(), other),
        };
        let request = Request::CreateMemory(memory.id, memory.context.id, flags, shape);
        session.tell(
            request,
            Payload::of(&mut inline),
            in_doubt || owned >= LARGE,
        )?;
        if let Some(contents) = bulk {
            let queue = Queue::new(
                &memory.context,
                memory.context.devices[0].clone(),
                &[],
                Vec::new(),
            )?;
            let order = Order {
                kind: cl::CL_COMMAND_WRITE_BUFFER,
                blocking: true,
                ..Order::default()
            };
            queue.enqueue(order, Work::Write(memory.whole(), contents))?;
        }
        Ok(memory)
    }

    pub(super) fn whole(&self) -> Area {
        match &self.kind {
            Kind::Image(image) => image.area(self.id, [0; 3], image.shape.region()),
            _ => Area::line(Target::Buffer(self.id), 0, self.size),
        }
    }

    /// Checks that this is a buffer that `queue` can use.
    pub(crate) fn buffer_on(&self, queue: &Queue) -> Outcome {
        let Kind::Buffer(offset) = self.kind else {
            return Err(cl::CL_INVALID_MEM_OBJECT);
        };
        self.context.same(&queue.context)?;
        require(
            offset == 0 || is_aligned(offset, &queue.device),
            cl::CL_MISALIGNED_SUB_BUFFER_OFFSET,
        )
    }

    pub(crate) fn line(&self, offset: usize, size: usize) -> Outcome<Area> {
        require(
            offset.checked_add(size).is_some_and(|end| end <= self.size),
            cl::CL_INVALID_VALUE,
        )?;
        Ok(Area::line(Target::Buffer(self.id), offset, size))
    }

    pub(crate) fn rectangle(&self, (origin, layout): ([usize; 3], Layout)) -> Outcome<Area> {
        let (offset, extent) = layout
            .offset(origin)
            .zip(layout.extent())
            .ok_or(cl::CL_INVALID_VALUE)?;
        self.line(offset, extent)?;
        let place = Place {
            target: Target::Rectangle(self.id, layout.pitches),
            origin,
        };
        Ok(Area {
            place,
            region: layout.sides,
            element: 1,
        })
    }

    pub(crate) fn allows(&self, access: Access) -> Outcome {
        let other = if access == Access::Read {
            cl::CL_MEM_HOST_WRITE_ONLY
        } else {
            cl::CL_MEM_HOST_READ_ONLY
        };
        require(
            self.flags & (other | cl::CL_MEM_HOST_NO_ACCESS) == 0,
            cl::CL_INVALID_OPERATION,
        )
    }

    /// The object that owns the bytes, and where this one's begin in it.
    pub(crate) fn root(&self) -> (MemoryId, usize) {
        match (&self.parent, &self.kind) {
            (Some(parent), Kind::Buffer(offset)) => (parent.id, *offset),
            _ => (self.id, 0),
        }
    }

    /// Moves bytes between an area of this object and the host.
    pub(crate) fn transfer(
        self: Arc<Self>,
        queue: &Arc<Queue>,
        mut order: Order,
        access: Access,
        area: Area,
        host: Arc<Region>,
    ) -> Outcome<Option<Arc<super::Event>>> {
        self.allows(access)?;
        // Drivers disagree on whether an empty transfer is an error.
        order.doubt = (host.bytes() == 0).then_some(Ok(()));
        // A lazy driver finds out at first use that it has no room.
        order.observable = self.size >= LARGE && !self.written.swap(true, Ordering::Relaxed);
        order.keep.push(self);
        let addresses = host.addresses();
        let shared = queue
            .context
            .svm_on_device(addresses.start, addresses.len());
        let work = if access == Access::Read {
            Work::Read(area, host)
        } else {
            Work::Write(area, host)
        };
        let queued = match shared.filter(|_| !addresses.is_empty()) {
            Some(span) => queue.transfer_through_svm(order, work, &span?),
            None => queue.enqueue(order, work),
        };
        Ok(queued?.event)
    }
}

fn is_aligned(offset: usize, device: &super::Device) -> bool {
    let bits: u32 = device.facts.value(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN);
    offset.is_multiple_of((bits as usize / 8).max(1))
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.context.session.release(self.id);
    }
}
