"""The client and the service share no file, and each works whatever happens to the other."""

import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydantic
import pytest

from tests.adoption.recipes import ROOT
from tests.upgrade.released import FORMAT_1

NAMES = {"client": "sendonce-outbox", "service": "sendonce"}

USE_THE_CLIENT = """
import sendonce.outbox.django
from sendonce.outbox import Email, drivers
assert Email.__module__ == "sendonce.outbox.message"
print(drivers.__file__)
"""
USE_THE_SERVICE = """
import sys, sendonce.testing, sendonce.consumers.settings
copies = {name for name in sys.modules if name.endswith("outbox.message")}
assert copies == {"sendonce.outbox.message"}, copies
"""


def run(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def source_files():
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines()
    return [name for name in listed if (ROOT / name).exists()]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Built from git URLs, but for today's service: its folder holds an old build's leftovers."""
    clone = tmp_path_factory.mktemp("clone")
    for name in source_files():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@shop.example")
    for arguments in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "All")):
        run("git", *arguments, cwd=clone)
    leftover = clone / "build/lib/sendonce/outbox/leftover.py"
    leftover.parent.mkdir(parents=True)
    leftover.touch()
    sources = {
        "service": clone,
        "client": f"git+{clone.as_uri()}#subdirectory=outbox",
        "old client": f"git+{ROOT.as_uri()}@{FORMAT_1}#subdirectory=outbox",
    }
    folders = [tmp_path_factory.mktemp("wheel") for _ in sources]

    def build(source, folder):
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, source)
        [wheel] = folder.iterdir()
        return wheel

    with ThreadPoolExecutor() as pool:
        return dict(zip(sources, pool.map(build, sources.values(), folders), strict=True))


class Environment:
    """A new one that borrows the tests' libraries, but not their editable sendonce."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self._folder, self._python = folder, folder / "bin" / "python"
        [packages] = folder.glob("lib/*/site-packages")
        (packages / "libraries.pth").write_text(str(Path(pydantic.__file__).parents[1]))

    def install(self, wheel):
        options = ("--no-deps", "--no-index", "--no-compile", "--force-reinstall")
        self._run("-m", "pip", "install", *options, wheel)

    def remove(self, name):
        self._run("-m", "pip", "uninstall", "--yes", name)

    def outbox_in_use(self, with_service):
        program = USE_THE_CLIENT + (USE_THE_SERVICE if with_service else "")
        module = Path(self._run("-c", program).strip())
        assert module.is_relative_to(self._folder)
        return "service" if "_service" in module.parts else "client"

    def _run(self, *arguments):
        return run(self._python, "-I", *arguments, cwd=self._folder)


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def test_the_wheels_hold_the_source_and_share_no_file(wheels):
    service, client = files_in(wheels["service"]), files_in(wheels["client"])
    assert not service & (client | files_in(wheels["old client"]))

    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"tests", "bench"}
    source = {f"sendonce/{name}" for name in source_files() if name.split("/")[0] in packages}
    source.remove("sendonce/outbox/pyproject.toml")
    assert client == {name for name in source if name.startswith("sendonce/outbox/")}
    in_folders = {name.replace("/_service/", "/") for name in service if name.count("/") > 1}
    assert in_folders == source


@pytest.mark.parametrize(("first", "second"), [("client", "service"), ("service", "client")])
def test_each_works_alone_and_outlasts_the_other(wheels, tmp_path, first, second):
    environment = Environment(tmp_path)
    environment.install(wheels[first])
    environment.install(wheels[second])
    assert environment.outbox_in_use(with_service=True) == "service"
    environment.remove(NAMES[first])
    assert environment.outbox_in_use(with_service=second == "service") == second


def test_the_released_client_beside_the_service_is_unused_and_can_be_upgraded(wheels, tmp_path):
    environment = Environment(tmp_path)
    environment.install(wheels["service"])
    for client in ("old client", "client"):
        environment.install(wheels[client])
        assert environment.outbox_in_use(with_service=True) == "service"


def test_the_client_has_the_version_and_bounds_of_the_service():
    client, service = project(ROOT / "outbox"), project(ROOT)
    assert client["version"] == service["version"]
    needs = client["dependencies"] + client["optional-dependencies"]["attachments"]
    assert set(needs) <= set(service["dependencies"])
