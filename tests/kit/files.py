"""The files that `rescheduler plan` reads. Each function returns its path."""

import json

from rescheduler.cli.inputs import Sources, gather
from rescheduler.cluster.records.telemetry import Traffic
from rescheduler.cluster.store.snapshot import SOURCES
from rescheduler.config.policy import Policy
from rescheduler.files.snapshots.layout import Context, Writer
from rescheduler.sandbox.objects import flatten
from tests.kit.planning import NOW

NOTHING = Context(NOW, Policy(), Traffic(), {}, frozenset(), [])


def save(path, objects, context=NOTHING):
    by_name = {source.kind.name: source.kind for source in SOURCES}
    with path.open("wb") as file:
        writer = Writer(file)
        for each in flatten(objects):
            writer.add(by_name[each["kind"]], [json.dumps(each).encode()])
        writer.finish(context)
    return path


def opened(path):
    return gather(Sources(None, None, [path], None, None), lambda _: None)


def write_dump(path, *objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": flatten(*objects)}))
    return path


def write_traffic(path, flows):
    """Each flow is (client, server, bytes per second). A bare name is in `default`."""

    def end(name):
        return name if "/" in name else f"default/{name}"

    rows = (f"{end(client)},{end(server)},{rate:.1f}\n" for client, server, rate in flows)
    path.write_text("source,destination,bytes_per_second\n" + "".join(rows))
    return path
