"""What every framework's adapter does around a call to the model.

Before the call, it records the history and folds it to the budget. The adapter sends the view.
After the call, it records the request, and with it the reply if the framework has settled on one.
"""

from foldbook.adapter.calls import Call
from foldbook.adapter.compactions import summary_in
from foldbook.adapter.copies import copied
from foldbook.adapter.recorder import Recorder
from foldbook.adapter.summaries import summary_prompt
from foldbook.adapter.tools import RecallTool, recall_tools
from foldbook.aio import Summarize

__all__ = [
    "Call",
    "RecallTool",
    "Recorder",
    "Summarize",
    "copied",
    "recall_tools",
    "summary_in",
    "summary_prompt",
]
