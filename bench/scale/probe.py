"""Times the webhook's answers, in a process of its own so that nothing else holds up its clock.

python -m bench.scale.probe URL REQUESTS_A_SECOND SECONDS < pod.json
"""

import asyncio
import os
import statistics
import sys
import time

import aiohttp
import msgspec

from bench.scale.bare_webhook import bare_webhook


async def p99s(service, pod, rate, seconds):
    """In milliseconds: the service's, and meanwhile that of a webhook that does nothing.

    That webhook and both clients run on the service's cores.
    """
    cores = os.sched_getaffinity(service.process.pid)

    async def p99(url):
        command = sys.executable, "-m", __spec__.name, url, str(rate), str(seconds)
        pipe = asyncio.subprocess.PIPE
        probe = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, start_new_session=True
        )
        os.sched_setaffinity(probe.pid, cores)
        return float((await probe.communicate(msgspec.json.encode(pod)))[0])

    async with bare_webhook(cores) as baseline:
        return await asyncio.gather(p99(f"https://127.0.0.1:{service.webhook_port}"), p99(baseline))


async def main(url, rate, seconds):
    """Requests go out on time, answered or not."""
    pod, waits = msgspec.json.decode(sys.stdin.buffer.read()), []
    request = {"uid": "u", "resource": {"resource": "pods"}, "operation": "CREATE", "dryRun": True}
    request |= {"namespace": pod["metadata"]["namespace"]}
    unbound = pod | {"spec": pod["spec"] | {"nodeName": ""}}
    body = msgspec.json.encode({"request": request | {"object": unbound}})

    async def ask(session):
        began = time.perf_counter()
        async with session.post(url, data=body, ssl=False) as response:
            assert msgspec.json.decode(await response.read())["response"]["allowed"]
        waits.append(time.perf_counter() - began)

    async with aiohttp.ClientSession() as session:
        # The API server keeps its connections open, so handshakes are not counted.
        await asyncio.gather(*(ask(session) for _ in range(10)))
        waits.clear()
        async with asyncio.TaskGroup() as tasks:
            began = time.monotonic()
            for i in range(int(rate * seconds)):
                await asyncio.sleep(began + i / rate - time.monotonic())
                tasks.create_task(ask(session))
    print(1000 * statistics.quantiles(waits, n=100)[-1])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(float, sys.argv[2:])))
