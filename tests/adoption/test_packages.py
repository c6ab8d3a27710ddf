"""The client and the service ship the same outbox, and nothing that building leaves behind."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

from tests.adoption.guides import LEFTOVERS, ROOT


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())


def outbox_files_in_wheel(folder, wheels):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", wheels, folder]
    subprocess.run(command, check=True)
    [wheel] = wheels.iterdir()
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if name.startswith("sendonce/outbox/")}


def test_both_wheels_hold_the_source_and_no_more(tmp_path):
    clone = tmp_path / "clone"
    for package in project(ROOT)["tool"]["setuptools"]["packages"]:
        folder = package.split(".")[1]
        if not (clone / folder).exists():
            shutil.copytree(ROOT / folder, clone / folder, ignore=LEFTOVERS)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    files = (path for path in (clone / "outbox").rglob("*.*") if path.name != "pyproject.toml")
    source = {f"sendonce/{path.relative_to(clone)}" for path in files}

    assert outbox_files_in_wheel(clone / "outbox", tmp_path / "client") == source
    assert outbox_files_in_wheel(clone, tmp_path / "service") == source


def test_the_client_has_the_version_and_bounds_of_the_service():
    client, service = project(ROOT / "outbox")["project"], project(ROOT)["project"]
    assert client["version"] == service["version"]
    needs = client["dependencies"] + client["optional-dependencies"]["attachments"]
    assert set(needs) <= set(service["dependencies"])
