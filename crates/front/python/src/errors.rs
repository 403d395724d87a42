//! The exceptions.

use ldgpu::{ErrorKind, finder};
use pyo3::exceptions::PyRuntimeError;
use pyo3::{PyErr, create_exception};

create_exception!(ldgpu, Error, PyRuntimeError, "Any failure of ldgpu.");
create_exception!(
    ldgpu,
    NotFoundError,
    Error,
    "No usable copy of the file was found."
);
create_exception!(
    ldgpu,
    UnknownNameError,
    NotFoundError,
    "The catalogue has no such name."
);
create_exception!(
    ldgpu,
    UnavailableError,
    NotFoundError,
    "It is not made for this platform."
);
create_exception!(
    ldgpu,
    LoadError,
    Error,
    "The system refused a library, or it lacks a symbol."
);

pub(crate) fn of_finder(error: &finder::Error) -> PyErr {
    let text = error.to_string();
    match error {
        finder::Error::Unknown { .. } => UnknownNameError::new_err(text),
        finder::Error::Unavailable { .. } => UnavailableError::new_err(text),
        _ => NotFoundError::new_err(text),
    }
}

pub(crate) fn of_loader(error: ldgpu::Error) -> PyErr {
    match error.kind() {
        ErrorKind::NotFound(cause) => of_finder(cause),
        _ => LoadError::new_err(error.to_string()),
    }
}
