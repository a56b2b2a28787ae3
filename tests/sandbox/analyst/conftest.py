import json

import pytest

from codeact import Sandbox
from codeact.analyst.tables.profiles import read_profiles

PROFILE = """
import json
from sandbox.analyst.tables import profile_files
with open('/tmp/profiles.json', 'w') as file:
    json.dump(profile_files({paths!r}), file)
import shutil; shutil.move('/tmp/profiles.json', '.profiles.json')
"""
RUN = """
import json
scope = {{}}
exec({call!r}, scope)
frame = scope[{variable!r}]
assert list(frame.index) == list(range(len(frame))), frame.index
cells = frame.astype(object).where(frame.notna(), None)
print(json.dumps(cells.to_dict('list'), default=lambda day: 'date ' + str(day).removesuffix(' 00:00:00')))
"""


class Profiler:
    """Puts files into a sandbox, profiles them there and runs their calls there."""

    def __init__(self, box):
        self.box = box

    def run(self, code):
        cell = self.box.run(code)
        assert cell.status == "ok", cell.error
        return cell.stdout

    def profile(self, *paths):
        self.run(PROFILE.format(paths=list(paths)))
        return read_profiles(json.loads(self.box.read(".profiles.json")))

    def put(self, name, data):
        data = data.encode() if isinstance(data, str) else data
        self.box.write(name, data)
        profiles = self.profile(name)
        assert self.box.read(name) == data
        return profiles

    def frame(self, profile):
        assert profile.call, profile
        columns = json.loads(self.run(RUN.format(call=profile.call, variable=profile.variable)))
        assert [column.name for column in profile.columns] == list(columns)
        assert {len(values) for values in columns.values()} == {profile.rows}
        return {
            name: [round(value, 8) if isinstance(value, float) else value for value in values]
            for name, values in columns.items()
        }

    def read(self, name, data):
        (profile,) = self.put(name, data)
        return self.frame(profile), " ".join(profile.warnings)


@pytest.fixture(scope="session")
def profiler():
    with Sandbox() as box:
        yield Profiler(box)


@pytest.fixture
def open_profiler():
    return Profiler
