"""The secrets that have been redacted, in a form that can only recognise them."""

from foldbook.domain.events import BodiesRedacted, Stamped
from foldbook.domain.state import State
from foldbook.domain.values import Secret
from foldbook.projections.tables import Projection, Queries, Rows, Table

SECRETS = Table("secrets", {"session": "TEXT", "digest": "TEXT", "secret": "TEXT"}, key_size=2)


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    if isinstance(stamped.event, BodiesRedacted):
        for secret in stamped.event.secrets:
            rows.put(SECRETS, state.id, secret.digest, secret.model_dump_json())


PROJECTION = Projection("secrets", 1, (SECRETS,), project)


def stored(db: Queries) -> list[str]:
    """Each secret once, as JSON. A redaction in any session holds for all."""
    return [secret for (secret,) in db.rows("SELECT DISTINCT secret FROM secrets ORDER BY 1")]


def decoded(stored: str) -> Secret:
    return Secret.model_validate_json(stored)
