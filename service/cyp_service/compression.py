"""Compressed request bodies."""

import zlib

from cyp_service.errors import Refusal

MAX_MEMBERS = 256  # A gzip stream may be several, end to end. Each costs a copy of the rest.

_READ = {b"gzip", b"x-gzip", b"deflate"}
_UNREAD = {b"br", b"zstd", b"compress", b"x-compress"}
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def is_compressed(content_encoding: bytes) -> bool:
    """A value that names no compression, such as `identity` or a mistaken `utf-8`, means a plain body."""
    named = [name.strip() for name in content_encoding.lower().split(b",")]
    compressions = [name for name in named if name in _READ or name in _UNREAD]
    if len(compressions) > 1 or _UNREAD.intersection(compressions):
        raise Refusal(415, "unsupported_encoding", "this Content-Encoding is not read; use gzip, or none")
    return bool(compressions)


def inflate(body: bytes, limit: int) -> bytes | None:
    """The plain body, or None if it is over `limit` bytes. No more than that is ever inflated."""
    plain = b""
    for _ in range(MAX_MEMBERS):
        member = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            plain += member.decompress(body, limit + 1 - len(plain))
        except zlib.error as error:
            raise _damaged(str(error)) from None
        if len(plain) > limit:
            return None
        if not member.eof:
            raise _damaged("it is cut short")
        body = member.unused_data
        if not body:
            return plain
    raise _damaged(f"it has over {MAX_MEMBERS} members")


def _damaged(cause: str) -> Refusal:
    return Refusal(422, "invalid_encoding", f"the body cannot be inflated ({cause}); check Content-Encoding")
