//! The sizes that follow from an image's format and description.

use serde::{Deserialize, Serialize};

use crate::{MemoryId, cl};

/// An image's format and description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageShape {
    /// The channel order and data type.
    pub format: [u32; 2],
    /// The `cl_mem_object_type`.
    pub kind: u32,
    /// The width, height, depth and array size.
    pub sides: [usize; 4],
    /// The buffer or image that holds its pixels, and the row pitch there.
    pub parent: Option<(MemoryId, usize)>,
}

impl ImageShape {
    /// The region that covers the whole image.
    pub fn region(&self) -> [usize; 3] {
        let [width, height, depth, layers] = self.sides;
        match self.kind {
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, layers, 1],
            cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, layers],
            cl::CL_MEM_OBJECT_IMAGE3D => [width, height, depth],
            _ => [width, 1, 1],
        }
    }

    /// The bytes in a pixel, unless the format is not one of OpenCL's.
    pub fn pixel(&self) -> Option<usize> {
        let [order, data] = self.format;
        let channels = match order {
            cl::CL_R | cl::CL_A | cl::CL_INTENSITY | cl::CL_LUMINANCE | cl::CL_DEPTH => 1,
            cl::CL_RG | cl::CL_RA | cl::CL_Rx => 2,
            cl::CL_RGB | cl::CL_RGx | cl::CL_sRGB => 3,
            cl::CL_RGBA | cl::CL_BGRA | cl::CL_ARGB | cl::CL_ABGR | cl::CL_RGBx => 4,
            cl::CL_sRGBA | cl::CL_sBGRA | cl::CL_sRGBx => 4,
            _ => return None,
        };
        Some(match data {
            cl::CL_UNORM_SHORT_565 | cl::CL_UNORM_SHORT_555 => 2,
            cl::CL_UNORM_INT_101010 | cl::CL_UNORM_INT_101010_2 | cl::CL_UNORM_INT_2_101010_EXT => {
                4
            }
            cl::CL_SNORM_INT8 | cl::CL_UNORM_INT8 | cl::CL_SIGNED_INT8 | cl::CL_UNSIGNED_INT8 => {
                channels
            }
            cl::CL_SNORM_INT16 | cl::CL_UNORM_INT16 | cl::CL_HALF_FLOAT => 2 * channels,
            cl::CL_SIGNED_INT16 | cl::CL_UNSIGNED_INT16 => 2 * channels,
            cl::CL_SIGNED_INT32 | cl::CL_UNSIGNED_INT32 | cl::CL_FLOAT => 4 * channels,
            _ => return None,
        })
    }

    /// The size of all pixels with no padding.
    pub fn bytes(&self) -> Option<usize> {
        self.region()
            .into_iter()
            .try_fold(self.pixel()?, usize::checked_mul)
    }
}
