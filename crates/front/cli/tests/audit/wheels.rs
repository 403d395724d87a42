//! Wheels: their layout, what they bundle, and those that must be refused.

use std::fs;

use crate::{Folder, string};

/// An extension module that needs a bundled library, which needs one from another wheel.
fn packages() -> Folder {
    Folder::built(
        &[
            ("base.c", "int base(void) { return 0; }"),
            ("help.c", "int base(void); int help(void) { return base(); }"),
            ("ext.c", "int help(void), PyModule_Create2(void); int PyInit_ext(void) { return help() + PyModule_Create2(); }"),
            ("pkg/__init__.py", ""),
        ],
        "mkdir pkg.libs base-1.data base-1.data/platlib base-1.data/platlib/base; base=base-1.data/platlib/base
         cc -shared -fPIC base.c -o $base/libbase.so
         cc -shared -fPIC help.c -o pkg.libs/libhelp.so -L$base -lbase
         cc -shared -fPIC ext.c -o pkg/ext.so -Lpkg.libs -lhelp \
             -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../pkg.libs:$ORIGIN/../base'
         zip -qr pkg-1-cp311.whl pkg pkg.libs; zip -qr base-1-py3.whl base-1.data",
    )
}

#[test]
fn wheels_are_audited_as_installed_together() {
    let folder = packages();
    let alone = folder.audit("ldgpu audit deps pkg-1-cp311.whl");
    alone.expect(1, &["library-not-found: libbase.so"; 2]);
    let audit = folder
        .audit("mkdir tmp; TMPDIR=tmp ldgpu audit deps *.whl")
        .expect(0, &[]);
    let module = audit
        .reports()
        .iter()
        .find(|report| report["subject"] == "ext.so")
        .unwrap();
    assert_eq!(module["path"], "pkg-1-cp311.whl/pkg/ext.so");
    assert_eq!(
        module["libraries"][1]["path"],
        "base-1-py3.whl/base-1.data/platlib/base/libbase.so"
    );
    folder.run("rmdir tmp; mkdir dist; cp *.whl dist; cp pkg-1-cp311.whl dist/pkg-1-cp312.whl");
    assert_eq!(
        folder
            .audit("ldgpu audit deps dist")
            .expect(0, &[])
            .reports()
            .len(),
        5
    );
    assert!(
        folder
            .run("zip -q pure-1-any.whl main.c; ldgpu audit deps pure-1-any.whl")
            .starts_with("0 ELF files")
    );
}

#[test]
fn hard_links_are_weighed_and_a_bundled_driver_is_a_fault() {
    let folder = Folder::built(
        &[
            ("gpu.c", "int puts(const char *); char bulk[2000000] = {1}; int NAME(void) { return puts(bulk); }"),
            ("ext.c", "int cublasCreate(void), cuInit(void); int use(void) { return cublasCreate() + cuInit(); }"),
        ],
        "mkdir cuda pkg; shared='cc -shared -fPIC -Wl,--no-as-needed'
         $shared gpu.c -DNAME=cublasLtCreate -o cuda/libcublasLt.so.12 -Wl,-soname,libcublasLt.so.12
         $shared gpu.c -DNAME=cublasCreate -o cuda/libcublas.so.12 -Wl,-soname,libcublas.so.12 cuda/libcublasLt.so.12
         $shared gpu.c -DNAME=cuInit -o cuda/libcuda.so.1 -Wl,-soname,libcuda.so.1
         $shared ext.c -o ext.so cuda/libcublas.so.12 cuda/libcuda.so.1
         driver=libcuda-0123abcd.so.570.86.10
         $shared gpu.c -DNAME=cuInit -o pkg/$driver -Wl,-soname,$driver
         $shared main.c -o pkg/ext.so pkg/$driver -Wl,-rpath,'$ORIGIN'; zip -qr pkg.whl pkg",
    );
    let audit = folder.audit("LD_LIBRARY_PATH=cuda ldgpu audit deps ext.so");
    let audit = audit.expect(0, &["?hard-link: libcublas.so.12 libcuda.so.1"]);
    let size = |name| fs::metadata(folder.path(name)).unwrap().len();
    assert_eq!(
        audit.reports()[0]["bundle_bytes"],
        size("cuda/libcublas.so.12") + size("cuda/libcublasLt.so.12")
    );
    assert!(
        string(&audit.finding("hard-link")["hint"]).starts_with("`ldgpu stub cublas cuda -o DIR`")
    );
    assert!(
        folder
            .run("LD_LIBRARY_PATH=cuda ldgpu audit deps ext.so")
            .ends_with("would add 4.0 MB\n")
    );
    let bundled = "bundled-driver: libcuda-0123abcd.so.570.86.10";
    folder
        .audit("ldgpu audit deps pkg/ext.so")
        .expect(1, &[bundled]);
    folder
        .audit("ldgpu audit deps pkg.whl")
        .expect(1, &[bundled; 2]);
}

#[test]
fn bad_wheels_are_refused() {
    let folder = packages();
    let command = "ldgpu audit deps bad.whl";
    folder.run("head -c 3000 pkg-1-cp311.whl > bad.whl");
    folder.refuses(command, "truncated or damaged");
    folder.run("rm bad.whl; cp pkg/ext.so big.so; truncate -s 80M big.so; zip -q bad.whl big.so");
    folder.refuses(command, "its unpacked size is over the limit");

    // The same entry, said to be small.
    let mut bytes = fs::read(folder.path("bad.whl")).unwrap();
    let size = (80_u32 << 20).to_le_bytes();
    while let Some(at) = bytes.windows(4).position(|window| window == size) {
        bytes[at..at + 4].copy_from_slice(&20_000_u32.to_le_bytes());
    }
    folder.write("bad.whl", bytes);
    folder.refuses(command, "truncated or damaged");

    folder.run("rm bad.whl; cd pkg.libs; zip -q ../bad.whl ../pkg/ext.so");
    folder.refuses(command, "leads out of it");
    folder.run("rm bad.whl; echo MZ > ext.pyd; zip -q bad.whl ext.pyd");
    folder.refuses(command, "its code is a Windows PE file");
}
