"""Encryption blocks for tests, programs for `external`, and a search for text in the clear."""

import base64
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

MARKER = "marker-0f-the-state-7c1e"
FIRST, SECOND = "the first passphrase 81d2", "the second passphrase 55af"
UNENCRYPTED = None

KEY_PROGRAM = """
import base64, hashlib, json, os, sys
print('{"magic": "OpenTofu-External-Key-Provider", "version": 1}', flush=True)
stored = (json.load(sys.stdin) or {}).get("external_data")
def key(salt):
    return base64.b64encode(hashlib.sha256((salt + sys.argv[1]).encode()).digest()).decode()
salt = os.urandom(8).hex()
keys = {"encryption_key": key(salt)}
if stored:
    keys["decryption_key"] = key(stored["salt"])
if "CALLS" in os.environ:
    print("key", file=open(os.environ["CALLS"], "a"))
print(json.dumps({"keys": keys, "meta": {"external_data": {"salt": salt}}}))
"""
METHOD_PROGRAM = """
import base64, hashlib, json, os, sys
print('{"magic": "OpenTofu-External-Encryption-Method", "version": 1}', flush=True)
given = json.load(sys.stdin)
data = base64.b64decode(given["payload"])
stream = hashlib.shake_256(given.get("key", "").encode()).digest(len(data))
if "CALLS" in os.environ:
    print("method", file=open(os.environ["CALLS"], "a"))
print(json.dumps({"payload": base64.b64encode(bytes(map(int.__xor__, data, stream))).decode()}))
"""


def command(program, *arguments):
    return json.dumps([sys.executable, "-ISc", program, *arguments])


def encryption(inside):
    return f"terraform {{\n encryption {{\n{inside}\n }}\n}}\n"


def using(key_provider, arguments):
    """The inside of a block that encrypts the state with a key from that provider."""
    return f"""
      key_provider "{key_provider}" "main" {{\n{arguments}\n}}
      method "aes_gcm" "main" {{ keys = key_provider.{key_provider}.main }}
      state {{ method = method.aes_gcm.main }}
    """


def with_passphrases(*expressions):
    """The first encrypts, and the others are fallbacks. Each is named after its expression."""
    blocks, methods = [], []
    for expression in expressions:
        if expression is UNENCRYPTED:
            blocks.append('method "unencrypted" "plain" {}')
            methods.append("method = method.unencrypted.plain")
            continue
        name = re.sub(r"\W", "", expression)[-4:]
        blocks.append(
            f'key_provider "pbkdf2" "k{name}" {{\n passphrase = {expression}\n'
            ' iterations = 200000\n hash_function = "sha256"\n}\n'
            f'method "aes_gcm" "k{name}" {{ keys = key_provider.pbkdf2.k{name} }}'
        )
        methods.append(f"method = method.aes_gcm.k{name}")
    state = "state {\n" + "\nfallback {\n".join(methods) + "\n}" * len(methods)
    return "\n".join([*blocks, state])


def reveals(data, text=MARKER):
    """Whether the text is in the data, as it is or under layers of base64."""
    if text.encode() in data:
        return True
    runs = re.findall(rb"[A-Za-z0-9+/]{32,}", data)
    return any(reveals(base64.b64decode(run[: len(run) // 4 * 4]), text) for run in runs)


def files_revealing(folder, text=MARKER):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    found = []
    for path in files:
        with suppress(FileNotFoundError):  # A running daemon has temporary files.
            if reveals(path.read_bytes(), text):
                found.append(str(path.relative_to(folder)))
    return sorted(found)


def key_names(path):
    """The names under which an encrypted file has the metadata of its keys."""
    return sorted(json.loads(Path(path).read_text())["meta"])
