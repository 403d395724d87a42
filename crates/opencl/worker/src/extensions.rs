//! The extensions that work remotely: those that add only to the kernel language, to queries, to
//! image formats or to queue properties, and the few whose calls the client has.

use ldgpu_opencl_protocol::{Facts, cl};

/// A name that ends in `*` stands for a family.
const ALLOWED: &str = "
    cl_khr_icd cl_khr_il_program cl_khr_create_command_queue cl_khr_subgroup*

    cl_khr_3d_image_writes cl_khr_async_work_group_copy_fence cl_khr_byte_addressable_store
    cl_khr_depth_images cl_khr_device_enqueue_local_arg_types cl_khr_device_uuid
    cl_khr_expect_assume cl_khr_extended_async_copies cl_khr_extended_bit_ops
    cl_khr_extended_versioning cl_khr_fp16 cl_khr_fp64 cl_khr_global_int32_* cl_khr_local_int32_*
    cl_khr_int64_* cl_khr_image2d_from_buffer cl_khr_integer_dot_product cl_khr_kernel_clock
    cl_khr_pci_bus_info cl_khr_priority_hints cl_khr_throttle_hints cl_khr_select_fprounding_mode
    cl_khr_spir cl_khr_spirv_* cl_khr_srgb_image_writes cl_khr_work_group_uniform_arithmetic
    cles_khr_*

    cl_ext_atomic_counters_* cl_ext_cxx_for_opencl cl_ext_float_atomics
    cl_ext_image_unorm_int_2_101010

    cl_amd_assembly_program cl_amd_device_attribute_query cl_amd_fp64 cl_amd_media_ops*
    cl_amd_popcnt cl_amd_printf cl_amd_vec3 cl_clang_storage_class_specifiers

    cl_arm_core_id cl_arm_integer_dot_product_* cl_arm_non_uniform_work_group_size

    cl_intel_bfloat16_conversions cl_intel_device_attribute_query cl_intel_global_float_atomics
    cl_intel_media_block_io cl_intel_required_subgroup_size cl_intel_spirv_*
    cl_intel_split_work_group_barrier cl_intel_subgroup* cl_intel_vec_len_hint

    cl_nv_compiler_options cl_nv_copy_opts cl_nv_device_attribute_query cl_nv_kernel_attribute
    cl_nv_pragma_unroll
";

const ICD: &str = "cl_khr_icd";

/// A `cl_name_version`: the version, then the name.
type Versioned = [u8; 68];

fn is_allowed(name: &str) -> bool {
    let matches = |entry: &str| {
        entry
            .strip_suffix('*')
            .map_or(entry == name, |family| name.starts_with(family))
    };
    ALLOWED.split_whitespace().any(matches)
}

/// Cuts an extension string and its versioned list down to the same names.
pub(crate) fn filter(facts: &mut Facts, string: u32, list: u32) {
    let names = facts.text(string);
    if !names.split_whitespace().all(is_allowed) {
        let kept: Vec<_> = names
            .split_whitespace()
            .filter(|name| is_allowed(name))
            .collect();
        facts.amend(string, format!("{}\0", kept.join(" ")).as_bytes());
    }
    let keep = |mut entry: Versioned| {
        let name = std::ffi::CStr::from_bytes_until_nul(&entry[4..])
            .ok()?
            .to_str()
            .ok()?;
        let allowed = is_allowed(name);
        if name == ICD {
            // The client implements the first version, whatever the driver does.
            entry[..4].copy_from_slice(&(1u32 << 22).to_le_bytes());
        }
        allowed.then_some(entry)
    };
    let kept: Vec<_> = facts.list(list).into_iter().filter_map(keep).collect();
    facts.amend(list, kept.as_flattened());
}

/// The device queries of OpenCL 3.0 and of the allowed extensions, apart from those that the client
/// answers itself.
pub(crate) fn device_queries() -> impl Iterator<Item = u32> {
    let ranges = [
        cl::CL_DEVICE_TYPE..=cl::CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED,
        cl::CL_DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES_KHR
            ..=cl::CL_DEVICE_KERNEL_CLOCK_CAPABILITIES_KHR,
        0x12B9..=0x12BB, // cl_khr_spirv_queries
        0x2035..=0x2035, // cl_khr_subgroup_named_barrier
        0x4000..=0x400A, // NVIDIA's attributes
        0x4030..=0x404D, // AMD's attributes, and atomic counters
        0x40BF..=0x40BF, // cl_arm_core_id
        0x40E0..=0x40E0, // cl_khr_spir
        0x4108..=0x4108, // cl_intel_required_subgroup_size
        0x410F..=0x410F, // cl_khr_pci_bus_info
        0x4230..=0x4233, // cl_ext_cxx_for_opencl and cl_ext_float_atomics
        0x4250..=0x4256, // Intel's attributes
    ];
    let own = [
        cl::CL_DEVICE_PLATFORM,
        cl::CL_DEVICE_PARENT_DEVICE,
        cl::CL_DEVICE_REFERENCE_COUNT,
    ];
    ranges
        .into_iter()
        .flatten()
        .filter(move |name| !own.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_string_and_the_list_keep_the_same_names() {
        let names = [
            "cl_khr_gl_sharing",
            "cl_khr_subgroup_ballot",
            "cl_khr_semaphore",
            "cl_khr_fp64",
        ];
        let entry = |name: &str| [&[0, 0, 0x40, 0], format!("{name:\0<64}").as_bytes()].concat();
        let mut facts = Facts::default();
        facts
            .0
            .insert(1, Ok(format!("{}\0", names.join("  ")).into_bytes().into()));
        facts.0.insert(2, Ok(names.map(entry).concat().into()));
        filter(&mut facts, 1, 2);
        assert_eq!(facts.text(1), "cl_khr_subgroup_ballot cl_khr_fp64");
        assert_eq!(
            facts.get(2).unwrap(),
            [entry(names[1]), entry(names[3])].concat()
        );
    }
}
