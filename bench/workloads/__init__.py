"""What is timed: inputs, and the same computation as each library spells it."""
