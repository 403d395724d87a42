//! The rules for images.

use std::sync::Arc;

use ldgpu_opencl_protocol::{
    Area, ImageShape, MemoryId, Outcome, Place, Shape, Target, cl, require,
};

use super::memory::{Plan, check_flags};
use super::{Context, Kind, Memory, Queue};
use crate::host::{Layout, Span};

pub(crate) struct Image {
    pub(crate) shape: ImageShape,
    pub(crate) pixel: usize,
    /// The row and slice pitch of its host memory and its maps.
    pub(crate) pitches: [usize; 2],
}

/// What the program asked for.
pub(crate) struct ImageRequest {
    pub(crate) flags: u64,
    pub(crate) shape: ImageShape,
    pub(crate) pitches: [usize; 2],
    pub(crate) parent: Option<Arc<Memory>>,
    pub(crate) properties: Vec<u64>,
}

impl Image {
    /// How a region lies in host memory that has these pitches, where zero means no padding.
    pub(crate) fn layout(
        &self,
        [width, height, depth]: [usize; 3],
        [row, slice]: [usize; 2],
    ) -> Outcome<Layout> {
        let bytes = width.checked_mul(self.pixel).ok_or(cl::CL_INVALID_VALUE)?;
        let row = if row == 0 { bytes } else { row };
        // The second coordinate of a 1D array counts images, which lie a slice apart.
        let layered = self.shape.kind == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY;
        let least = row
            .checked_mul(if layered { 1 } else { height })
            .ok_or(cl::CL_INVALID_VALUE)?;
        let slice = if slice == 0 || !self.has_slices() {
            least
        } else {
            slice
        };
        require(row >= bytes && slice >= least, cl::CL_INVALID_VALUE)?;
        Ok(Layout {
            sides: [bytes, height, depth],
            pitches: [if layered { slice } else { row }, slice],
        })
    }

    pub(crate) fn has_slices(&self) -> bool {
        matches!(
            self.shape.kind,
            cl::CL_MEM_OBJECT_IMAGE3D
                | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY
                | cl::CL_MEM_OBJECT_IMAGE1D_ARRAY
        )
    }

    pub(super) fn area(&self, id: MemoryId, origin: [usize; 3], region: [usize; 3]) -> Area {
        Area {
            place: Place {
                target: Target::Image(id),
                origin,
            },
            region,
            element: self.pixel,
        }
    }
}

impl Memory {
    /// `source` turns a length into the program's memory, if it gave a pointer.
    pub(crate) fn image(
        context: Arc<Context>,
        request: ImageRequest,
        source: Option<impl FnOnce(usize) -> Span>,
    ) -> Outcome<Arc<Self>> {
        let ImageRequest {
            mut flags,
            mut shape,
            pitches,
            parent,
            properties,
        } = request;
        require(
            context
                .devices
                .iter()
                .any(|device| device.has(cl::CL_DEVICE_IMAGE_SUPPORT)),
            cl::CL_INVALID_OPERATION,
        )?;
        check_flags(flags, source.is_some())?;
        let pixel = shape
            .pixel()
            .ok_or(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)?;
        let limits = limits(&context, shape.kind).ok_or(cl::CL_INVALID_IMAGE_DESCRIPTOR)?;
        for (side, limit) in shape.sides.iter_mut().zip(limits) {
            *side = limit.map_or(0, |_| *side);
        }
        let has_memory = source.is_some() || parent.is_some();
        require(
            (has_memory || pitches == [0; 2]) && pitches[0].is_multiple_of(pixel),
            cl::CL_INVALID_IMAGE_DESCRIPTOR,
        )?;
        let fits = shape
            .sides
            .iter()
            .zip(limits)
            .all(|(side, limit)| limit.is_none_or(|limit| (1..=limit).contains(side)));
        let bytes = shape.bytes().ok_or(cl::CL_INVALID_IMAGE_SIZE)?;
        let mut image = Image {
            shape,
            pixel,
            pitches,
        };
        if let Some(parent) = &parent {
            parent.context.same(&context)?;
            flags = parent.inherit(flags)?;
            image.shape.parent = Some((parent.id, pitches[0]));
            if let Kind::Image(parent) = &parent.kind {
                image.pitches = parent.pitches;
            }
        }
        let layout = image
            .layout(shape.region(), image.pitches)
            .map_err(|_| cl::CL_INVALID_IMAGE_DESCRIPTOR)?;
        let layered = shape.kind == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY;
        image.pitches = [
            if layered {
                pitches[0].max(layout.sides[0])
            } else {
                layout.pitches[0]
            },
            layout.pitches[1],
        ];
        let size = layout.pitches[1].saturating_mul(layout.sides[if layered { 1 } else { 2 }]);
        let source = source
            .filter(|_| bytes > 0)
            .map(|source| source(layout.extent().unwrap_or(0)));
        let key = (flags, shape.format, shape.kind);
        let plan = Plan {
            flags: if flags == 0 {
                cl::CL_MEM_READ_WRITE
            } else {
                flags
            },
            size,
            shape: Shape::Image(image.shape),
            kind: Kind::Image(image),
            host: match &parent {
                Some(parent) => parent.host.clone(),
                None => source
                    .clone()
                    .filter(|_| flags & cl::CL_MEM_USE_HOST_PTR != 0),
            },
            contents: source.map(|source| source.region(0, layout)).transpose()?,
            in_doubt: !fits || parent.is_some() || context.images.recall(&key).is_none(),
            parent,
            properties,
        };
        Self::create(context.clone(), plan).inspect(|_| context.images.remember(key, ()))
    }

    pub(crate) fn as_image(&self) -> Outcome<&Image> {
        match &self.kind {
            Kind::Image(image) => Ok(image),
            _ => Err(cl::CL_INVALID_MEM_OBJECT),
        }
    }

    /// Checks a region of an image that `queue` is to use.
    pub(crate) fn pixels(
        &self,
        queue: &Queue,
        origin: [usize; 3],
        region: [usize; 3],
    ) -> Outcome<Area> {
        let image = self.as_image()?;
        self.context.same(&queue.context)?;
        require(
            queue.device.has(cl::CL_DEVICE_IMAGE_SUPPORT),
            cl::CL_INVALID_OPERATION,
        )?;
        let whole = image.shape.region();
        let within = |side: usize| {
            region[side] > 0 && origin[side].saturating_add(region[side]) <= whole[side]
        };
        require((0..3).all(within), cl::CL_INVALID_VALUE)?;
        Ok(image.area(self.id, origin, region))
    }
}

/// The most width, height, depth and layers, for those that this type of image has.
fn limits(context: &Context, kind: u32) -> Option<[Option<usize>; 4]> {
    let (width, height, layers) = (
        cl::CL_DEVICE_IMAGE2D_MAX_WIDTH,
        cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT,
        cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE,
    );
    let names = match kind {
        cl::CL_MEM_OBJECT_IMAGE1D => [width, 0, 0, 0],
        cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => [cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, 0, 0, 0],
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, 0, 0, layers],
        cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 0, 0],
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, 0, layers],
        cl::CL_MEM_OBJECT_IMAGE3D => [
            cl::CL_DEVICE_IMAGE3D_MAX_WIDTH,
            cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT,
            cl::CL_DEVICE_IMAGE3D_MAX_DEPTH,
            0,
        ],
        _ => return None,
    };
    Some(names.map(|name| (name != 0).then(|| context.most(name))))
}
