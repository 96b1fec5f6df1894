//! rooflight's conformance suite and benchmark grid.
