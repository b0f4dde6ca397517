"""The Celery application, on Redis or on a folder."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from celery import Celery

from boneage.node.settings import Settings

WORK_TASK = "boneage.work"
WORK_QUEUE = "boneage-work"
SEND_QUEUE = "boneage-send"


def celery_app(settings: Settings) -> Celery:
    for variable in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[variable]  # meant for another program, and Celery would put them above our settings
    app = Celery("boneage", set_as_current=False)
    transport: dict[str, Any]
    if settings.broker.url:
        transport = {
            "broker_url": _verified(settings.broker.url.get_secret_value(), settings.broker.ca),
            "broker_transport_options": {"socket_connect_timeout": 1, "socket_timeout": 5, "socket_keepalive": True},
        }
    else:
        folder = settings.data_dir / "broker"
        places = ("data_folder_in", "data_folder_out", "control_folder")
        transport = {
            "broker_url": "filesystem://",
            "broker_transport": "boneage.node.runtime.broker.folder:Transport",
            "broker_transport_options": dict.fromkeys(places, str(folder)),
        }
    app.conf.update(
        transport,
        task_default_queue=WORK_QUEUE,
        task_ignore_result=True,
        broker_connection_timeout=1,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        worker_enable_remote_control=False,
        # With a prefetch limit, a worker can stay alive and stop consuming after Redis restarts.
        worker_prefetch_multiplier=0,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def _verified(url: str, ca: Path | None) -> str:
    """By itself, kombu takes any certificate for rediss://. Options in the URL replace all others, so ours go there."""
    if not url.startswith("rediss://"):
        return url
    server, _, query = url.partition("?")
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"} | ({"ssl_ca_certs": str(ca)} if ca else {})
    return f"{server}?{urlencode(options | dict(parse_qsl(query)))}"
