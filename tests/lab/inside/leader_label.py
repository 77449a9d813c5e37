"""A sidecar that keeps the label `role` of an etcd member's pod at `leader` or `follower`."""

import json
import os
import signal
import ssl
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def role():
    status = json.load(urlopen("http://127.0.0.1:2379/v3/maintenance/status", b"{}", 2))
    return "leader" if status.get("leader") == status["header"]["member_id"] else "follower"


def label(value):
    pods = f"namespaces/{(ACCOUNT / 'namespace').read_text()}/pods"
    request = Request(
        f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/api/v1/{pods}/{os.environ['HOSTNAME']}",
        json.dumps({"metadata": {"labels": {"role": value}}}).encode(),
        {
            "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        },
        method="PATCH",
    )
    urlopen(request, timeout=5, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt"))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    shown = ""
    while True:
        try:
            if (now := role()) != shown:
                label(now)
                shown = now
        except OSError as error:
            print(error, flush=True)
        time.sleep(0.5)
