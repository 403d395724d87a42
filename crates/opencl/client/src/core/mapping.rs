//! Maps. A map is a read into host memory, and an unmap is a write back from it.

use std::sync::Arc;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Area, Operation, Outcome, cl, require};

use super::{Access, Event, Memory, Order, Queue, Work};
use crate::host::{Layout, Span};

/// The pages behind a smaller object's maps are kept, which saves faulting them in at every map.
const KEPT: usize = 256 << 20;

/// An object's open maps.
#[derive(Default)]
pub(super) struct Mappings {
    pub(super) open: Vec<Mapping>,
    /// Stands in for host memory where the program has given none.
    shadow: Option<Span>,
}

#[derive(Clone)]
pub(super) struct Mapping {
    area: Area,
    span: Span,
    layout: Layout,
    flags: u64,
}

impl Mapping {
    pub(super) fn new(area: Area, span: Span, layout: Layout, flags: u64) -> Outcome<Self> {
        let plain = flags & !(cl::CL_MAP_READ | cl::CL_MAP_WRITE) == 0;
        require(
            plain || flags == cl::CL_MAP_WRITE_INVALIDATE_REGION,
            cl::CL_INVALID_VALUE,
        )?;
        require(span.length() > 0, cl::CL_INVALID_VALUE)?;
        Ok(Self {
            area,
            span,
            layout,
            flags,
        })
    }

    pub(super) fn download(&self) -> Outcome<Work> {
        Ok(match self.flags {
            cl::CL_MAP_WRITE_INVALIDATE_REGION => Work::Device(Operation::Marker),
            _ => Work::Read(self.area, self.span.region(0, self.layout)?),
        })
    }

    /// Drivers treat a map with no flags as one for reading and writing.
    pub(super) fn upload(&self) -> Outcome<Work> {
        Ok(match self.flags {
            cl::CL_MAP_READ => Work::Device(Operation::Marker),
            _ => Work::Write(self.area, self.span.region(0, self.layout)?),
        })
    }

    /// Whether the host's copy of `span` is the one that counts, until it is unmapped.
    pub(super) fn owns(&self, span: &Span) -> bool {
        let offset = span.address().checked_sub(self.span.address());
        self.flags != cl::CL_MAP_READ
            && offset.is_some_and(|offset| self.span.part(offset, span.length()).is_ok())
    }

    /// Removes the latest of `open` that begins at `address`.
    pub(super) fn take(open: &mut Vec<Self>, address: usize) -> Outcome<Self> {
        let position = open
            .iter()
            .rposition(|mapping| mapping.span.address() == address);
        Ok(open.remove(position.ok_or(cl::CL_INVALID_VALUE)?))
    }
}

impl Memory {
    /// Where this object's bytes appear on the host.
    pub(crate) fn host_side(&self) -> Outcome<Span> {
        let mut mappings = lock(&self.mappings);
        match self.host.as_ref().or(mappings.shadow.as_ref()) {
            Some(span) => Ok(span.clone()),
            None => Ok(mappings.shadow.insert(Span::map(None, self.size)?).clone()),
        }
    }

    /// Maps `area`, which lies `offset` bytes into the host's side. Returns its address there.
    pub(crate) fn map(
        self: Arc<Self>,
        queue: &Arc<Queue>,
        mut order: Order,
        flags: u64,
        (area, offset, layout): (Area, usize, Layout),
    ) -> Outcome<(usize, Option<Arc<Event>>)> {
        let span = self
            .host_side()?
            .part(offset, layout.extent().ok_or(cl::CL_INVALID_VALUE)?)?;
        let (address, mapping) = (span.address(), Mapping::new(area, span, layout, flags)?);
        for (bits, access) in [
            (cl::CL_MAP_READ, Access::Read),
            (!cl::CL_MAP_READ, Access::Write),
        ] {
            if flags & bits != 0 {
                self.allows(access)?;
            }
        }
        order.keep.push(self.clone());
        let queued = queue.enqueue(order, mapping.download()?)?;
        lock(&self.mappings).open.push(mapping);
        Ok((address, queued.event))
    }

    pub(crate) fn unmap(
        self: Arc<Self>,
        queue: &Arc<Queue>,
        mut order: Order,
        address: usize,
    ) -> Outcome<Option<Arc<Event>>> {
        self.context.same(&queue.context)?;
        let mut mappings = lock(&self.mappings);
        let mapping = Mapping::take(&mut mappings.open, address)?;
        if mappings.open.is_empty() && self.size > KEPT {
            mappings.shadow = None;
        }
        drop(mappings);
        // A program may go on reading a map until its unmap has run.
        order
            .keep
            .extend([self as _, Arc::new(mapping.span.clone()) as _]);
        Ok(queue.enqueue(order, mapping.upload()?)?.event)
    }

    pub(crate) fn map_count(&self) -> usize {
        lock(&self.mappings).open.len()
    }
}
