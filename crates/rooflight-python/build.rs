//! macOS needs these to link a module that is built without maturin, as the tests' is.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
