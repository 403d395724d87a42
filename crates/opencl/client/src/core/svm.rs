//! Coarse-grained shared virtual memory: the same addresses on both sides, kept in step by maps.

use std::sync::Arc;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Area, Charge, Outcome, Request, Target, cl, require};

use super::mapping::Mapping;
use super::queue::Queued;
use super::{Context, Event, Order, Queue, Work};
use crate::host::{Layout, Span};

/// How many of the driver's addresses are tried for one that is free here too.
const TRIES: usize = 16;

pub(super) struct Allocation {
    span: Span,
    mappings: Vec<Mapping>,
    _charge: Charge,
}

impl Context {
    pub(crate) fn allocate_svm(&self, flags: u64, size: usize, alignment: u32) -> Outcome<usize> {
        require(
            flags & (cl::CL_MEM_SVM_FINE_GRAIN_BUFFER | cl::CL_MEM_SVM_ATOMICS) == 0,
            cl::CL_INVALID_VALUE,
        )?;
        let _charge = self.session.budget.charge(size)?;
        // An address that collides stays allocated meanwhile, so that the driver picks another.
        let mut collisions = Vec::new();
        let span = loop {
            let address = match self
                .session
                .ask(Request::AllocateSvm(self.id, flags, size, alignment))
            {
                Ok(address) => address,
                Err(code) => break Err(code),
            };
            match Span::map(Some(address), size) {
                Ok(span) => break Ok(span),
                Err(_) => collisions.push(address),
            }
            if collisions.len() == TRIES {
                break Err(cl::CL_OUT_OF_HOST_MEMORY);
            }
        };
        collisions
            .into_iter()
            .for_each(|address| self.session.post(Request::FreeSvm(self.id, address)));
        let span = span?;
        let address = span.address();
        lock(&self.svm).insert(
            address,
            Allocation {
                span,
                mappings: Vec::new(),
                _charge,
            },
        );
        Ok(address)
    }

    pub(crate) fn free_svm(&self, address: usize) {
        if lock(&self.svm).remove(&address).is_some() {
            self.session.post(Request::FreeSvm(self.id, address));
        }
    }

    /// `None` if `address` is not in shared memory, and an error if the bytes run out of it.
    pub(crate) fn svm_span(&self, address: usize, length: usize) -> Option<Outcome<Span>> {
        self.with_allocation(address, |allocation| {
            allocation
                .span
                .part(address - allocation.span.address(), length)
        })
    }

    /// As [`Self::svm_span`], but also `None` while the bytes are mapped for writing.
    pub(crate) fn svm_on_device(&self, address: usize, length: usize) -> Option<Outcome<Span>> {
        let span = self.svm_span(address, length)?;
        let is_mapped = |allocation: &mut Allocation| {
            let mut mappings = allocation.mappings.iter();
            span.as_ref()
                .is_ok_and(|span| mappings.any(|mapping| mapping.owns(span)))
        };
        (!self.with_allocation(address, is_mapped)?).then_some(span)
    }

    fn with_allocation<T>(
        &self,
        address: usize,
        work: impl FnOnce(&mut Allocation) -> T,
    ) -> Option<T> {
        let mut svm = lock(&self.svm);
        let (start, allocation) = svm.range_mut(..=address).next_back()?;
        (address - start < allocation.span.length()).then(|| work(allocation))
    }
}

impl Queue {
    pub(crate) fn check_svm(&self) -> Outcome {
        require(
            self.device
                .facts
                .value::<u64>(cl::CL_DEVICE_SVM_CAPABILITIES)
                != 0,
            cl::CL_INVALID_OPERATION,
        )
    }

    /// Enqueues a read or a write whose host memory is `span`, shared memory that is on the device.
    pub(super) fn transfer_through_svm(
        self: &Arc<Self>,
        mut order: Order,
        work: Work,
        span: &Span,
    ) -> Outcome<Queued> {
        let area = Area::line(Target::Svm, span.address(), span.length());
        let whole = || span.region(0, Layout::line(span.length()));
        order.waits = self.step(std::mem::take(&mut order.waits), Work::Read(area, whole()?))?;
        if let Work::Write(..) = work {
            return self.enqueue(order, work);
        }
        order.waits = self.step(std::mem::take(&mut order.waits), work)?;
        self.enqueue(order, Work::Write(area, whole()?))
    }

    pub(crate) fn map_svm(
        self: &Arc<Self>,
        order: Order,
        flags: u64,
        address: usize,
        size: usize,
    ) -> Outcome<Option<Arc<Event>>> {
        let span = self
            .context
            .svm_span(address, size)
            .ok_or(cl::CL_INVALID_VALUE)??;
        let mapping = Mapping::new(
            Area::line(Target::Svm, address, size),
            span,
            Layout::line(size),
            flags,
        )?;
        let queued = self.enqueue(order, mapping.download()?)?;
        self.context
            .with_allocation(address, |allocation| allocation.mappings.push(mapping));
        Ok(queued.event)
    }

    pub(crate) fn unmap_svm(
        self: &Arc<Self>,
        order: Order,
        address: usize,
    ) -> Outcome<Option<Arc<Event>>> {
        let mapping = self.context.with_allocation(address, |allocation| {
            Mapping::take(&mut allocation.mappings, address)
        });
        Ok(self
            .enqueue(order, mapping.ok_or(cl::CL_INVALID_VALUE)??.upload()?)?
            .event)
    }
}
