"""The files that `rescheduler plan` reads. Each function returns its path."""

import json

from rescheduler.sandbox.objects import flatten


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
