//! What the functions return. Paths are strings, because `pathlib` is slow to import.

use std::ffi::OsStr;

use ldgpu::Kind;
use ldgpu::finder::{Source, doctor};
use pyo3::prelude::*;

use crate::errors;

pub(crate) const KINDS: [(&str, Kind); 5] = [
    ("library", Kind::Library),
    ("headers", Kind::Headers),
    ("program", Kind::Program),
    ("static", Kind::Static),
    ("bitcode", Kind::Bitcode),
];

/// A file that was found. It can be used wherever a path can.
#[pyclass(frozen, module = "ldgpu")]
pub(crate) struct Found(pub(crate) ldgpu::Found);

#[pymethods]
impl Found {
    /// Its name in the catalogue.
    #[getter]
    fn name(&self) -> &str {
        self.0.name
    }

    /// What sort of file it is.
    #[getter]
    fn kind(&self) -> Option<&str> {
        let known = KINDS.iter().find(|(_, kind)| *kind == self.0.kind);
        known.map(|(name, _)| *name)
    }

    /// Its absolute path. For headers, the folder to include them from.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path.as_os_str()
    }

    /// The major version of CUDA that it belongs to, if any.
    #[getter]
    fn cuda(&self) -> Option<u32> {
        self.0.cuda
    }

    /// The step of the search that led to it.
    #[getter]
    fn source(&self) -> &'static str {
        source(self.0.source)
    }

    /// What may yet go wrong with it.
    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }

    /// Every candidate, and what became of it.
    #[getter]
    fn explanation(&self) -> String {
        self.0.explanation.to_string()
    }

    fn __fspath__(&self) -> &OsStr {
        self.path()
    }

    fn __str__(&self) -> &OsStr {
        self.path()
    }

    fn __repr__(&self) -> String {
        format!("<ldgpu.Found {} at {:?}>", self.0.name, self.0.path)
    }
}

/// A loaded library. It is never unloaded.
#[pyclass(frozen, module = "ldgpu")]
pub(crate) struct Library(pub(crate) &'static ldgpu::Library);

#[pymethods]
impl Library {
    /// Its name in the catalogue.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The path that it was loaded by.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// The major version of CUDA that it belongs to. The driver belongs to none.
    #[getter]
    fn cuda(&self) -> Option<u32> {
        self.0.cuda()
    }

    /// The step of the search that led to it.
    #[getter]
    fn source(&self) -> Option<&'static str> {
        self.0.source().map(source)
    }

    /// The system loader's handle, which must not be closed.
    #[getter]
    fn handle(&self) -> usize {
        self.0.handle()
    }

    /// The address of a function or variable.
    fn symbol(&self, py: Python<'_>, name: &str) -> PyResult<usize> {
        let address = py.detach(|| Ok(self.0.address(name, None)?.as_ptr() as usize));
        address.map_err(errors::of_loader)
    }

    fn __fspath__(&self) -> &OsStr {
        self.path()
    }

    fn __repr__(&self) -> String {
        format!("<ldgpu.Library {} at {:?}>", self.0.name(), self.0.path())
    }
}

/// What `doctor` saw. As a string, it is what `ldgpu doctor` prints.
#[pyclass(frozen, module = "ldgpu")]
pub(crate) struct Report(pub(crate) doctor::Report);

#[pymethods]
impl Report {
    /// The major version of the chosen set.
    #[getter]
    fn cuda(&self) -> Option<u32> {
        self.0.cuda
    }

    /// The chosen set.
    #[getter]
    fn libraries(&self) -> Vec<Found> {
        self.0.libraries.iter().cloned().map(Found).collect()
    }

    /// What is wrong.
    #[getter]
    fn problems(&self) -> Vec<Problem> {
        self.0.problems.iter().cloned().map(Problem).collect()
    }

    /// All of it, as `ldgpu doctor --json` gives it.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let text = serde_json::to_string(&self.0);
        let text = text.map_err(|error| errors::Error::new_err(error.to_string()))?;
        py.import("json")?.call_method1("loads", (text,))
    }

    /// At a prompt, `doctor()` should show the report.
    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// Something that is wrong.
#[pyclass(frozen, module = "ldgpu")]
pub(crate) struct Problem(doctor::Problem);

#[pymethods]
impl Problem {
    /// What goes wrong, and why.
    #[getter]
    fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The file or folder at fault.
    #[getter]
    fn file(&self) -> Option<&OsStr> {
        self.0.file.as_ref().map(|file| file.as_os_str())
    }

    /// What to do.
    #[getter]
    fn fix(&self) -> &str {
        &self.0.fix
    }

    fn __repr__(&self) -> String {
        format!("<ldgpu.Problem {:?}>", self.0.cause)
    }
}

fn source(source: Source) -> &'static str {
    match source {
        Source::Loaded => "loaded",
        Source::SitePackages => "site-packages",
        Source::Conda => "conda",
        Source::System(_) => "system",
        Source::Variable(name) => name,
        Source::Canary => "toolkit",
        Source::InstallFolder => "install-folder",
        Source::Wsl => "wsl",
        Source::Compat => "compat",
        Source::OpenClVendors => "opencl-vendors",
    }
}
