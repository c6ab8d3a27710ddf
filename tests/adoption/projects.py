"""Alembic and Django projects that install the schema as the manual says."""

import os
import re
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

from alembic.command import init
from alembic.config import Config

from sendonce.sandbox.installation import SENDONCE
from tests.adoption.recipes import blocks, file_name
from tests.outbox.test_drivers import with_django

FASTAPI, DJANGO, SECTION = "docs/how-to/fastapi.md", "docs/how-to/django.md", "Install the schema"
REVISION, FILTER = blocks(FASTAPI, "python", SECTION)
[MIGRATION] = blocks(DJANGO, "python", SECTION)
[PRINT_FOR_ALEMBIC], [PRINT_FOR_DJANGO] = blocks(FASTAPI, "sh"), blocks(DJANGO, "sh")

# Python loads this first. A module that is None cannot be imported.
ONLY_THE_CLIENT = """
import os, sys
sys.modules.update(dict.fromkeys(os.environ["ABSENT"].split()))
"""

DJANGO_FILES = {
    "manage.py": """
import os
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line()
""",
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\nclass Order(models.Model): pass",
    "shop/migrations/__init__.py": "",
    "shop/migrations/0001_initial.py": """
from django.db import migrations, models
class Migration(migrations.Migration):
    operations = [migrations.CreateModel("Order", [("id", models.AutoField(primary_key=True))])]
""",
}


@cache
def printed_schema():
    command = [*SENDONCE, "setup", "--print", "schema"]
    return subprocess.run(command, check=True, capture_output=True).stdout


class Project:
    def __init__(self, folder, absent=""):
        self.folder = folder
        self.absent = f"sendonce.store sendonce.cli anymail {absent}"
        self.write("site/sitecustomize.py", ONLY_THE_CLIENT)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def add_from_guide(self, printing, code):
        self.source = file_name(code)
        self.write(self.source, code)
        command, _, file = printing.strip().partition(" > ")
        assert command == "sendonce setup --print schema"
        self.schema_file = self.folder / file
        self.schema_file.write_bytes(printed_schema())

    def run(self, command, fails=False):
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.folder / "site"),
            "ABSENT": self.absent,
        }
        done = subprocess.run(
            ["sh", "-ec", command], cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, (done.stdout + done.stderr)[-3000:]
        return done.stdout + done.stderr if fails else done.stdout


def alembic_project(folder, url, driver="psycopg"):
    project = Project(folder)
    template = "async" if driver == "asyncpg" else "generic"
    init(Config(folder / "alembic.ini"), str(folder / "migrations"), template)
    project.edit(
        "alembic.ini", "driver://user:pass@localhost/dbname", url.replace("://", f"+{driver}://")
    )
    env = (folder / "migrations/env.py").read_text()
    call = re.search(r"^( +)context\.configure\(\s*connection=[^)]*\)\n", env, re.MULTILINE)
    project.edit("migrations/env.py", call[0], textwrap.indent(FILTER, call[1]))
    project.add_from_guide(PRINT_FOR_ALEMBIC, REVISION)
    project.upgrade = "alembic upgrade head"
    return project


def django_project(folder, url, driver="psycopg"):
    project = Project(folder, absent="sqlalchemy " + ("psycopg" if driver == "psycopg2" else ""))
    with with_django(False, url) as (connection, _):
        databases = {"default": connection.settings_dict}
    project.write("settings.py", f"INSTALLED_APPS = ['shop']\nDATABASES = {databases}")
    for name, text in DJANGO_FILES.items():
        project.write(name, text)
    project.add_from_guide(PRINT_FOR_DJANGO, MIGRATION)
    project.upgrade = "python manage.py migrate"
    return project
