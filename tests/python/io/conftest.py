import pytest


@pytest.fixture(scope="module")
def servers():
    """A server for each object store, and one that notes requests meant for any other address."""
    # The environment of the oldest packages has no emulators.
    import azure_server
    from gcs_server import GcsServer
    from loopback_server import Trap
    from s3_server import S3Buckets

    servers = {"s3": S3Buckets(), "gcs": GcsServer(), "azure": azure_server.AzureServer()}
    servers["trap"] = Trap()
    yield servers
    for server in servers.values():
        server.stop()
