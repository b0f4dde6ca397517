"""Files past each stated limit, read in a process whose memory and CPU time are capped."""

import io
import json
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from boneage.inference.radiograph import Radiograph
from boneage.inference.reading import find_images, limits, read_radiograph
from boneage.inference.refusal import Reason
from tests.inference.reading.files import HAND_PNG, as_bytes, dataset, hand

MEMORY_CAP_BYTES, CPU_CAP_SECONDS = 700 * 2**20, 30
_READER = f"""
import json, resource, sys, time
import imagecodecs, boneage.inference.reading.dicom, boneage.inference.reading.pictures
from boneage.inference.reading import read_radiograph
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {MEMORY_CAP_BYTES},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_CAP_SECONDS},) * 2)
for path in sys.argv[1:]:
    refusal = read_radiograph(path)
    print(json.dumps([refusal.reason, refusal.message]))
"""
_ITEM, _ITEM_END, _SEQUENCE_END, _OPEN = (
    b"\xfe\xff\x00\xe0",
    b"\xfe\xff\x0d\xe0\0\0\0\0",
    b"\xfe\xff\xdd\xe0\0\0\0\0",
    b"\xff" * 4,
)
_SEQUENCE = b"\x40\x00\x30\xa7SQ\0\0"


def with_elements(elements):
    data = as_bytes(dataset(hand()))
    at = data.index(b"\xe0\x7f\x10\x00")
    return data[:at] + elements + data[at:]


def nested(depth, defined_length):
    inner = b""
    for _ in range(depth):
        if defined_length:
            inner = _SEQUENCE + struct.pack("<I", len(inner) + 8) + _ITEM + struct.pack("<I", len(inner)) + inner
        else:
            inner = _SEQUENCE + _OPEN + _ITEM + _OPEN + inner + _ITEM_END + _SEQUENCE_END
    return with_elements(inner)


def inflating_to_4_gb(tag):
    made = dataset(hand(), PixelData=None)
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    data = as_bytes(made)
    start = 144 + struct.unpack_from("<I", data, 140)[0]
    header = zlib.decompress(data[start:], -15) + tag + b"OW\0\0" + struct.pack("<I", 4000 * 2**20)
    deflate = zlib.compressobj(wbits=-15)
    blocks = [deflate.compress(part) + deflate.flush(zlib.Z_FULL_FLUSH) for part in (header, bytes(2**20))]
    return data[:start] + blocks[0] + blocks[1] * 4000 + deflate.flush()


def compressed(syntax, stream):
    made = dataset(hand(), PixelData=("OB", encapsulate([bytes(stream)])))
    made.file_meta.TransferSyntaxUID = syntax
    return as_bytes(made)


def oversized_streams():
    jpeg = bytearray(imagecodecs.jpeg8_encode(hand(), lossless=True, bitspersample=12))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc3") + 5, 60_000, 60_000)
    huge, tiled = (bytearray(imagecodecs.jpeg2k_encode(hand(), codecformat="j2k")) for _ in range(2))
    struct.pack_into(">II", huge, 8, 90_000, 90_000)
    struct.pack_into(">II", tiled, 24, 1, 1)
    runs = struct.pack("<16I", 2, 64, 4_000_064, *[0] * 13) + b"\x81\x07" * 4_000_000
    return {
        "jpeg larger than its header": (compressed(uid.JPEGLosslessSV1, jpeg), "damaged", "size"),
        "jpeg 2000 larger than its header": (compressed(uid.JPEG2000Lossless, huge), "damaged", "size"),
        "a tile for each pixel": (compressed(uid.JPEG2000Lossless, tiled), "too_large", "tiles"),
        "endless runs": (compressed(uid.RLELossless, runs), "damaged", "decoded"),
    }


def png_of(rows, columns):
    chunk = b"IHDR" + struct.pack(">II", columns, rows) + HAND_PNG.read_bytes()[24:29]
    return HAND_PNG.read_bytes()[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + HAND_PNG.read_bytes()[33:]


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_a_file_past_a_limit_is_refused_within_the_caps(tmp_path):
    empty_items = (_ITEM + bytes(4)) * 2_000_000
    cases = {
        "300 MB": (as_bytes(dataset(hand())), "too_large", "256 MB"),
        "300 MB png": (HAND_PNG.read_bytes(), "too_large", "256 MB"),
        "4 gigapixels": (as_bytes(dataset(hand(), Rows=65535, Columns=65535)), "too_large", "100 megapixels"),
        "png of 101 megapixels": (png_of(10_100, 10_000), "too_large", "100 megapixels"),
        "inflating pixels": (inflating_to_4_gb(b"\xe0\x7f\x10\x00"), "too_large", "256 MB"),
        "inflating header": (inflating_to_4_gb(b"\x00\x60\x00\x30"), "too_large", "32 MB of header"),
        "33 deep": (nested(33, defined_length=False), "too_large", "32 nested"),
        "5000 deep": (nested(5000, defined_length=False), "too_large", "32 nested"),
        "5000 deep, lengths given": (nested(5000, defined_length=True), "too_large", "32 nested"),
        "2 million items": (with_elements(_SEQUENCE + _OPEN + empty_items), "too_large", "elements"),
        "2 million items, length given": (
            with_elements(_SEQUENCE + struct.pack("<I", len(empty_items)) + empty_items),
            "too_large",
            "elements",
        ),
        "a length of 4 GB": (with_elements(b"\x00\x60\x00\x30OW\0\0\xf0\xff\xff\xff"), "damaged", "missing"),
    } | oversized_streams()
    for name, (data, _, _) in cases.items():
        with (tmp_path / name).open("wb") as stream:
            stream.write(data)
            stream.truncate(300 * 2**20 if name.startswith("300 MB") else None)
    lines = subprocess.check_output([sys.executable, "-c", _READER, *cases], cwd=tmp_path, text=True).splitlines()
    for (name, (_, reason, cause)), line in zip(cases.items(), lines, strict=True):
        assert json.loads(line)[0] == reason, name
        assert cause in line, name


@pytest.mark.parametrize("defined_length", [False, True])
def test_nesting_at_the_limit_is_read(defined_length):
    assert isinstance(read_radiograph(io.BytesIO(nested(limits.MAX_NESTING, defined_length))), Radiograph)


def test_a_deflated_image_larger_than_any_header_is_read():
    made = dataset(np.tile(np.arange(4096, dtype=np.uint16), (4200, 1)))
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert read_radiograph(io.BytesIO(as_bytes(made))).pixels.shape == (1050, 1024)


@pytest.mark.parametrize(("data", "reason"), [(b"", Reason.DAMAGED), (b"id,boneage,male\n", Reason.UNSUPPORTED)])
def test_a_file_that_is_no_image_says_so(data, reason):
    assert read_radiograph(io.BytesIO(data)).reason is reason


def test_a_fault_of_the_disk_is_not_blamed_on_the_image():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 200:
                raise OSError(5, "Input/output error")
            return super().read(size)

    for data in (as_bytes(dataset(hand())), HAND_PNG.read_bytes()):
        with pytest.raises(OSError, match="Input/output"):
            read_radiograph(Failing(data))


def test_a_missing_codec_is_not_blamed_on_the_image(monkeypatch):
    data = compressed(uid.JPEGLSLossless, imagecodecs.jpegls_encode(hand()))
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(ImportError):
        read_radiograph(io.BytesIO(data))


def test_a_png_loads_no_dicom_library():
    program = (
        "import sys; from boneage.inference.reading import *; read_radiograph(sys.argv[1]).pixels; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, HAND_PNG], text=True).split()
    assert not {"pydicom", "imagecodecs"}.intersection(loaded)


def test_a_folder_s_images_are_found_by_suffix_or_content(tmp_path):
    dicom = as_bytes(dataset(hand()))
    files = {
        "B.PNG": b"",
        "cd/IM0001": dicom,
        "cd/1.2.3": dicom,
        "DICOMDIR": dicom,
        "._B.PNG": b"",
        "labels.csv": b"id",
    }
    (tmp_path / "cd").mkdir()
    (tmp_path / "cd" / "back").symlink_to(tmp_path)
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert [str(path.relative_to(tmp_path)) for path in find_images(tmp_path)] == ["B.PNG", "cd/1.2.3", "cd/IM0001"]
