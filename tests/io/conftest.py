import os
from unittest import mock

import pytest


@pytest.fixture(scope="session")
def s3_server():
    """`storage_options` for an S3 server on loopback that has an empty bucket named "bucket"."""
    import s3fs
    from moto.server import ThreadedMotoServer

    with mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"):
        server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        try:
            host, port = server.get_host_and_port()
            options = {
                "key": "dummy-key",
                "secret": "dummy-secret",
                "endpoint_url": f"http://{host}:{port}",
            }
            s3fs.S3FileSystem(**options).mkdir("bucket")
            yield options
        finally:
            server.stop()
