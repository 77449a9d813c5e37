"""The command `rescheduler run`."""

from datetime import timedelta
from typing import Annotated

from typer import Option

from rescheduler.cli.options import Address, Config, Context, Kubeconfig, TrafficFile, address

WebhookAddress = Annotated[str, Option(metavar="HOST:PORT", help="For the webhook.")]
WebhookUrl = Annotated[
    str | None, Option(metavar="URL", help="Outside a cluster: register the webhook at this URL.")
]
# Seconds, for tests that cannot wait for the real ones. They are not part of the interface.
Hidden = Annotated[float, Option(hidden=True)]


def run(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: Config = None,
    traffic: TrafficFile = None,
    listen: Address = ":8080",
    webhook_listen: WebhookAddress = ":8443",
    webhook_url: WebhookUrl = None,
    lease_duration: Hidden = 15.0,
    watch_silence: Hidden = 45.0,
    certificate_lifetime: Hidden = 365 * 86400.0,
) -> None:
    """Run the service: watch, plan, and move pods."""
    from rescheduler.cli.daemon import run_until_signalled
    from rescheduler.service import replica

    options = replica.Options(
        kubeconfig,
        context,
        config,
        traffic,
        address(listen, "--listen"),
        address(webhook_listen, "--webhook-listen"),
        webhook_url,
        lease_duration,
        watch_silence,
        timedelta(seconds=certificate_lifetime),
    )
    run_until_signalled(lambda stop: replica.run(options, stop))
