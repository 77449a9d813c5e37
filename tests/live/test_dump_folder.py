"""`--snapshot` on what the real `kubectl cluster-info dump` writes."""

import asyncio
import json

from rescheduler.sandbox.objects import deployment, node


async def test_a_cluster_info_dump_gives_the_plan_of_the_live_cluster(box, cli, tmp_path):
    async def plan(*flags):
        result = await asyncio.to_thread(cli, "plan", "--config", config, "-o", "json", *flags)
        assert result.status == 0, result.err
        return json.loads(result.out)

    async def dump(name, *flags):
        await box.kubectl("cluster-info", "dump", "--output-directory", tmp_path / name, *flags)
        return await plan("--snapshot", tmp_path / name)

    def routes(plan):
        return [(move["pod"], move["from"], move["to"]) for move in plan["moves"]]

    (config := tmp_path / "config").write_text("minPodAge: 0s")
    await box.add(node("a"), node("b"), deployment("web", "aaa", "shop", cpu=1))
    live = await plan("--kubeconfig", box.kubeconfig)
    assert routes(live)
    for form in ("json", "yaml"):
        dumped = await dump(form, "--all-namespaces", "--output", form)
        assert list((tmp_path / form).glob("shop/web-*/logs.txt"))
        assert (routes(dumped), dumped["before"]) == (routes(live), live["before"])
        assert not [each for each in dumped["warnings"] if str(tmp_path) in each]
        printed = await box.kubectl("cluster-info", "dump", "--all-namespaces", "--output", form)
        assert "==== START logs" in printed
        (file := tmp_path / f"{form}.txt").write_text(printed)
        assert routes(await plan("--snapshot", file)) == routes(live)
    assert "has only some namespaces" in (await dump("some"))["warnings"][0]
