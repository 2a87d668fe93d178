"""A workspace's folder with a person in each role."""

from tests.support.projects import Folder

PEOPLE = {"lead": "owner", "reviewer-1": "reviewer", "reviewer-2": "reviewer", "guest": "viewer"}


class Team(Folder):
    def __init__(self, root):
        super().__init__(root)
        self.folder = self.root / "oloproof-workspace"
        self.tokens = {name: self.add(name, role) for name, role in PEOPLE.items()}

    def add(self, name, role):
        added = self.cli("workspace", "add-user", name, "--role", role)
        assert added.code == 0, added.err
        return added.out.strip()

    def held(self):
        """All that the folder holds: each file's bytes, and since Parquet is compressed, its rows too."""
        import pyarrow.parquet as pq

        paths = [path for path in sorted(self.folder.rglob("*")) if path.is_file() and path.stat().st_size]
        rows = [repr(pq.read_table(path).to_pylist()).encode() for path in paths if path.suffix == ".parquet"]
        return b"\n".join([*(path.read_bytes() for path in paths), *rows])
