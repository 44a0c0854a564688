"""The real download, from small mirrors on this machine."""

import hashlib
import io
import json
import socket
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rattler

from stanreg.core.errors import ToolchainError
from stanreg.engine import toolchain
from stanreg.engine.cmdstan.fetch import channel_in


def publish(channel, name, version, files):
    """Write a conda package, and give its line for the index."""
    record = {"name": name, "version": version, "build": "default_0", "build_number": 0, "depends": []}
    record["subdir"] = str(rattler.Subdir.current())
    paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
    described = {
        "info/index.json": json.dumps(record).encode(),
        "info/paths.json": json.dumps(paths).encode(),
    }
    path = channel / record["subdir"] / f"{name}-{version}-default_0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for member, content in (files | described).items():
            info = tarfile.TarInfo(member)
            info.size, info.mode = len(content), 0o755
            archive.addfile(info, io.BytesIO(content))
    content = path.read_bytes()
    return {path.name: record | {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}}


@pytest.fixture
def condarc(fake, monkeypatch):
    for name in ("CMDSTAN", "STANREG_NO_INSTALL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("CONDARC", str(fake.root / ".condarc"))
    return fake.root / ".condarc"


@pytest.fixture
def mirror(fake):
    """Serves the fake CmdStan. While the file `stall` exists, it hangs on every package."""
    channel = fake.root / "mirror/conda-forge"
    own = channel / str(rattler.Subdir.current())
    for folder in (own, channel / "noarch"):
        folder.mkdir(parents=True)
        (folder / "repodata.json").write_text("{}")
    found = (path for path in fake.home.rglob("*") if path.is_file())
    files = {f"bin/cmdstan/{path.relative_to(fake.home)}": path.read_bytes() for path in found}
    packages = publish(channel, "cmdstan", "2.39.0", files) | publish(channel, "clangxx", "21.1", {"c": b""})
    packages |= publish(channel, "cmdstan", "2.99.0", {"untested": b""})
    (own / "repodata.json").write_text(json.dumps({"packages": packages}))
    over = threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith(".tar.bz2") and (fake.root / "stall").exists():
                over.wait()
            else:
                super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=channel.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        over.set()
        server.shutdown()


def test_a_mirror_in_condarc_is_used(condarc, mirror):
    condarc.write_text(f"channel_alias: {mirror}\n")
    assert toolchain.require().version == (2, 39, 0)


def test_a_crash_in_pythons_shutdown_loses_no_install(fake, condarc, mirror, monkeypatch):
    # rattler's threads crash there now and then. This stands for one that always does.
    (fake.root / "sitecustomize.py").write_text("import atexit, os; atexit.register(os._exit, 139)")
    monkeypatch.setenv("PYTHONPATH", str(fake.root))
    condarc.write_text(f"channel_alias: {mirror}\n")
    assert toolchain.require().version == (2, 39, 0)


def test_a_silent_proxy_in_condarc_times_out(condarc, mirror, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        proxy = f"proxy_servers: {{http: 'http://127.0.0.1:{silent.getsockname()[1]}'}}"
        condarc.write_text(f"channel_alias: {mirror}\n{proxy}\nremote_read_timeout_secs: 0.5\n")
        with pytest.raises(ToolchainError, match="sent nothing"):
            toolchain.require()
        silent.settimeout(5)
        with silent.accept()[0] as asked:
            assert f"{mirror}/conda-forge".encode() in asked.recv(1000)


def test_a_mirror_that_stalls_on_a_package_times_out(fake, condarc, mirror):
    (fake.root / "stall").touch()
    condarc.write_text(f"channel_alias: {mirror}\nremote_read_timeout_secs: 1\n")
    with pytest.raises(ToolchainError, match="sent nothing for 1 s"):
        toolchain.require()
    assert toolchain.list_cache() == []


def test_a_silent_mirror_times_out_and_its_password_is_not_shown(condarc):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        condarc.write_text(f"channel_alias: http://me:secret@{address}\nremote_read_timeout_secs: 0.5\n")
        with pytest.raises(ToolchainError, match=rf"//\*\*\*{address}/conda-forge sent nothing.*stanli"):
            toolchain.require()


@pytest.mark.parametrize(
    "settings",
    [
        {"channel_alias": "https://mirror.example/c/"},
        {"channels": ["defaults", "https://mirror.example/c/conda-forge"]},
        {
            "custom_channels": {"conda-forge": "https://mirror.example/c"},
            "channel_alias": "https://no.example",
        },
        {"mirrored_channels": {"conda-forge": ["https://mirror.example/c/conda-forge"]}},
        {"custom_multichannels": {"conda-forge": ["https://mirror.example/c/conda-forge"]}},
    ],
)
def test_each_way_to_name_a_mirror(settings):
    assert channel_in(settings) == "https://mirror.example/c/conda-forge"


def test_other_channels_are_not_used():
    assert channel_in({"channels": ["https://mirror.example/bioconda"]}) == "conda-forge"
