"""Find each water station's plaque, water and sky files."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from photic.errors import PhoticError
from photic.formats.asd.files import is_measurement
from photic.formats.asd.roles import Role, read_roles
from photic.formats.asd.selection import FileIndex, file_key, view_in_name
from photic.pipelines.asd.records import WATER_VIEWS


@dataclass(frozen=True)
class Station:
    name: str
    files: dict[str, list[Path]]
    """By view."""
    role_list: Path | None = None


def _visible(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]  # noqa: PTH208


def station_folders(folder: Path) -> Iterator[Path]:
    """The folder itself if it holds spectra, and those under it that do."""
    entries = _visible(folder)
    if any(map(is_measurement, entries)):
        yield folder
    for path in entries:
        if path.is_dir() and not path.is_symlink():
            yield from station_folders(path)


def find_stations(folder: Path, selections: Mapping[str, str]) -> list[Station]:
    """By the selections given, or else by the folder's lists of roles, or else by the files' names."""
    entries = _visible(folder)
    spectra = [path for path in entries if is_measurement(path)]
    name = folder.resolve().name
    if selections:
        index = FileIndex([path.name for path in spectra])
        files = {view: [spectra[place] for place in index.select(selections[view])] for view in WATER_VIEWS}
        return [Station(name, files)]
    lists = {path: roles for path in entries if (roles := read_roles(path))}
    if not lists:
        files = {view: [path for path in spectra if view_in_name(path.name) == view] for view in WATER_VIEWS}
        return [Station(name, files)]
    stations, by_name = [], {path.name: path for path in spectra}
    for path, roles in lists.items():
        groups = list(dict.fromkeys(role.group for role in roles))
        for group in groups:
            parts = [name, *[path.stem] * (len(lists) > 1), *[group] * (len(groups) > 1)]
            own = [role for role in roles if role.group == group]
            files = {
                view: [_listed(role, by_name, folder) for role in own if role.view == view]
                for view in WATER_VIEWS
            }
            stations.append(Station("/".join(parts), files, path))
    return stations


def _listed(role: Role, spectra: Mapping[str, Path], folder: Path) -> Path:
    """A list made on Windows may spell a name in another case, or name the file that was exported."""
    if role.file in spectra:
        return spectra[role.file]
    if (exact := folder / Path(role.file).name).is_file():
        return exact
    alike = [path for name, path in spectra.items() if file_key(name)[1:] == file_key(role.file)[1:]]
    return alike[0] if len(alike) == 1 else exact


def check_station(station: Station) -> None:
    for view, files in station.files.items():
        if not files:
            raise PhoticError(
                f"it has no {view} files. Add a list with lines such as 'water Spec00011.asd', "
                "or give --plaque, --water and --sky."
            )
    roles = Counter(path for files in station.files.values() for path in set(files))
    if repeated := sorted(path.name for path, count in roles.items() if count > 1):
        raise PhoticError(f"{repeated[0]} has two roles.")
