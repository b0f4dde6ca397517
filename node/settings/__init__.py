"""The node's configuration: a TOML file, overridden by `BONEAGE_*` variables."""

from boneage.node.settings.console import ConsoleSettings
from boneage.node.settings.destinations import Destination
from boneage.node.settings.loading import ConfigurationError, faults, load_settings
from boneage.node.settings.network import (
    AllowedSender,
    ClientTls,
    ListenerSettings,
    ListenerTls,
    ServerTls,
    is_loopback,
)
from boneage.node.settings.reports import ReportSettings
from boneage.node.settings.sections import (
    BrokerSettings,
    LedgerSettings,
    RetentionSettings,
    SenderSettings,
    Settings,
    TriageSettings,
    WorkerSettings,
)
from boneage.node.settings.values import AeTitle, Section

__all__ = [
    "AeTitle",
    "AllowedSender",
    "BrokerSettings",
    "ClientTls",
    "ConfigurationError",
    "ConsoleSettings",
    "Destination",
    "LedgerSettings",
    "ListenerSettings",
    "ListenerTls",
    "ReportSettings",
    "RetentionSettings",
    "Section",
    "SenderSettings",
    "ServerTls",
    "Settings",
    "TriageSettings",
    "WorkerSettings",
    "faults",
    "is_loopback",
    "load_settings",
]
