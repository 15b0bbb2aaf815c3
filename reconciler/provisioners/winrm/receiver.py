"""Uploads over WinRM, which can only run commands, with lines of at most 8,191 characters.

One PowerShell process receives a whole upload on its standard input, as lines that each start
with a letter. Paths and bytes are in base64, so that neither quoting nor a code page alters them.

    R path    the destination, in which the host expands `$env:NAME` and `${env:NAME}`
    N name    a file: in the destination if that is a directory, else the destination itself
    D path    a directory below the destination
    F path    a file below the destination
    B bytes   more of the last file
    E count   the end, and how many bytes were sent
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Iterator

from reconciler.provisioners.transport import TransportError
from reconciler.provisioners.uploads import Tree, Upload
from reconciler.provisioners.windows import encoded, powershell

RECEIVED = "upload complete"
_LINE_BYTES = 48 * 1024
_MESSAGE_BYTES = 96 * 1024
"""In base64 and its envelope this stays below 150 KiB, the smallest default MaxEnvelopeSizekb."""

COMMAND = powershell(
    r"""
begin {
  $ErrorActionPreference = 'Stop'
  $ProgressPreference = 'SilentlyContinue'
  $file = $null
  [long]$count = 0
  function Text($data) { [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($data)) }
  function Expand($path) {
    [regex]::Replace($path, '(?i)\$env:(\w+)|\$\{env:([^}]+)\}', {
      param($match)
      $name = $match.Groups[1].Value + $match.Groups[2].Value
      $value = [Environment]::GetEnvironmentVariable($name)
      if (-not $value) { throw "the host has no environment variable $name" }
      $value.Replace('\', '/')
    })
  }
  function Folder($path) {
    if (-not [IO.Directory]::Exists($path)) { [void][IO.Directory]::CreateDirectory($path) }
  }
  function Create($path) {
    $path = [IO.Path]::GetFullPath($path)
    Folder ([IO.Path]::GetDirectoryName($path))
    [IO.File]::Create($path)
  }
}
process {
  foreach ($line in $input) {
    try {
      $kind = $line.Substring(0, 1)
      $data = $line.Substring(1)
      if ($file -and $kind -ne 'B') { $file.Dispose(); $file = $null }
      switch ($kind) {
        'B' {
          $bytes = [Convert]::FromBase64String($data)
          $file.Write($bytes, 0, $bytes.Length)
          $count += $bytes.Length
        }
        'R' { $root = Expand (Text $data) }
        'D' { Folder "$root/$(Text $data)" }
        'F' { $file = Create "$root/$(Text $data)" }
        'N' {
          if ($root.EndsWith('/') -or [IO.Directory]::Exists($root)) { $root += "/$(Text $data)" }
          $file = Create $root
        }
        'E' { if ($count -eq [long]$data) { [Console]::Out.WriteLine('RECEIVED') } }
      }
    } catch {
      [Console]::Out.WriteLine($_.Exception.GetBaseException().Message)
      exit 1
    }
  }
}
""".replace("RECEIVED", RECEIVED)
)


def input_for(source: Upload | Tree, destination: str) -> Iterator[bytes]:
    if isinstance(source, Upload):
        return _messages(destination, [("N", source.name, source)])
    for entry in source.entries:
        # A colon would name a hidden stream of another file, and a backslash another directory.
        if any(character in entry.steps[-1] for character in '\\:*?"<>|'):
            raise TransportError(f"Windows does not allow the name of {entry.path}")
    top = f"{source.name}/" if source.name else ""
    items = [("F" if e.file else "D", top + e.path, e.file) for e in source.entries]
    return _messages(destination, [("D", top, None), *items])


def _messages(destination: str, items: Iterable[tuple[str, str, Upload | None]]) -> Iterator[bytes]:
    buffer = bytearray()
    for line in _lines(destination, items):
        buffer += line + b"\r\n"
        if len(buffer) >= _MESSAGE_BYTES:
            yield bytes(buffer[:_MESSAGE_BYTES])
            del buffer[:_MESSAGE_BYTES]
    if buffer:
        yield bytes(buffer)


def _lines(destination: str, items: Iterable[tuple[str, str, Upload | None]]) -> Iterator[bytes]:
    yield b"R" + encoded(destination.replace("\\", "/")).encode()
    count = 0
    for letter, path, source in items:
        yield f"{letter}{encoded(path)}".encode()
        if source is not None:
            count += source.size
            yield from (b"B" + b64encode(piece) for piece in source.pieces(_LINE_BYTES))
    yield b"E%d" % count
