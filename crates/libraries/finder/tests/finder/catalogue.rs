//! The catalogue's answers about names.

use ldgpu_finder::catalogue::{Family, entries, identify, lookup};
use ldgpu_finder::{Format, Kind};

use crate::tree::Tree;

#[test]
fn every_file_name_leads_back_to_its_library() {
    for entry in entries(Kind::Library) {
        for name in entry
            .file_names(Format::Elf)
            .chain(entry.file_names(Format::Pe))
        {
            assert_eq!(
                identify(&name.replace('*', "2")).unwrap().0.name,
                entry.name
            );
        }
    }
}

#[test]
fn every_entry_can_be_searched_for() {
    let tree = Tree::new();
    for entry in entries(Kind::Library) {
        let name = entry.file_names(Format::Elf).next().unwrap();
        tree.plain(&format!("lib/{name}"));
    }
    tree.plain("lib/libnvrtc-builtins.so.13.0");
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "lib")]);
    for entry in Kind::ALL.into_iter().flat_map(entries) {
        let found = finder.find(entry.kind, entry.name, None);
        assert_eq!(found.is_ok(), entry.kind == Kind::Library, "{}", entry.name);
    }
}

#[test]
fn file_names_are_identified() {
    let identified = |name| {
        identify(name).map(|(entry, majors)| (entry.name, entry.family(), majors.to_string()))
    };
    assert_eq!(
        identified("libcuda.so.1"),
        Some(("cuda", Family::Driver, "".into()))
    );
    assert_eq!(
        identified("libcuda.so.580.95.05"),
        Some(("cuda", Family::Driver, "".into()))
    );
    assert_eq!(
        identified("libcusparse.so.12.5.10.65"),
        Some(("cusparse", Family::Toolkit, "12 or 13".into()))
    );
    assert_eq!(
        identified("libcudnn_ops.so.9"),
        Some(("cudnn", Family::AddOn, "".into()))
    );
    assert_eq!(
        identified("CUBLAS64_11.DLL"),
        Some(("cublas", Family::Toolkit, "11".into()))
    );
    for other in [
        "libc.so.6",
        "libcudart.so.12.bak",
        "libcuda_extra.so.1",
        "lib.so",
        "libcu.so",
        "",
    ] {
        assert_eq!(identified(other), None, "{other}");
    }
}

#[test]
fn names_are_taken_as_people_type_them() {
    let meant = |kind, text| lookup(kind, text).map(|(entry, _)| (entry.kind, entry.name));
    assert_eq!(
        meant(None, " NVJITLINK\r"),
        Some((Kind::Library, "nvJitLink"))
    );
    assert_eq!(meant(None, "libnvvm.so.4"), Some((Kind::Library, "nvvm")));
    assert_eq!(meant(None, "libdevice"), Some((Kind::Bitcode, "device")));
    assert_eq!(
        meant(None, "cuda_runtime.h"),
        Some((Kind::Headers, "cudart"))
    );
    assert_eq!(meant(None, "nvcc"), Some((Kind::Program, "nvcc")));
    assert_eq!(
        meant(Some(Kind::Headers), "nvcc"),
        Some((Kind::Headers, "nvcc"))
    );
}
