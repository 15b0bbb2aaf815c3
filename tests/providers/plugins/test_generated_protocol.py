import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
FOLDER = Path("reconciler/providers/plugins")


def test_the_generated_files_are_current(tmp_path):
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs]
    subprocess.run([*command, FOLDER / "protocol.proto"], cwd=ROOT, check=True)
    for name in ("protocol_pb2.py", "protocol_pb2.pyi"):
        generated = (tmp_path / FOLDER / name).read_text()
        assert (ROOT / FOLDER / name).read_text() == generated, "Run `make protocol`."
