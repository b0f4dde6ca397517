"""node/dicom/internals.py rests on code that pynetdicom does not promise to keep."""

import ast
import hashlib
import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

NODE = Path(__file__).parents[2] / "node"
# When one of these fails, read what the release changed there, adapt internals.py, and only then update the digest.
REVIEWED = {
    "_config": "c98c80b01981",
    "ae:ApplicationEntity.associate": "dbc8cf470903",
    "ae:ApplicationEntity._create_socket": "f56bca8888e1",
    "association:Association.__init__": "eb07516b8009",
    "association:Association._run_reactor": "f28838c5559e",
    "association:Association.kill": "8f9713666a7f",
    "association:Association.release": "c7d713502b77",
    "association:Association.send_c_store": "fa5a8127f349",
    "acse:ACSE._negotiate_as_requestor": "507959152c58",
    "dimse:DIMSEServiceProvider": "3bb7d2ea2215",
    "dimse_messages:DIMSEMessage.decode_msg": "f51c777e841a",
    "dul:DULServiceProvider": "c0a5c6a4618e",
    "fsm": "2fc1cecfa043",
    "transport:AssociationSocket": "4f95b1dce606",
    "transport:AssociationServer.shutdown": "e8e2c3a41009",
}


@pytest.mark.parametrize("name", REVIEWED)
def test_the_code_that_we_reach_into_is_as_it_was_when_reviewed(name):
    source = inspect.getsource(resolve_name(f"pynetdicom.{name}"))
    assert hashlib.sha256(source.encode()).hexdigest()[:12] == REVIEWED[name]


def private_names(tree):
    """Those that a module uses and does not define itself."""
    nodes = list(ast.walk(tree))
    used = {each.attr for each in nodes if isinstance(each, ast.Attribute)}
    used |= {each.name for each in nodes if isinstance(each, ast.alias)}
    own = {each.name for each in nodes if isinstance(each, ast.FunctionDef)}
    own |= {
        each.attr
        for each in nodes
        if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store) and ast.unparse(each.value) == "self"
    }
    return {name for name in used - own if name.startswith("_") and not name.endswith("__")}


def test_no_other_module_uses_its_private_names():
    sources = {path.relative_to(NODE).as_posix(): path.read_text() for path in NODE.rglob("*.py")}
    users = [name for name, text in sources.items() if "pynetdicom" in text and private_names(ast.parse(text))]
    assert users == ["dicom/internals.py"]
