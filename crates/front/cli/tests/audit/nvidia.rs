//! NVIDIA's own files.

#![cfg(target_arch = "x86_64")]

use crate::{Audit, Folder, cached, names, string};

const LIBRARIES: &str = "audit-conda/targets/x86_64-linux/lib";

#[track_caller]
fn expect_the_clash(audit: &Audit) {
    let finding = audit.finding("undefined-symbol");
    assert_eq!(audit.status, 1);
    assert!(names(&finding["items"]).contains("__nvJitLinkComplete_12_4@libnvJitLink.so.12"));
    assert!(
        string(&finding["cause"]).contains("nvjitlink/lib/libnvJitLink.so.12"),
        "{finding}"
    );
}

#[test]
fn cusparse_clashes_with_an_old_nvjitlink() {
    let (folder, site) = (Folder::new(), cached("audit-wheels/site"));
    let cusparse = format!("{site}/nvidia/cusparse/lib/libcusparse.so.12");
    assert!(
        crate::text(&folder.attempt(&format!("ldd -r {cusparse}")))
            .contains("__nvJitLinkComplete_12_4")
    );
    expect_the_clash(&folder.audit(&format!("ldgpu audit deps {cusparse}")));
    expect_the_clash(&folder.audit(&format!("ldgpu audit deps {site}")));

    let (old, new) = (
        format!("{site}/nvidia/nvjitlink/lib"),
        cached("audit-wheels/new/nvidia/nvjitlink/lib"),
    );
    let with = |path: String| {
        folder.audit(&format!(
            "LD_LIBRARY_PATH={path} ldgpu audit deps {cusparse}"
        ))
    };
    with(new.clone()).expect(0, &[]);
    let audit = with(format!("{old}:{new}"));
    assert!(
        string(&audit.finding("shadowed")["items"][0]["detail"]).contains(&format!("hides {new}"))
    );
}

#[test]
#[ignore = "slow: unpacks 330 MB without optimisation"]
fn the_clash_is_found_in_the_wheels_themselves() {
    expect_the_clash(&Folder::new().audit(&format!(
        "ldgpu audit deps {}/*.whl",
        cached("audit-wheels")
    )));
}

#[test]
fn link_stubs_are_faults_wherever_they_are_copied() {
    let (folder, stubs) = (Folder::new(), cached(&format!("{LIBRARIES}/stubs")));
    folder.run(&format!("mkdir pkg; cp {stubs}/libcuda.so pkg/libcuda.so.1; cp {stubs}/libnvrtc.so pkg; zip -qr pkg.whl pkg"));
    let audit = folder.audit("ldgpu audit deps pkg.whl");
    audit.expect(1, &["link-stub: libcuda.so.1", "link-stub: libnvrtc.so.12"]);
    folder.run("cc main.c -Wl,--no-as-needed pkg/libcuda.so.1");
    let audit = folder.audit("LD_LIBRARY_PATH=pkg ldgpu audit deps a.out");
    assert_eq!(audit.finding("link-stub")["severity"], "fault");
    assert_eq!(
        audit.finding("hard-link")["items"][0]["name"],
        "libcuda.so.1"
    );
}

#[test]
fn the_device_runtime_needs_a_device_link() {
    let (folder, libraries) = (Folder::new(), cached(LIBRARIES));
    let archives = format!("{libraries}/libcudadevrt.a {libraries}/libcudart_static.a");
    let audit = folder.audit(&format!("ldgpu audit static {archives}"));
    let symbol = names(&audit.finding("device-link")["items"])
        .pop_first()
        .unwrap();
    assert_eq!(audit.summary().1.len(), 1, "{:#}", audit.json);
    let link = format!("cc main.c -Wl,--whole-archive {archives} -Wl,--no-whole-archive");
    assert!(
        folder
            .fail(1, &link)
            .contains(&format!("undefined reference to `{symbol}'"))
    );
}

#[test]
fn a_member_with_more_than_65535_sections_is_read() {
    let (folder, libraries) = (Folder::new(), cached(LIBRARIES));
    let audit = folder.audit(&format!(
        "ldgpu audit static {libraries}/libnvrtc_static.a --shared {libraries}/stubs/libnvrtc.so"
    ));
    let finding = audit.finding("sub-library");
    assert!(string(&finding["items"][0]["found_in"]).contains("libnvrtc-builtins_static"));
    assert!(
        audit
            .summary()
            .1
            .iter()
            .all(|line| !line.starts_with("missing-export")),
        "{:#}",
        audit.json
    );
}
