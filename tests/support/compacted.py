"""What tests ask of a session whose host compacts."""


def hosts_refs(session):
    """The refs of the host's own history: those in view, or under a fold of ours."""
    hosts = {block.id for block in session.blocks() if block.kind == "host"}
    infos = session.refs().values()
    return [info.ref for info in infos if info.status != "retired" and info.block not in hosts]
