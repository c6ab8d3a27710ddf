"""What a push or a withdrawal must pass: templates compile, and their samples render."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...consumers.mail.templates.process import Job, RendererUnavailable, RenderProcess
from ...consumers.mail.templates.sources import Sources
from ...consumers.template_library import NO_BRAND, Files, Folder, Library, sources_of
from ...outbox.data import read_data
from ...store.errors import OperatorError
from .files import SHAPE


class Sampled(NamedTuple):
    """A template as one tenant's mail gets it."""

    sources: Sources
    samples: dict[str, str]


class View(NamedTuple):
    """What a tenant's mail is rendered from."""

    shared: Library
    own: Library = Library()

    @property
    def names(self) -> list[str]:
        return sorted(self.shared.templates.keys() | self.own.templates.keys())

    def template(self, name: str) -> Sampled:
        """An application sends every tenant the same kind of data, so shared samples stand in."""
        shared = self.shared.templates.get(name)
        folder = self.own.templates.get(name) or self.shared.templates[name]
        samples = folder.samples or (shared.samples if shared else {})
        sources = sources_of(name, folder, self.shared, self.own)
        return Sampled(
            sources, dict(sorted(samples.items(), key=lambda one: one[0].split(".")[:-1]))
        )


class Checks:
    def __init__(self, process: RenderProcess) -> None:
        self._process = process
        self._faults: dict[tuple[object, ...], str | None] = {}

    def require_sound(self, view: View, pushed: Library) -> None:
        """For what is being pushed, as part of `view`."""
        self.require_whole(view, pushed)
        for name in pushed.templates:
            if fault := self._fault(view.template(name)):
                raise OperatorError(f"Template {name}, {fault}")

    def require_whole(self, view: View, pushed: Library) -> None:
        """All but the samples."""
        for folder, files in pushed.parts.items():
            _require_content(folder, files)
            for path in files:
                self._require_usable_part(view, f"{folder}/{path}")
        for name, folder in pushed.templates.items():
            require_parts(name, folder)
            checked = self._process.render(Job(view.template(name).sources, None))
            if checked.note:
                raise OperatorError(f"Template {name}, {checked.note}")
            for path in folder.files:
                # Passing over a misnamed body would send mail without it.
                if f"{name}/{path}" not in checked.used_files and not path.endswith(".css"):
                    raise OperatorError(
                        f"{name}/{path} is no part of a template, and no part includes it. {SHAPE} "
                        "A translation is named like body.de.html."
                    )

    def require_unbroken(self, before: View, after: View, tenant: str | None) -> None:
        """A template that was broken already holds up no push."""
        earlier_names = set(before.names)
        for name in after.names:
            template = after.template(name)
            earlier = before.template(name) if name in earlier_names else None
            if template == earlier or not (fault := self._fault(template)):
                continue
            if earlier is None or not self._fault(earlier):
                whose = f" for the tenant {tenant}" if tenant else ""
                raise OperatorError(f"That would break the template {name}{whose}, {fault}")

    def _require_usable_part(self, view: View, path: str) -> None:
        """Even if no template uses it yet."""
        body = "body.html" if path.endswith((".html", ".htm")) else "body.txt"
        user = Folder({"subject.txt": "-", body: f"{{% include {path!r} %}}"})
        sources = sources_of("-", user, view.shared, view.own)
        if note := self._process.render(Job(sources, None)).note:
            raise OperatorError(note)

    def _fault(self, template: Sampled) -> str | None:
        key = (template.sources.digest, template.sources.brand, *template.samples.items())
        if key not in self._faults:
            self._faults[key] = self._first_fault(template)
        return self._faults[key]

    def _first_fault(self, template: Sampled) -> str | None:
        checked = self._process.render(Job(template.sources, None))
        if checked.note:
            return checked.note
        for file, data in template.samples.items():
            if template.sources.brand != NO_BRAND and "brand" in read_data(data):
                return f"with {file}: brand.json would hide its `brand`. Give that another name."
            for locale in (None, *checked.locales):
                if note := self._process.render(Job(template.sources, data, locale)).note:
                    return f"with {file}{f' in {locale}' if locale else ''}: {note}"
        return None


def require_parts(name: str, template: Folder) -> None:
    files = template.files
    _require_content(name, files)
    if "subject.txt" not in files:
        raise OperatorError(f"Template {name} has no subject.txt. {SHAPE}")
    if "body.txt" not in files and "body.html" not in files:
        raise OperatorError(f"Template {name} has no body.txt or body.html. {SHAPE}")


def _require_content(folder: str, files: Files) -> None:
    """A failed export leaves an empty file."""
    for path, text in files.items():
        if not text.strip() and not path.endswith(".css"):
            raise OperatorError(
                f"{folder}/{path} is empty. Delete it or, if that is meant, write {{# empty #}}."
            )


@contextmanager
def render_process() -> Iterator[RenderProcess]:
    try:
        with RenderProcess() as process:
            yield process
    except RendererUnavailable as error:
        raise OperatorError(f"Cannot start the process that renders templates: {error}.") from None
