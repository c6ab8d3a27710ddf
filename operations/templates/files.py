"""Reads folders of templates, however an editor has saved them. No misnamed file is passed over."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...consumers.mail.templates.sources import part_of
from ...consumers.template_library import Files, Folder, Library, folded, folders_named_in
from ...outbox.data import write_data
from ...outbox.model import MEGABYTE
from ...store.errors import OperatorError
from ..text_files import read_text
from ..typed import trimmed
from .data import Brand, parse_brand, parse_data

BRAND_FILE = "brand.json"
SHAPE = "A template is a folder with subject.txt, and body.txt, body.html or both."

_SUFFIXES = (".txt", ".html", ".htm", ".j2", ".jinja", ".jinja2", ".css")
_IGNORED = re.compile(r"\..*|node_modules|__pycache__|__MACOSX")
_SAMPLE = re.compile(r"sample([-._ ].*)?\.json")
_LIKE_A_SAMPLE = re.compile(r"samples?\b.*\.(json|ya?ml|toml)\w*(\.\w+)?")
_LIKE_A_BRAND = re.compile(r"brand.*\.(json|ya?ml|toml)\w*(\.\w+)?")
_LIKE_A_PART = re.compile(r"(subject|body)(\..*)?")
_MAX_FILE_BYTES = MEGABYTE
_MAX_BRAND_BYTES = 64 * 1024
_MAX_FOLDER_BYTES = 10 * MEGABYTE
_MAX_FOLDER_FILES = 1000
_MAX_DEPTH = 8


@dataclass
class Upload:
    """What one push stores."""

    templates: dict[str, Folder] = field(default_factory=dict)
    parts: dict[str, Files] = field(default_factory=dict)
    brand: Brand | None = None

    @property
    def library(self) -> Library:
        return Library(self.templates, self.parts, self.brand.values if self.brand else None)


def read_upload(paths: Sequence[Path]) -> Upload:
    """Each path is a template's folder, a folder of parts, a brand.json, or a folder of those."""
    upload = Upload()
    for path in paths:
        for entry in _members(path) if _is_root(path) else [path]:
            _add(upload, entry)
    return upload


def read_with_neighbours(folder: Path) -> tuple[Upload, str | None]:
    """For one template, also its name, and the brand and the parts that it needs from beside it."""
    upload = read_upload([folder])
    if _is_root(folder) or not upload.templates:
        return upload, None
    [(name, template)] = upload.templates.items()
    # Its parent can be any folder at all, so only what the template names is read.
    unread = {_name_of(entry): entry for entry in _entries(_named(folder).parent)}
    if BRAND_FILE in unread:
        _add(upload, unread.pop(BRAND_FILE))
    texts = list(template.files.values())
    while named := folders_named_in(texts, unread):
        for entry in map(unread.pop, named):
            if entry.is_dir() and not _is_template(entry) and any(_sources_in(entry)):
                _add(upload, entry)
                texts += upload.parts[_name_of(entry)].values()
    return upload, name


def stored_name(typed: str) -> str:
    """Of a template, a folder or a file."""
    return trimmed(folded(typed))


def _is_root(path: Path) -> bool:
    if _name_of(path) == BRAND_FILE or _is_template(path):
        return False
    entries = _entries(path)
    folders = [entry for entry in entries if entry.is_dir()]
    if any(map(_is_like_a_brand, entries)) or any(map(_is_template, folders)):
        return True
    return bool(folders) and not any(map(_is_source, entries))


def _members(root: Path) -> list[Path]:
    return [entry for entry in _entries(root) if entry.is_dir() or _is_like_a_brand(entry)]


def _add(upload: Upload, path: Path) -> None:
    name = _name_of(path)
    if name in upload.templates or name in upload.parts or (name == BRAND_FILE and upload.brand):
        raise OperatorError(f"Two of the paths give '{name}'.")
    if name == BRAND_FILE:
        upload.brand = parse_brand(read_text(path, _MAX_BRAND_BYTES), path)
    elif not path.is_dir():
        raise OperatorError(f"{path} would not be read. Brand values go in one file, brand.json.")
    else:
        folder = _read_folder(path)
        if _is_template(path):
            upload.templates[name] = folder
        elif folder.samples:
            raise OperatorError(f"{path} has sample data, but no subject. {SHAPE}")
        elif folder.files:
            upload.parts[name] = folder.files
        else:
            raise OperatorError(f"{path} has no subject, and no part such as a layout. {SHAPE}")


def _read_folder(folder: Path) -> Folder:
    entries = _entries(folder)
    samples = [path for path in entries if _SAMPLE.fullmatch(_name_of(path))]
    for path in entries:
        if _name_of(path) == BRAND_FILE:
            raise OperatorError(f"{path} would not be read. Put it beside the folders.")
        if path not in samples and _LIKE_A_SAMPLE.fullmatch(_name_of(path)):
            raise OperatorError(
                f"{path} would not be read. Name it sample.json or sample.NAME.json."
            )
    return Folder(
        {name: _without_last_breaks(text) for name, text in _texts(folder, _sources_in(folder))},
        {
            name: write_data(parse_data(text, folder / name))
            for name, text in _texts(folder, samples)
        },
    )


def _without_last_breaks(text: str) -> str:
    """Editors differ on the blank lines at the end, which must not make a new version."""
    end = text.find("\n", len(text.rstrip()))
    return text if end < 0 else text[:end]


def _texts(folder: Path, paths: Iterable[Path]) -> Iterator[tuple[str, str]]:
    names: set[str] = set()
    size = 0
    for path in paths:
        name = "/".join(stored_name(part) for part in path.relative_to(folder).parts)
        if name in names:
            raise OperatorError(f"{folder} has two files named {name}, in another spelling.")
        names.add(name)
        text = read_text(path, _MAX_FILE_BYTES)
        size += len(text.encode())
        if size > _MAX_FOLDER_BYTES or len(names) > _MAX_FOLDER_FILES:
            raise OperatorError(f"{folder} must hold at most 1,000 files and 10 MB.")
        yield name, text


def _sources_in(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth > _MAX_DEPTH:
        raise OperatorError(f"{folder} is more than {_MAX_DEPTH} folders deep.")
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _sources_in(entry, depth + 1)
        elif _is_source(entry):
            yield entry


def _is_template(folder: Path) -> bool:
    """Also with a subject or a body alone, or a misnamed one, which must not pass for a layout."""
    names = (_name_of(entry) for entry in _entries(folder) if not entry.is_dir())
    return any(
        part_of(name) or (_LIKE_A_PART.fullmatch(name) and not name.endswith(".css"))
        for name in names
    )


def _is_source(path: Path) -> bool:
    return _name_of(path).endswith(_SUFFIXES) and not path.is_dir()


def _is_like_a_brand(path: Path) -> bool:
    return bool(_LIKE_A_BRAND.fullmatch(_name_of(path)))


def _named(path: Path) -> Path:
    """A link keeps its own name, and `.` has none."""
    return path.resolve() if path.name in ("", "..") else path


def _name_of(path: Path) -> str:
    return stored_name(_named(path).name)


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise OperatorError(f"Cannot read {folder}: {error.strerror}. {SHAPE}") from None
    return [one for one in entries if not _IGNORED.fullmatch(one.name)]
