"""Adapters for external models: those that a Python framework or a user's function runs.

The engine batches, checks and retries; these only translate. Each framework is imported only by
the module that adapts it.
"""
