"""Runs in a new Django project: one reset request that fails, and one that succeeds."""

from importlib.util import find_spec

from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordResetView
from django.db import connection
from django.test import Client, override_settings
from django.urls import include, path


def saved_mail():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM sendonce.status")
        return cursor.fetchone()[0]


def reset_and_fail(request):
    before = saved_mail()
    PasswordResetView.as_view()(request)
    raise RuntimeError(f"saved {saved_mail() - before}")


urlpatterns = [path("", include("django.contrib.auth.urls")), path("fail/", reset_and_fail)]


@override_settings(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["testserver"])
def main():
    for absent in ("faust", "sqlalchemy", "obstore", "sendonce.store"):
        assert find_spec(absent) is None, absent
    for name in ("ana", "sam"):
        User.objects.create_user(name, f"{name}@mail.example", "dummy-password")
    client = Client(raise_request_exception=False)
    failed = client.post("/fail/", {"email": "sam@mail.example"})
    assert str(failed.exc_info[1]) == "saved 1"
    assert client.post("/password_reset/", {"email": "ana@mail.example"}).status_code == 302
