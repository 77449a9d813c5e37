"""The best evenness that so many moves could reach, if every pod that leaves found room."""

from collections import defaultdict


def evenness_bound(nodes, apps, moves):
    """Mean over peak CPU, once the fullest node has shed its largest pod again and again.

    `nodes` and `apps` are those of `generated`, and the nodes are all of one size.
    """
    pods = defaultdict(list)
    for app in sorted(apps, key=lambda app: app.millicores):
        for name in app.on:
            pods[name].append(app.millicores)
    mean = sum(map(sum, pods.values())) / len(nodes)
    for _ in range(moves):
        max(pods.values(), key=sum).pop()
    return min(mean / max(map(sum, pods.values())), 1)
