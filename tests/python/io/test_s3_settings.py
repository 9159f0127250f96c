"""A private S3 store's settings are honoured, by the engine and by deltalake.

The AWS SDK for C++ uses no proxy, so the trap would get only deltalake's stray requests.
"""

import json
import os
import ssl
import subprocess

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from loopback_server import Trap
from numbered_job import job_arguments
from s3_server import S3Server

KEYS = "aws_access_key_id = from-profile\naws_secret_access_key = made-up\n"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A private authority's file, and a context that serves 127.0.0.1 under it."""
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for more in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=store -keyout store.key -out store.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ]:
        subprocess.run(f"{request} {more}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "store.pem", folder / "store.key")
    return folder / "ca.pem", context


@pytest.fixture(scope="module")
def servers(certificate, tmp_path_factory):
    """Two doors to one store, which holds a Delta table of three rows."""
    plain, secure = S3Server(), S3Server(certificate[1])
    table = tmp_path_factory.mktemp("table")
    write_deltalake(table, pa.table({"id": [0, 1, 2], "text": ["words"] * 3}))
    plain.client.create_bucket(Bucket="private")
    for file in table.rglob("*.*"):
        key = f"table/{file.relative_to(table)}"
        plain.client.put_object(Bucket="private", Key=key, Body=file.read_bytes())
    yield plain, secure
    plain.stop()
    secure.stop()


@pytest.fixture
def read_table(servers, run_stoker, tiny_model, tmp_path, monkeypatch):
    """Reads it under a config file and variables. A request to the trap fails the test."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    trap = Trap()

    def read_table(config, status=0, **variables):
        (tmp_path / ".aws").mkdir(exist_ok=True)
        (tmp_path / ".aws/config").write_text(config)
        for server in servers:
            server.signatures.clear()
        environment = trap.environment | {"HOME": str(tmp_path)} | variables
        job = job_arguments(tiny_model, "s3a://private/table", "-")
        ran = run_stoker(*job, env=environment, status=status)
        if status == 0:
            assert [json.loads(row)["id"] for row in ran.stdout.splitlines()] == [0, 1, 2]
        return ran.stderr

    yield read_table
    trap.stop()
    assert not trap.requests


def test_a_profile_gives_the_endpoint_region_certificate_and_keys(servers, certificate, read_table):
    config = f"[profile own]\nendpoint_url = {servers[1].url}\nregion = rack-1\n{KEYS}"
    assert "certificate" in read_table(config, status=1, AWS_PROFILE="own")
    read_table(f"{config}ca_bundle = {certificate[0]}\n", AWS_PROFILE="own")
    assert servers[1].signatures == {("from-profile", "rack-1")}


def test_a_services_section_comes_before_the_profile(servers, read_table):
    read_table(
        f"\ufeff# Saved on Windows\r\n[default]\r\nendpoint_url = {servers[1].url}\r\n"
        "services = local ; the rack\r\n\r\n[services local]\r\nsts =\r\n"
        f"  endpoint_url = {servers[1].url}\r\ns3 =\r\n  endpoint_url = {servers[0].url}\r\n",
        AWS_ACCESS_KEY_ID="given",
        AWS_SECRET_ACCESS_KEY="made-up",
    )
    assert servers[0].signatures == {("given", "us-east-1")}


def test_variables_come_before_the_files(servers, certificate, read_table):
    read_table(
        f"[default]\nendpoint_url = {servers[0].url}\nregion = rack-1\nca_bundle = none\n{KEYS}",
        AWS_ENDPOINT_URL=servers[0].url,
        AWS_ENDPOINT_URL_S3=servers[1].url,
        AWS_DEFAULT_REGION="rack-2",
        AWS_CA_BUNDLE=str(certificate[0]),
    )
    assert [server.signatures for server in servers] == [set(), {("from-profile", "rack-2")}]


def test_a_bucket_in_another_region_is_followed_there(servers, read_table, monkeypatch):
    monkeypatch.setattr(servers[0], "only_region", "eu-west-1")
    read_table(f"[default]\nendpoint_url = {servers[0].url}\nregion = us-west-2\n{KEYS}")
    assert {region for _, region in servers[0].signatures} == {"us-west-2", "eu-west-1"}


def test_settings_that_lead_nowhere_are_refused(read_table, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "no_region")  # From this, the SDK can make no address.
    assert "have no profile onw" in read_table("[profile own]\n", status=1, AWS_PROFILE="onw")
    assert "no section [services rack]" in read_table("[default]\nservices = rack\n", status=1)
    assert "in AWS_PROFILE" in read_table("[profile own]\n", status=1, AWS_DEFAULT_PROFILE="own")
