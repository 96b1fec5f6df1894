"""What each part of a measurement times. A module has `measure`, and `preparations` if it compiles."""
