"""The files under a prefix, as a reader must see them while an upload may be under way."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from mindrecord.errors import DamageError, DataError
from mindrecord.storage.remote import marker, store
from mindrecord.storage.remote.cache import Cache, Original
from mindrecord.storage.remote.shards import RemoteShard, read_header
from mindrecord.storage.shards.shard import Shard


class Folder:
    """One listing, in which an overwrite that has passed its atomic step counts as finished."""

    def __init__(self, url: store.Url, cache: Cache) -> None:
        self.url, self.cache = url, cache
        self.objects = store.list_objects(url)
        self.replacements: set[marker.Replacement] = set()
        #: The datasets whose files may be incomplete.
        self.unsettled: set[str] = set()
        #: By each file's name, that of the object which holds it.
        self.files = {name: name for name in self.objects}
        self._headers: dict[str, Original] = {}
        self._read_markers()

    def shard(self, name: str) -> Shard:
        return _ListedShard(self._header(name), self)

    def read_headers(self, names: Iterable[str]) -> None:
        """Fetch many side by side, so that ``shard`` finds them here."""

        def read(name: str) -> None:
            with suppress(DamageError, store.Missing):  # `shard` tells of those.
                self._header(name)

        store.for_each(read, names)

    def download(self, name: str, folder: Path) -> None:
        known = self._headers[name].version if name in self._headers else None
        store.download(self.url / self.files[name], folder / name, known)

    def check_settled(self, names: Collection[str] | None = None) -> None:
        """Refuse to read files, or any in the folder, that an upload has not finished with."""
        for dataset in sorted(self.unsettled):
            if names is None or any(marker.may_belong(name, dataset) for name in names):
                raise DataError(
                    f"The upload of {self.url / dataset} is under way, or was interrupted. "
                    "Wait for it, or run it again."
                )

    def check_unchanged(self) -> None:
        """Headers that were read around an upload could come from two datasets."""
        now = store.list_objects(self.url)
        for name, original in self._headers.items():
            if now.get(original.stored_at.name) != self.objects.get(original.stored_at.name):
                raise DataError(f"{self.url / name} changed while it was opened. Open it again.")

    def _header(self, name: str) -> Original:
        if name not in self._headers:
            if name in self.objects and name not in self.files:
                raise store.Missing(f"{self.url / name}: No such object.")
            self._headers[name] = read_header(self.url / self.files.get(name, name), name)
        return self._headers[name]

    def _read_markers(self) -> None:
        for name in self.objects:
            if dataset := marker.marked_dataset(name):
                try:
                    text = store.read(self.url / name, 0, marker.MAX_BYTES)[0]
                except store.Missing:  # The upload has just ended, so the listing may be stale.
                    text = marker.INCOMPLETE
                if replacement := marker.replacement_in(text):
                    self.replacements.add(replacement)
                elif not marker.is_cut_short(text):
                    self.unsettled.add(dataset)
        for replacement in self.replacements:
            self.unsettled -= set(replacement.datasets)
            for name in replacement.remove:
                self.files.pop(name, None)
            self.files |= {name: marker.hidden_name(name) for name in replacement.install}


class _ListedShard(RemoteShard):
    def __init__(self, original: Original, folder: Folder) -> None:
        super().__init__(original, folder.cache)
        self._folder = folder

    def sibling(self, name: str) -> Shard:
        return self._folder.shard(name)

    def has_sibling(self, name: str) -> bool:
        return name in self._folder.files
