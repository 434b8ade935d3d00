"""Serves a ledger to a browser on this machine."""

import errno
import os
import secrets
import socket
from threading import Event, Thread
from typing import Self

from foldbook import InvalidInput, Ledger, Refused

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_FINISH = 1  # for the requests that are under way when it is closed


class Server:
    """Listens at once, in a thread of its own, and only ever reads. Port 0 means any free one.

    `url` has a token that is new each time. Whoever has it can read the whole ledger.
    """

    def __init__(self, ledger: Ledger, *, port: int = 0) -> None:
        if not isinstance(ledger, Ledger):
            raise InvalidInput(f"a server needs a Ledger, not {ledger!r:.40}.")
        if type(port) is not int or not 0 <= port <= 65535:
            raise InvalidInput(f"a port is a number from 0 to 65535, not {port!r:.40}.")
        try:
            import uvicorn

            from foldbook.servers.web.app import application
        except ImportError as error:
            raise Refused("serving needs Foldbook installed with its `serve` extra.") from error
        self._listener = _listen(port)
        self.port: int = self._listener.getsockname()[1]
        token = secrets.token_urlsafe(24)
        self.url = f"http://{_LOOPBACK}:{self.port}/{token}/"
        config = uvicorn.Config(
            application(ledger, token, self.port),
            log_config=None,  # the program's logging stays as it is
            log_level="critical",
            access_log=False,  # addresses have the token, and what was searched for
            proxy_headers=False,
            server_header=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        self._server = uvicorn.Server(config)
        self._ended = Event()
        Thread(target=self._run, name="foldbook-serve", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def wait(self) -> None:
        """Blocks until it is closed, or until Ctrl-C raises KeyboardInterrupt."""
        while not self._ended.wait(0.5):  # on Windows, Ctrl-C cannot end a wait without a limit
            pass

    def close(self) -> None:
        self._server.should_exit = True
        self.wait()

    def _run(self) -> None:
        try:
            with self._listener:
                self._server.run([self._listener])
        finally:
            self._ended.set()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        is_busy = error.errno == errno.EADDRINUSE
        cause = "another program has it" if is_busy else os.strerror(error.errno or 0).lower()
        raise Refused(
            f"cannot listen on port {port}: {cause}. Choose another, or 0 for any free one."
        ) from error
    # Connections inherit this. Without it, each answer would wait 40 ms between its head and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
