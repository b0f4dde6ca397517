import os
from pathlib import Path

import pytest

from boneage.node.settings import ConfigurationError, ListenerTls, Section, Settings, load_settings
from boneage.node.settings.template import configuration

PACS = '[[destinations]]\nae_title = "PACS"\nhost = "127.0.0.1"\nport = 4242\n'
WEB = '[[destinations]]\nurl = "https://archive/dicom-web"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    def read(text, encoding="utf-8", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "boneage.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "boneage.toml")

    for name in [name for name in os.environ if name.startswith("BONEAGE_")]:
        monkeypatch.delenv(name)
    return read


def test_destination_alone_is_a_whole_configuration_and_stays_on_loopback(load, tmp_path):
    settings = load(PACS)
    assert (settings.listener.host, settings.listener.port, settings.console.host) == ("127.0.0.1", 11112, "127.0.0.1")
    assert settings.destinations[0].forms == ("sr", "picture")
    assert settings.data_dir == tmp_path / "boneage-data"


def test_file_as_notepad_saves_it_reads_the_same(load):
    typed = f'log_level = "DEBUG"\n{PACS}forms = ["SR", "PDF"]\n'
    assert load(typed.replace("\n", "\r\n"), "utf-8-sig") == load(typed.lower().replace("pacs", "PACS"))
    with pytest.raises(ConfigurationError, match="save it as UTF-8"):
        load(typed, "utf-16")


def test_variables_override_the_file_key_by_key(load):
    variables = {"BONEAGE_LISTENER__PORT": "104", "BONEAGE_DESTINATIONS__0__PORT": "105"}
    settings = load(f'{PACS}[listener]\nae_title = "AGE"\n', BONEAGE_SERVICE_HOST="ignored", **variables)
    assert (settings.listener.ae_title, settings.listener.port) == ("AGE", 104)
    assert (settings.destinations[0].ae_title, settings.destinations[0].port) == ("PACS", 105)


@pytest.mark.parametrize(
    "variables",
    [
        {"BONEAGE_DESTINATIONS": '[{"ae_title": "PACS", "host": "127.0.0.1", "port": 4242}]'},
        {
            f"BONEAGE_DESTINATIONS__0__{key}": value
            for key, value in {"AE_TITLE": "PACS", "HOST": "127.0.0.1", "PORT": "4242", "FORMS": '["sr"]'}.items()
        },
    ],
)
def test_variables_alone_are_enough(load, variables):
    assert load("", **variables).destinations[0].port == 4242


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("", {}, r"name the PACS in a \[\[destinations"),
        (PACS.replace("[[", "[").replace("]]", "]"), {}, "double brackets"),
        (PACS.replace("port = 4242", ""), {}, "port missing"),
        (PACS + PACS, {}, "two destinations are called PACS"),
        (PACS + "[listener]\nprot = 1", {}, r"listener.prot: no such setting \(did you mean port"),
        (PACS + "[listner]\nport = 1", {}, "did you mean listener"),
        (PACS + '[listener]\nae_title = "SEVENTEEN LETTERS"', {}, "1 to 16"),
        (PACS + '[listener]\nhost = "0.0.0.0"', {}, "allowed_senders"),
        (PACS + '[console]\nhost = "0.0.0.0"', {}, "needs HTTPS"),
        (PACS + "[retention]\nignored_hours = 48", {}, "retention.ignored_hours"),
        (PACS + '[broker]\nurl = ":hunter2@redis:6379"', {}, "must look like redis://"),
        (PACS + "port", {}, "Cannot read"),
        (PACS, {"BONEAGE_LISTENER_PORT": "1"}, "did you mean BONEAGE_LISTENER__PORT"),
        (PACS, {"BONEAGE_LISTENER__PROT": "1"}, "did you mean port"),
        (PACS, {"BONEAGE_DATADIR": "x"}, "did you mean BONEAGE_DATA_DIR"),
        (PACS + 'data_dir = "x"', {}, r"destinations.0.data_dir: no such setting \(it belongs above the first section"),
        (PACS + "[worker]\nkeep_days = 1", {}, r"it belongs under \[retention\]"),
        (PACS + "[worker]\n[worker]", {}, "into the first section of that name"),
        (PACS + 'forms = "sr"', {}, "forms: write a list"),
        (PACS + '[triage]\ndescriptions = ["*"]', {}, "no study would match"),
        (PACS, {"BONEAGE_LEDGER__URL": "postgresql://me:a@hunter2@db/boneage"}, "ledger.url: .* write @ as %40"),
        (PACS, {"BONEAGE_BROKER__URL": "redis://:hunter2/a@redis/0"}, "broker.url: .* / as %2F"),
        (PACS + "tls = true", {}, "tls: this is a section"),
        (PACS + "[listener.allowed_senders]", {}, r"write \[\[listener.allowed_senders"),
        (PACS + 'tls = { key = "a.key" }', {}, "certificate must be too"),
        (PACS + WEB, {"BONEAGE_DESTINATIONS__0__TOKEN": "hunter2"}, "PACS takes C-STORE"),
        (WEB + 'username = "a"\ntoken = "hunter2"', {}, "not both"),
        (WEB + 'password = "hunter2"', {}, "username must be too"),
        (WEB + 'tls = { server_name = "other" }', {}, "only for C-STORE"),
        ('[[destinations]]\nurl = "https://a:hunter2@pacs/"', {}, "not inside the url"),
    ],
)
def test_fault_is_named_and_no_secret_is_echoed(load, text, variables, message):
    with pytest.raises(ConfigurationError, match=message) as caught:
        load(text, **variables)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("secret", ["012345", "12345", "true", "null", '"quoted"', "[a", "{}"])
def test_secret_from_a_variable_stays_text(load, secret):
    (archive,) = load(WEB, BONEAGE_DESTINATIONS__0__TOKEN=secret).destinations
    assert archive.token.get_secret_value() == secret


def test_stow_address_is_taken_for_its_root(load):
    assert load(WEB.replace("dicom-web", "dicom-web/studies/")) == load(WEB)


def test_no_configuration_at_all_points_to_init(load):
    with pytest.raises(ConfigurationError, match="boneage init"):
        load_settings(None)


def test_the_example_file_is_what_init_writes_and_explains_every_setting():
    example = (Path(__file__).parents[2] / "deploy" / "boneage.example.toml").read_text()
    assert example == configuration("PACS@10.1.2.10:104", ["PACS@10.1.2.10"], None), "Write it again with boneage init"
    for section in (Settings, ListenerTls, *Section.__subclasses__()):
        for name, field in section.model_fields.items():
            assert field.description, name
            assert f"{name} = " in example or f"{name}]" in example, name
