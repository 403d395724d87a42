//! This machine's own programs and libraries.

use std::fs;
use std::path::PathBuf;

use ldgpu_binary::{Binary, Machine};

use crate::Outcome;

fn agrees_on_every(step: usize) {
    let libraries = format!("/usr/lib/{}", Machine::HOST.multiarch().unwrap());
    let entries = ["/usr/bin", &libraries]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let files = entries
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().unwrap().is_file());
    let mut files: Vec<PathBuf> = files.map(|entry| entry.path()).collect();
    files.retain(|file| {
        Binary::open(file)
            .is_ok_and(|binary| binary.machine() == Machine::HOST && !binary.needed().is_empty())
    });
    files.sort();
    assert!(files.len() > 100);
    for file in files.iter().step_by(step) {
        assert_eq!(
            Outcome::modelled(file, ""),
            Outcome::real(file, ""),
            "{file:?}"
        );
    }
}

#[test]
fn agrees_with_the_loader_on_a_sample() {
    agrees_on_every(10);
}

#[test]
#[ignore = "slow: asks the loader about every program and library"]
fn agrees_with_the_loader_on_all() {
    agrees_on_every(1);
}
