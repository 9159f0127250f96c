"""What `stoker.spark` and `stoker.ray` share. Nothing here imports Spark or Ray.

The driver checks a model and pins it as a `ModelSpec`. A task finds its `DeviceAssignment`, gets
the spec's model from its `Worker`, and sends a `Report` back, which `Totals` adds up.
"""
