"""zstd, for what is kept in memory or in a ledger."""

import threading

import zstandard


class _Codec(threading.local):
    """To set one up costs more than to compress a message."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=3, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def compressed(data: bytes) -> bytes:
    # The copy lets go of a buffer that is as large as the input.
    return bytes(memoryview(_codec.compress(data)))


def decompressed(data: bytes) -> bytes:
    return _codec.decompress(data)


def decompressed_if_sound(data: bytes, max_bytes: int) -> bytes | None:
    """None if it is damaged. Damage can claim any size, so that is checked before it is trusted."""
    try:
        if zstandard.frame_content_size(data) <= max_bytes:
            return decompressed(data)
    except (zstandard.ZstdError, TypeError):
        pass
    return None
