"""What environments and learners both stand on: compilation, random streams and argument checks."""
