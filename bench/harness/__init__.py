"""What the benchmarks share: workloads, timing, accuracy checks and reports."""
