"""Adapters for users' own models. The engine batches, checks and retries; these only translate.

Each framework is imported only by the module that adapts it.
"""
