"""Volumes that every node can mount, like a cloud's disks: folders, by a FlexVolume driver."""

import os

from rescheduler.cluster import kinds
from tests.kit import storage
from tests.kit.phrases import manifest

_DRIVER = r"""#!/bin/sh
set -e
case $1 in
  mount) mkdir -p "$2"; mount --bind "$(echo "$3" | sed 's/.*"folder":"\([^"]*\)".*/\1/')" "$2";;
  unmount) umount "$2";;
  init) ;;
  *) echo '{"status": "Not supported"}'; exit;;
esac
echo '{"status": "Success", "capabilities": {"attach": false, "fsGroup": false}}'
"""


def install_driver(lab):
    for node in lab.nodes.values():
        # The kubelet passes over a hidden file, and so never sees half of this one.
        draft = node.folder / "lib/kubelet/volumeplugins/lab~folder/.folder"
        draft.parent.mkdir(parents=True)
        draft.write_text(_DRIVER)
        draft.chmod(0o755)
        draft.rename(draft.with_name("folder"))


def bound_volume(lab, namespace, claim, owner):
    """A claim and its volume, which the user `owner` can write."""
    name = f"{namespace}-{claim}"
    folder = lab.folder / "volumes" / name
    folder.mkdir(parents=True)
    os.chown(folder, owner, owner)
    source = {"driver": "lab/folder", "options": {"folder": str(folder)}}
    spec = storage.claim(name)["spec"]
    return (
        storage.volume(name, driver=None, flexVolume=source),
        manifest(kinds.CLAIM, claim, namespace, spec=spec),
    )
