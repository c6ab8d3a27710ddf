"""Dates, numbers, money and plurals, in a mail's locale and time zone."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from sendonce.consumers.mail.message import Unsendable
from sendonce.consumers.mail.templates.template import Template
from sendonce.outbox.data import write_data
from tests.templating import receipt

DATA = {
    "due": date(2030, 1, 31),
    "at": datetime(2030, 1, 31, 23, 30, tzinfo=UTC),
    "opens": time(8, 30),
    "price": Decimal("1234.50"),
    "huge": Decimal("123456789012345678901234567890.125"),
    "nothing": None,
}
POLISH = "plural(one='{n} plik', few='{n} pliki', many='{n} plików', other='{n} pliku')"


def render(expression, locale=None, time_zone=None, part="text"):
    template = Template(receipt(**{part: "{{ " + expression + " }}"}), locale)
    text = template.render(write_data(DATA), time_zone=time_zone)[part]
    return text.replace("\xa0", " ").replace("\u202f", " ")


@pytest.mark.parametrize(
    ("expression", "locale", "text"),
    [
        ("price | number", "de", "1.234,50"),
        ("'1234567' | number", "en-IN", "12,34,567"),
        ("[2.665, -2.665, -0.001, 2] | map('number', 2) | join(' ')", None, "2.67 -2.67 0.00 2.00"),
        ("[0.19, 0.075, 1] | map('percent') | join(' ')", "de", "19 % 7,5 % 100 %"),
        ("(1 / 8) | percent(0)", None, "13%"),
        ("price | money('EUR')", "de", "1.234,50 €"),
        ("price | money(' usd')", None, "$1,234.50"),
        ("price | money('JPY')", "en", "¥1,235"),
        ("price | money('USD', places=0)", "en", "$1,235"),
        ("(-1999 / 100) | money('GBP')", "en-GB", "-£19.99"),
        ("huge | money('USD')", "en", "$123,456,789,012,345,678,901,234,567,890.13"),
        (f"1 | {POLISH} ~ 22 | {POLISH} ~ 25 | {POLISH}", "pl", "1 plik22 pliki25 plików"),
        (f"1.5 | {POLISH}", "pl", "1,5 pliku"),
        ("0 | plural(one='jour', other='jours')", "fr", "jour"),
        ("'1000' | plural(one='a day', other='{n} days')", None, "1,000 days"),
        ("due | date", None, "Jan 31, 2030"),
        ("due | date(format='Long')", "de-AT", "31. Jänner 2030"),
        ("'2030-01-31' | date('EEEE, dd.MM.yyyy')", "de", "Donnerstag, 31.01.2030"),
        ("opens | time ~ ' ' ~ '17:05:00' | time", "en", "8:30 AM 5:05 PM"),
        ("at | datetime", "de", "31.01.2030, 23:30"),
        ("'2030-01-31 09:00:00-05' | datetime('MM-dd HH:mm Z')", "de", "01-31 09:00 -0500"),
        ("at | datetime('yyyy-MM-ddTHH:mm:ss.SSS')", None, "2030-01-31T23:30:00.000"),
        ("at | datetime('HH.mm dd.MM.')", None, "23.30 31.01."),
        ("at | datetime(\"MMM d 'at' h:mm a\")", None, "Jan 31 at 11:30 PM"),
    ],
)  # fmt: skip
def test_a_value_is_written_for_the_locale(expression, locale, text):
    assert render(expression, locale) == text


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("at | datetime", "01.02.2030, 00:30"),
        ("at | date", "01.02.2030"),
        ("'2030-07-31t23:30:00.123456789z' | time('long')", "01:30:00 MESZ"),
        ("'2030-01-31T23:30:00' | datetime", "31.01.2030, 23:30"),
        ("due | date(time_zone='Pacific/Honolulu')", "31.01.2030"),
        ("at | time(time_zone='Asia/Tokyo')", "08:30"),
        ("at", "2030-01-31T23:30:00Z"),
    ],
)
def test_a_moment_is_shown_in_the_time_zone(expression, text):
    assert render(expression, "de", "europe/vienna") == text


@pytest.mark.parametrize(
    ("expression", "note"),
    [
        ("absent | date", "'absent' is undefined"),
        ("absent | money('EUR')", "'absent' is undefined"),
        ("nothing | date", "a value is null"),
        ("nothing | number", "a value is null"),
        ("'19,90' | number", "a plain number"),
        ("price | money", "the code of a currency"),
        ("price | money('€')", "the code of a currency"),
        ("price | number(10**9)", "places must be"),
        ("1 | plural('item', 'items')", "plural takes other"),
        ("1 | plural(on='item', other='items')", "plural takes other"),
        ("'01/02/2030' | date", "ISO 8601"),
        ("1896048000 | date", "ISO 8601"),
        ("due | time", "only a date"),
        ("due | date('%d.%m.%Y')", "a pattern of CLDR"),
        ("due | date('DD.MM.YYYY')", "a pattern of CLDR"),
        ("due | date('yyyy-mm-dd')", "a pattern of CLDR"),
        ("at | time('HH:MM')", "a pattern of CLDR"),
        ("at | time('HH:mm:SS')", "a pattern of CLDR"),
        ("at | time('h:mm A')", "a pattern of CLDR"),
        ("at | time('h:mm tt')", "a pattern of CLDR"),
        ("at | time('H:i')", "a pattern of CLDR"),
        ("at | datetime('dd/mm/yyyy HH:mm')", "a pattern of CLDR"),
        ("at | datetime('mm/dd HH:mm')", "a pattern of CLDR"),
        ("at | datetime('d MMM at HH:mm')", "a pattern of CLDR"),
        ("due | date('dddd, MMMM d')", "a pattern of CLDR"),
        ("due | date('EEEE DD')", "a pattern of CLDR"),
        ("due | date('d MMM, HH:mm')", "only a date"),
        ("opens | time('long')", "the value has none"),
        ("2 | plural(other=none)", "a value is null"),
        ("at | time(time_zone='localtime')", "time zone is unknown"),
    ],
)
def test_a_value_that_could_be_misread_fails_the_mail(expression, note):
    with pytest.raises(Unsendable) as failure:
        render(expression)
    assert note in failure.value.note


def test_a_plural_is_escaped_unless_marked_safe():
    forms = "2 | plural(other='<b>{n}</b>') ~ 2 | plural(other='<b>{n}</b>' | safe)"
    assert render(forms, part="html") == "&lt;b&gt;2&lt;/b&gt;<b>2</b>"


def test_one_locale_leaves_nothing_in_another():
    months = [render("due | date('LLLL')", locale) for locale in ("iw", "no", "es", "nl")]
    assert months == ["ינואר", "januar", "enero", "januari"]
