"""The kinds of number that a session counts with. Each has a type, so that none is mixed up.

A host sends a, b and c, then replaces the tool result b with b2:

    message   number   place   ref
    a         1        1       m00001
    b         2        2       m00002   (replaced)
    b2        4        2       m00004
    c         3        3       m00003
"""

from typing import NewType

# Counts a session's events, from 1.
Version = NewType("Version", int)

# Counts a session's messages in the order that they were recorded. Private, and never reused.
Number = NewType("Number", int)

# A position in the conversation, named after the number of the first message that stood there.
Place = NewType("Place", int)

# A message's public name, the 7 of m00007. It equals the number unless an import brought its own
# refs, or the session reuses them.
Ref = NewType("Ref", int)

# Names a body: the stored text of a message, a summary or a title.
Digest = str

# What in a session has a body: "message 7", by its number, "block b2", "title" or "system".
Owner = str

NO_PLACE = Place(0)  # stands before every message, and otherwise means "none"
NO_REF = Ref(0)
NO_NUMBER = Number(0)
NO_VERSION = Version(0)  # of a session that has not started
