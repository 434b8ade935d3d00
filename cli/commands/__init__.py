"""The commands, by topic. Each calls the public API and says how its result is shown."""

from foldbook.cli.commands import (
    audit,
    browser,
    edit,
    erase,
    explain,
    hooks,
    import_export,
    mcp,
    resume,
    sweep,
    verify,
)

TOPIC_COMMANDS = [
    command
    for topic in (
        import_export,
        explain,
        audit,
        browser,
        resume,
        hooks,
        mcp,
        sweep,
        edit,
        verify,
        erase,
    )
    for command in topic.group.commands
]
