"""Applications still use what Django has deprecated, so some tests do that on purpose."""

from contextlib import nullcontext

import django
import pytest


def attaching_mime_base():
    if django.VERSION < (6, 0):
        return nullcontext()
    return pytest.warns(Warning, match="MIMEBase attachments are deprecated")
