"""docs/how-to/fastapi.md, from an empty database to its own test."""

from tests.adoption.projects import alembic_project
from tests.adoption.recipes import blocks, file_name

OWN_FILES = {
    "shop/models.py": """
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
class Base(DeclarativeBase): pass
class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str]
""",
    "migrations/versions/orders.py": """
from alembic import op
revision, down_revision = "orders", "sendonce_1"
def upgrade():
    op.execute('''CREATE TABLE orders (
        id serial PRIMARY KEY, customer text UNIQUE DEFERRABLE INITIALLY DEFERRED
    )''')
""",
    "test_refused.py": """
from fastapi.testclient import TestClient
from shop.app import app
def test_a_commit_that_fails_gives_no_success_and_no_mail(sendonce):
    with TestClient(app, raise_server_exceptions=False) as client:
        answers = [client.post("/orders", json={"customer": "jo@mail.example"}) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [201, 500]
    sendonce.assert_enqueued()
""",
}


def test_the_recipe(tmp_path, empty_store):
    url = empty_store.database_url.get_secret_value()
    project = alembic_project(tmp_path, url, "asyncpg")
    project.absent = ""
    conftest = blocks("docs/how-to/testing.md")[0]
    files = {file_name(code): code for code in [conftest, *blocks("docs/how-to/fastapi.md")[:2]]}
    for name, code in (files | OWN_FILES).items():
        project.write(name, code)
    project.run(project.upgrade)
    variables = f"TEST_DATABASE_URL='{url}' DATABASE_URL='{url.replace('://', '+asyncpg://')}'"
    assert "2 passed" in project.run(f"{variables} python -m pytest -q -p no:django")
